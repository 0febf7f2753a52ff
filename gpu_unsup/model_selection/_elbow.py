"""Finding the elbow of a curve of inertia.

Without clusters, inertia falls as a power of k: a straight line on log-log axes, whatever the
dimension. An elbow is a k where that line flattens at once. Only neighbouring ks are compared, so
the ends of the range play no part.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

REACH = 3  # Neighbours on each side. With fewer, a poor local optimum passes for an elbow.
# Halving one long uniform axis among many short ones gives 3.2, with no clusters at all.
_CLEAR_RATIO = 3.5
# Along a line, inertia falls with slope 2 even within clusters, which keeps the ratio low.
_CLEAR_DIFFERENCE = 2.0
# A few clusters in the plane fall gently from k=1, but steeply in the last step.
_CLEAR_LAST_STEP, _LEAST_RATIO = 2.5, 2.0
_ROUNDING = 1e-24  # Of the largest inertia; anything below is as good as 0.
_FLAT = 1e-9


class Bend(NamedTuple):
    before: float  # The gentlest log-log fall into a k
    after: float  # The steepest rise or fall out of it
    last: float = 0.0  # The fall from the k just before

    @property
    def ratio(self) -> float:
        return max(self.before, 0.0) / max(self.after, _FLAT)

    @property
    def is_clear(self) -> bool:
        if self.last - self.after >= _CLEAR_LAST_STEP and self.ratio >= _LEAST_RATIO:
            return True
        return self.ratio >= _CLEAR_RATIO or self.before - self.after >= _CLEAR_DIFFERENCE


def bends(inertias: Mapping[int, float]) -> dict[int, Bend]:
    """Each k's bend; the ends have none. Further ks can only lower the others' ratios."""
    ks, floor = sorted(inertias), _ROUNDING * max(inertias.values()) or 1.0

    def slope(k: int, other: int) -> float:
        return math.log(max(inertias[k], floor) / max(inertias[other], floor)) / math.log(other / k)

    found = dict.fromkeys(ks, Bend(0.0, 0.0))
    for i, k in enumerate(ks[1:-1], 1):
        before = min(slope(k, other) for other in ks[max(0, i - REACH) : i])
        after = max(abs(slope(k, other)) for other in ks[i + 1 : i + 1 + REACH])
        found[k] = Bend(before, after, slope(k, ks[i - 1]))
    return found


def neighbours(ks: Sequence[int], n_rows: int) -> tuple[list[int], list[int]]:
    """The ks that continue ascending `ks` below and above, at the spacing of each end."""
    steps = range(1, REACH + 1)
    below = {max(1, ks[0] - step * (ks[1] - ks[0])) for step in steps}
    above = {min(n_rows - 1, ks[-1] + step * (ks[-1] - ks[-2])) for step in steps}
    return sorted(below - {ks[0]}), sorted(k for k in above if k > ks[-1])
