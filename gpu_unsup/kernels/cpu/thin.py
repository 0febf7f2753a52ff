"""The CPU bodies of `kernels.thin`: a group of panels is centred, and multiplied while in cache.

Rows in C and in Fortran order make the same panels, so their order changes no bit.
"""

from typing import Any, NamedTuple

import numpy as np

from gpu_unsup._core.blocks import round_up
from gpu_unsup._core.device import CPU
from gpu_unsup._core.pool import for_each, per_thread, split_rows
from gpu_unsup.kernels.blocked import blocks_for, sum_blocks
from gpu_unsup.kernels.cpu.compiling import frozen, inlined, kernel
from gpu_unsup.kernels.cpu.emitter import PANEL_BYTES
from gpu_unsup.kernels.cpu.panels import new_list, new_panels, new_vectors, pack, panel_lanes
from gpu_unsup.kernels.cpu.tiling import TILE, expanded_tile, tile_points
from gpu_unsup.kernels.cpu.vectors import (
    Vector,
    as_float64,
    converted,
    first_lanes,
    fma,
    item,
    lane_numbers,
    lanes_of,
    load,
    load_where,
    minimum,
    prefetch,
    put,
    select,
    splat,
    store,
    total,
)
from gpu_unsup.kernels.rows import Rows

_GROUP_BYTES, _FEWEST_PANELS, _MOST_PANELS = 2**17, 8, 64
_WIDEST_ROWS, _MOST_COLUMN_BYTES, _WIDEST_CROSS = 4096, 2**19, 100


class Source(NamedTuple):
    X: np.ndarray  # The rows in C order, or if they are in Fortran order their transpose.
    is_turned: bool
    scale: np.ndarray  # (1,), in the panels' dtype
    # (2, d): the scaled mean rounded to that dtype, and what the rounding left.
    origin: np.ndarray


def _source(rows: Rows, mean: np.ndarray, factor: float, dtype: Any) -> Source | None:
    """None if `dtype` cannot hold the factor or the scaled mean."""
    X, limits, scaled = rows.values, np.finfo(dtype), mean * factor
    if not (limits.tiny <= np.float64(factor) <= limits.max and abs(scaled).max() < limits.max):
        return None
    origin, is_turned = np.array([scaled, scaled - scaled.astype(dtype)], dtype), not X.flags["C"]
    return Source(frozen(X.T if is_turned else X), is_turned, np.full(1, factor, dtype), origin)


def _new_group(d: int, dtype: Any) -> tuple[np.ndarray, np.ndarray]:
    """Panels with room for whole tiles, and of an odd length so that they share no cache set."""
    count = min(max(_GROUP_BYTES // (PANEL_BYTES * d), _FEWEST_PANELS), _MOST_PANELS)
    panels = new_panels(count, round_up(d, TILE) + 1, dtype)
    panels[:, d * panel_lanes(dtype) :] = 0
    return panels, new_list(panel_lanes(dtype))


@inlined
def _centred(x: Vector, column: int, scale: np.ndarray, origin: np.ndarray) -> Vector:
    return fma(x, item(scale, 0), -item(origin, column)) - item(origin, origin.shape[1] + column)


@inlined
def _fill(source: Source, top: int, n_rows: int, panels: np.ndarray, listed: np.ndarray) -> None:
    """Centre the rows from `top` on into panels, with zeros past the last."""
    X, is_turned, scale, origin = source
    d, lanes, pitch = origin.shape[1], lanes_of(panels), panels.shape[1]
    if is_turned:
        for column in range(d):
            for row in range(0, n_rows, lanes):
                at, inside = column * X.shape[1] + top + row, first_lanes(n_rows - row, panels)
                prefetch(X, at + 2 * X.shape[1])
                x = _centred(converted(load_where(X, at, inside), panels), column, scale, origin)
                store(panels, row // lanes * pitch + column * lanes, select(inside, x, 0))
    else:
        for row in range(0, n_rows, lanes):
            panel, inside = panels[row // lanes], first_lanes(n_rows - row, panels)
            store(listed, 0, minimum(lane_numbers(panels) + row, n_rows - 1))
            pack(X, top, listed, 0, None, None, panel)
            for column in range(d):
                prefetch(X, (top + row + lanes) * d + column * lanes // 2)
                x = _centred(load(panel, column * lanes, panel), column, scale, origin)
                store(panel, column * lanes, select(inside, x, 0))


@kernel
def _project(
    source: Source,
    start: int,
    stop: int,
    negated: np.ndarray,
    panels: np.ndarray,
    listed: np.ndarray,
    scores: np.ndarray,
    zeros: np.ndarray,
    out: np.ndarray,
) -> bool:
    """Fill some rows of `out`, and say whether they are finite."""
    lanes, k = lanes_of(panels), out.shape[1]
    size = lanes * len(panels) if source.is_turned else lanes
    zero = zero_if_finite = splat(0, panels)
    for top in range(start, stop, size):
        _fill(source, top, min(size, stop - top), panels, listed)
        for row in range(top, min(top + size, stop), lanes):
            panel, ahead = panels[(row - top) // lanes], 0 if source.is_turned else row + lanes
            for first in range(0, k, TILE):
                tile = expanded_tile(panel, negated, first, source.X, ahead, zero, zeros)
                for j in range(TILE):
                    store(scores, (first + j) * lanes, tile[j])
                    zero_if_finite = fma(tile[j], 0, zero_if_finite)
            for lane in range(min(lanes, stop - row)):
                for j in range(k):
                    put(out, (row + lane) * k + j, item(scores, j * lanes + lane))
    return total(zero_if_finite) == 0


def times(rows: Rows, mean: np.ndarray, factor: float, columns: np.ndarray) -> np.ndarray | None:
    (n, d), k, dtype = rows.shape, columns.shape[1], rows.dtype
    is_thin = k > 0 and d <= _WIDEST_ROWS and k * d * dtype.itemsize <= _MOST_COLUMN_BYTES
    if not (is_thin and (source := _source(rows, mean, factor, dtype))):
        return None
    negated, out, lanes = (
        tile_points(-columns.T, dtype),
        np.empty((n, k), dtype),
        panel_lanes(dtype),
    )
    zeros = np.zeros(len(negated), dtype)
    scratch = per_thread(lambda: (*_new_group(d, dtype), new_vectors(len(negated), dtype), zeros))
    are_finite = for_each(
        lambda start, stop: _project(source, start, stop, negated, *scratch(), out),
        split_rows(n, k + d * (len(negated) + 8) / lanes, lanes),
    )
    return out if all(are_finite) else None


@kernel
def _add_cross(
    source: Source, start: int, stop: int, panels: np.ndarray, listed: np.ndarray, out: np.ndarray
) -> None:
    """Add some rows' products to the lower half of `out`, two of its rows by three columns."""
    d, lanes, pitch = source.origin.shape[1], lanes_of(panels), panels.shape[1]
    for top in range(start, stop, lanes * len(panels)):
        n_rows = min(lanes * len(panels), stop - top)
        _fill(source, top, n_rows, panels, listed)
        for j in range(0, d, 3):
            for i in range(j, d, 2):
                s0 = s1 = s2 = s3 = s4 = s5 = splat(0, panels)
                for at in range(0, (n_rows + lanes - 1) // lanes * pitch, pitch):
                    a, b = load(panels, at + i * lanes, s0), load(panels, at + (i + 1) * lanes, s0)
                    x = load(panels, at + j * lanes, s0)
                    s0, s3 = fma(a, x, s0), fma(b, x, s3)
                    x = load(panels, at + (j + 1) * lanes, s0)
                    s1, s4 = fma(a, x, s1), fma(b, x, s4)
                    x = load(panels, at + (j + 2) * lanes, s0)
                    s2, s5 = fma(a, x, s2), fma(b, x, s5)
                for row, sums in (i, (s0, s1, s2)), (i + 1, (s3, s4, s5)):
                    for column in range(3):
                        out[row, j + column] += total(as_float64(sums[column]))


def cross(rows: Rows, mean: np.ndarray, factor: float, dtype: Any) -> np.ndarray | None:
    n, d = rows.shape
    if not (d <= _WIDEST_CROSS and (source := _source(rows, mean, factor, dtype))):
        return None
    scratch = per_thread(lambda: _new_group(d, dtype))

    def term(start: int, stop: int) -> np.ndarray:
        out = np.zeros((d + 2, d + 2))
        _add_cross(source, start, stop, *scratch(), out)
        return out

    lower = np.tril(sum_blocks(CPU, term, blocks_for(CPU, n, 2 * d))[:d, :d])
    return lower + np.tril(lower, -1).T
