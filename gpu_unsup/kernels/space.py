"""Dense rows under a tuned metric, as the distance tiles see them.

Tiles give a *reduced* distance between *points*: the sum of squared differences, or under
"manhattan" of absolute ones, of which "chebyshev" takes the largest. Cosine and haversine rows
become points on the unit sphere.

The *exact* reduced distance is that sum in float64, over the columns in order, with every product
and sum rounded by itself. It has the same bits on every device, and those of SciPy's `cdist`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gpu_unsup._core.device import Array
from gpu_unsup._core.metric import TUNED
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.take import take_rows
from gpu_unsup.kernels.unit import row_lengths
from gpu_unsup.kernels.widening import widened

# Kernels know a metric by its position here. Only the CPU's tiles and index know the last.
CODES = (*TUNED, "chebyshev")

Conversion = Callable[[Any], np.ndarray]

_CONVERSIONS: dict[str, tuple[Conversion, Conversion]] = {
    "euclidean": (np.square, np.sqrt),
    "cosine": (lambda distances: 2 * distances, lambda reduced: np.minimum(reduced / 2, 2)),
    "haversine": (
        # Past half a turn, the chord would shrink again.
        lambda angles: np.where(angles < np.pi, 2 * np.sin(angles / 2), angles) ** 2,
        lambda reduced: 2 * np.arcsin(np.minimum(np.sqrt(reduced) / 2, 1)),
    ),
}
_ARCSINE_ROUNDING = 2**-50  # Each device has its own arcsine.
_ANGLE_SLACK = 1 + 1e-6  # float32's pi is above the true one.


@dataclass(frozen=True)
class Space:
    """Point i is `float64(rows.values[i]) * scales[i]`, rounded; without `scales`, the row itself.

    Attributes
    ----------
    rows : Rows
        Dense and unweighted.
    metric : one of `CODES`
    scales : float64 array of shape (n,), or None
        Only under "cosine", where they spare a float64 copy of the unit rows.
    blank : bool array of shape (n,), or None if there are no such rows
        Rows of zeros under "cosine". scikit-learn puts them at 1 from every other row. An added
        column does that for all but two blank rows together, and a blank query in a space that
        has no such column: callers must overwrite what primitives give for those.
    """

    rows: Rows
    metric: str
    scales: Array | None = None
    blank: Array | None = None

    @property
    def code(self) -> int:
        """The number by which kernels know the metric."""
        return CODES.index(self.metric)

    @property
    def magnitude(self) -> float:
        """At least the largest absolute coordinate of a point."""
        return self.rows.magnitude if self.scales is None else 1.0

    @cached_property
    def in_float64(self) -> "Space":
        """The same points, held exactly and without scales."""
        points = self.block(0, self.rows.shape[0])
        return Space(Rows(points, self.rows.device, self.magnitude), self.metric)

    def take(self, indices: Array) -> "Space":
        """The rows at int64 `indices`."""
        xp = self.rows.device.xp
        scales, blank = (a if a is None else xp.take(a, indices) for a in (self.scales, self.blank))
        return Space(take_rows(self.rows, indices), self.metric, scales, blank)

    def block(self, start: int, stop: int) -> Array:
        """Some of the points, exactly, as float64. It may be a view."""
        stop = min(stop, self.rows.shape[0])
        values = widened(self.rows.values[start:stop, :], self.rows.device)
        return values if self.scales is None else values * self.scales[start:stop, None]


def space_of(rows: Rows, metric: str, *, meeting: Space | None = None) -> Space:
    """Map dense `rows`; as queries, they must name the space that they are `meeting`.

    The host waits, under "cosine" and "haversine".
    """
    rows = rows.unweighted()
    if metric == "haversine":
        return Space(_on_the_globe(rows), metric)
    if metric != "cosine":
        return Space(rows, metric)

    xp, lengths = rows.device.xp, row_lengths(rows)
    blank = lengths == 0
    has_blank = bool(rows.device.read(xp.any(blank)))
    if has_blank if meeting is None else meeting.rows.shape[1] > rows.shape[1]:
        values = xp.concat([rows.values, xp.astype(blank, rows.dtype)[:, None]], axis=1)
        rows = replace(rows, values=values, magnitude=max(rows.magnitude, 1.0))
    return Space(rows, metric, 1 / xp.where(blank, 1.0, lengths), blank if has_blank else None)


def conversions(metric: str) -> tuple[Conversion, Conversion]:
    """To reduced distances and back, on the host."""
    return _CONVERSIONS.get(metric, (np.asarray, np.asarray))


def reduced_limit(radius: float, metric: str) -> float:
    """The largest reduced distance that is reported as at most `radius`; -1 if there is none.

    So a radius copied from a distance takes that row in.
    """
    reported = conversions(metric)[1]
    if metric == "haversine":
        radius *= 1 + _ARCSINE_ROUNDING
    # Non-negative floats are ordered as their bits are.
    inside, outside = -1, int(np.float64(math.inf).view(np.int64))
    while outside - inside > 1:
        middle = (inside + outside) // 2
        if reported(np.int64(middle).view(np.float64)) <= radius:
            inside = middle
        else:
            outside = middle
    return -1.0 if inside < 0 else float(np.int64(inside).view(np.float64))


def _on_the_globe(rows: Rows) -> Rows:
    if rows.shape[1] != 2:
        raise ValueError(
            "The haversine distance is only valid in 2 dimensions, latitude and longitude in "
            f"radians; X has {rows.shape[1]} columns."
        )
    xp, angles = rows.device.xp, rows.widened().values
    latitude, longitude = angles[:, 0], angles[:, 1]
    reach = xp.stack([xp.max(xp.abs(latitude)), xp.max(xp.abs(longitude))])
    _check_radians(*rows.device.read(reach))
    ring = xp.cos(latitude)
    points = [ring * xp.cos(longitude), ring * xp.sin(longitude), xp.sin(latitude)]
    return Rows(xp.stack(points, axis=1), rows.device, 1.0)


def _check_radians(latitude: Any, longitude: Any) -> None:
    def fit(first: float, second: float, right_angle: float) -> bool:
        return first <= right_angle * _ANGLE_SLACK and second <= 4 * right_angle * _ANGLE_SLACK

    if fit(latitude, longitude, math.pi / 2):
        return
    if fit(longitude, latitude, math.pi / 2):
        cause = "The columns look swapped: put latitude first. If they are degrees, use np.radians."
    elif fit(latitude, longitude, 90):
        cause = "They look like degrees: convert them with np.radians."
    elif fit(longitude, latitude, 90):
        cause = "They look like degrees in swapped columns: use np.radians, with latitude first."
    else:
        cause = "They are not degrees either; for projected coordinates, use metric='euclidean'."
    raise ValueError(
        "The haversine distance takes latitude (up to pi/2) and longitude (up to 2 pi) in radians, "
        f"but the columns of X reach {latitude:.4g} and {longitude:.4g}. {cause}"
    )
