"""Points as the traversal sees them: exactly in float64, or through a float32 screen.

Screened points are shifted to the data's middle and scaled. Their `terms` are half squared norms
less the rounding that a tile can commit, so a tile's value is never above the true one. A *sketch*
is a point's coordinates on the axes that boxes bound. docs/precision.md derives the bounds.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gpu_unsup._core.blas import single_threaded_blas
from gpu_unsup._core.blocks import ceil_div, round_up, row_blocks
from gpu_unsup._core.pool import for_each
from gpu_unsup.kernels.axes import leading_axes
from gpu_unsup.kernels.cpu.column_groups import column_groups
from gpu_unsup.kernels.cpu.compiling import frozen, kernel, weights_argument
from gpu_unsup.kernels.cpu.metric import MANHATTAN
from gpu_unsup.kernels.cpu.panels import panel_lanes
from gpu_unsup.kernels.cpu.tiling import TILE
from gpu_unsup.kernels.cpu.vectors import item, put
from gpu_unsup.kernels.space import Space

BOX_AXES = 16
_WIDEST_EXACT = 8  # Up to here, screening would save less than it costs.
_ROWS_PER_AXIS = 32  # Among fewer, finding the axes costs more than measuring all pairs.
_SCALED_EXPONENT = 40
_FARTHEST = 2.0**120  # A query with a larger squared norm could overflow float32.
_FLOOR = 2.0**-100  # Above what underflow can lose.
_BLOCK_VALUES = 2**18


class Source(NamedTuple):
    """A `Space` in one Numba type: of the two matrices, one is empty."""

    single: np.ndarray
    double: np.ndarray
    scales: np.ndarray  # Empty for none


class Points(NamedTuple):
    """All but `source` go by position, and all but that and `rows` are padded with NaN."""

    source: Source
    rows: np.ndarray  # int32
    values: np.ndarray
    sketches: np.ndarray
    # These are empty where they would be zero or unused.
    terms: np.ndarray
    sketch_terms: np.ndarray
    box_slacks: np.ndarray  # Added to a query's limit when it meets a box
    slacks: np.ndarray  # float64. Two points' sum is the most by which a tile falls short.

    def taken(self, positions: np.ndarray) -> "Points":
        def take(array: np.ndarray) -> np.ndarray:
            if not len(array):
                return array
            out = _padded(len(positions), array.dtype, *array.shape[1:])
            np.take(array, positions, axis=0, out=out[: len(positions)], mode="clip")
            return out

        return Points(self.source, self.rows[positions], *map(take, self[2:]))


def _source_of(space: Space) -> Source:
    X = space.rows.values
    single, double = (frozen(X if X.dtype == kind else np.empty((0, 0), kind)) for kind in "fd")
    return Source(single, double, weights_argument(space.scales))


@kernel
def _shift(
    source: Source, rows: np.ndarray, origin: np.ndarray, scale: float, out: np.ndarray
) -> None:
    (single, double, scales), d = source, len(origin)
    for position in range(len(rows)):
        row = np.int64(item(rows, position))
        row_scale = item(scales, row) if len(scales) else 1.0
        for column in range(d):
            x = item(single, row * d + column) if len(single) else item(double, row * d + column)
            put(out, position * d + column, (x * row_scale - item(origin, column)) * scale)


def _padded(n_rows: int, dtype: Any, *width: int) -> np.ndarray:
    array = np.empty((round_up(n_rows, TILE) + panel_lanes(dtype), *width), dtype)
    array[n_rows:] = np.nan
    return array


class Lens:
    """One index's way of seeing points.

    Attributes
    ----------
    dtype
        float32 for a screen.
    is_whole : bool
        Whether sketches are the points themselves.
    unit : float
        A tile's value for a reduced distance of 1.
    rounding : float
        A tile is wrong by at most this share of its two points' terms.
    grow : float
        A bound from sketches exceeds a tile's true value by at most this factor.
    filters : bool
        Whether a tile of sketches is worth trying before the tile of points.
    """

    def __init__(self, space: Space, *, may_screen: bool = True) -> None:
        n, d = space.rows.shape
        is_unsquared = space.code >= MANHATTAN
        self.is_whole = d <= (BOX_AXES if is_unsquared else _WIDEST_EXACT)
        self.screens = may_screen and not (self.is_whole or is_unsquared)
        self.dtype = np.float32 if self.screens else np.float64
        self.filters = self.screens and d >= 3 * BOX_AXES
        self.unit, self.rounding, self.grow = 1.0, 0.0, 1.0 + 2.0**-40
        self._scale, self._directions = 1.0, np.empty((d, 0))
        if self.is_whole:
            return
        if is_unsquared:
            self._origin, self._directions = column_groups(space, BOX_AXES)
            self._drift = (d + 4) * 2.0**-52
            self.grow += 2 * self._drift
            return

        repaid = min(d // 8, n // _ROWS_PER_AXIS, 128)
        n_axes = max(repaid, BOX_AXES) if self.filters else min(d, BOX_AXES)
        with single_threaded_blas():
            self._origin, directions = leading_axes(space, n_axes)
        self._directions = directions.astype(self.dtype)
        half_ulp = float(np.finfo(self.dtype).eps) / 2
        self._drift = 1.1 * math.sqrt(n_axes) * (d + 4) * half_ulp
        self._margin = 16 * self._drift + 2.0**-20
        self.grow = (1 + 2 * self._margin) * (1 + self._drift) ** 2
        if self.screens:
            self._scale = 2.0 ** (_SCALED_EXPONENT - math.frexp(space.magnitude)[1])
            self.unit, self.rounding = self._scale**2 / 2, math.expm1((3 * d + 16) * half_ulp)

    def sketches(self, space: Space) -> np.ndarray:
        """In the order of the rows."""
        n, d = space.rows.shape
        if self.is_whole:
            return space.rows.values if space.scales is None else space.block(0, n)
        directions = self._directions
        sketches = np.empty((n, directions.shape[1]), self.dtype)

        def project(start: int, stop: int) -> None:
            shifted = self._shifted(space, np.arange(start, stop, dtype=np.int32))[0]
            np.matmul(shifted, directions, out=sketches[start:stop])

        with single_threaded_blas():
            for_each(project, row_blocks(n, max(64, _BLOCK_VALUES // d)))
        return sketches

    def points(self, space: Space, rows: np.ndarray, sketches: np.ndarray) -> Points:
        """The given rows, whose `sketches` are in the same order."""
        X, n, dtype = space.rows.values, len(rows), self.dtype
        padded = _padded(n, dtype, sketches.shape[1])
        padded[:n] = sketches
        points = Points(
            _source_of(space),
            rows,
            padded if self.is_whole else _padded(n, dtype, X.shape[1]),
            padded,
            *(
                np.empty(0, kind) if self.is_whole else _padded(n, kind)
                for kind in (dtype, dtype, dtype, np.float64)
            ),
        )
        if not self.is_whole:
            spans = row_blocks(n, _BLOCK_VALUES // X.shape[1])
            for_each(lambda *span: self._fill(space, points, slice(*span)), spans)
        return points

    def _shifted(self, space: Space, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Points about the origin, and half their squared norms; for far ones, 0 and infinity."""
        shifted = np.empty((len(rows), len(self._origin)), self.dtype)
        _shift(_source_of(space), rows, self._origin, self._scale, shifted)
        with np.errstate(over="ignore"):
            norms = np.einsum("ij,ij->i", shifted, shifted).astype(np.float64)
        if self.screens and (far := ~(norms < _FARTHEST)).any():
            shifted[far], norms[far] = 0, np.inf
        return shifted, norms / 2

    def _fill(self, space: Space, points: Points, span: slice) -> None:
        rows = points.rows[span]
        if not self.screens:
            points.values[span] = space.take(rows).block(0, len(rows))
        shifted, half_norms = self._shifted(space, rows)
        if space.code >= MANHATTAN:
            points.box_slacks[span] = 2 * self._drift * np.abs(shifted).sum(axis=1)
            return
        floor = _FLOOR if self.screens else 0.0
        drift = 2 * (1 + 1 / self._margin) * self._drift**2 * half_norms + floor
        points.box_slacks[span] = 4 * drift
        if self.screens:
            points.values[span] = shifted
            error = self.rounding * half_norms + floor
            points.slacks[span] = 2 * error / self.unit
            points.terms[span] = np.minimum(half_norms, _FARTHEST) - error
            sketches = points.sketches[span]
            terms = np.einsum("ij,ij->i", sketches, sketches) * ((1 - self.rounding) / 2)
            points.sketch_terms[span] = terms - drift


def is_blurred(space: Space, points: Points) -> bool:
    """Whether a screen cannot tell apart the rows of large groups, as when those lie far apart.

    Their pairs would all be settled one by one, which is slower than tiles in float64.
    """
    n = len(points.rows)
    firsts = np.arange(0, n - ceil_div(n, 256), ceil_div(n, min(128, 16 + n // 16)))
    seconds = firsts + ceil_div(n, 256)
    gaps = np.subtract(*(space.take(points.rows[at]).block(0, n) for at in (firsts, seconds)))
    reduced = np.einsum("ij,ij->i", gaps, gaps)
    unclear = (reduced > 0) & (reduced < 8 * (points.slacks[firsts] + points.slacks[seconds]))
    return bool(np.count_nonzero(unclear) > len(firsts) / 12)
