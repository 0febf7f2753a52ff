"""From reduced distances to reported ones. `kernels/space.py` defines the terms."""

import math

from gpu_unsup._core.metric import TUNED
from gpu_unsup.kernels.cpu.compiling import helper
from gpu_unsup.kernels.cpu.vectors import Vector, fma, minimum, select, splat, sqrt

EUCLIDEAN, COSINE, HAVERSINE, MANHATTAN = map(
    TUNED.index, ("euclidean", "cosine", "haversine", "manhattan")
)
# asin(x) / x in powers of x^2, highest first: enough for float64 up to x = 1/2.
_ARCSINE = tuple(math.comb(2 * i, i) / 4**i / (2 * i + 1) for i in reversed(range(24)))


@helper
def _arcs(sq_chords: Vector) -> Vector:
    """2 asin(chord / 2). Past 1/2, asin(x) = pi/2 - 2 asin(sqrt((1 - x) / 2))."""
    x = minimum(sqrt(sq_chords) * 0.5, 1)
    is_far = x > 0.5
    x = select(is_far, sqrt((1 - x) * 0.5), x)
    square, series = x * x, splat(0, x)
    for coefficient in _ARCSINE:
        series = fma(series, square, coefficient)
    return select(is_far, math.pi - 4 * x * series, 2 * x * series)


@helper
def reported_distances(reduced: Vector, metric: int) -> Vector:
    """`metric` is a `Space.code`."""
    if metric == EUCLIDEAN:
        return sqrt(reduced)
    if metric == COSINE:
        return minimum(reduced * 0.5, 2)
    return _arcs(reduced) if metric == HAVERSINE else reduced
