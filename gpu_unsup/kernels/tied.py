"""How both devices get tied second moments from one outer product a row, not one a component.

Let a row have shares r_j with total s, and gaps g_j from the points a_j. Its blended gap is
h = sum(r_j g_j) / s, and component j's drift is e_j = r_j (g_j - h), summed over rows. Then

    sum over rows and j of r_j g_j g_j^T  =  sum over rows of s h h^T  -  sum(e_j (a_j - o)^T)

for any origin o, because the drifts add up to zero. A row that belongs to one component adds
exactly no drift, so components that lie far apart lose no digits.
"""

from typing import Any

from gpu_unsup._core.device import Array


def tied_second(blended: Array, drifts: Array, about: Array, counts: Array, xp: Any) -> Array:
    """The identity's left side, from the sum of s h h^T and the drifts."""
    # The heaviest component is likely to be near the rest, which loses the fewest digits.
    origin = xp.take(about, xp.argmax(counts, keepdims=True), axis=0)
    between = drifts.T @ (about - origin)
    return blended - (between + between.T) / 2
