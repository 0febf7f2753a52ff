"""The CPU body of `seed_search`, pruned by the triangle inequality.

A candidate cannot take a row from its seed if it lies at least twice as far from that seed as the
row does. Costs and gains are summed per fixed block, by the task that owns the block.
"""

import math
from typing import NamedTuple

import numpy as np

from gpu_unsup._core.blocks import ceil_div, round_up
from gpu_unsup._core.pool import for_each, per_thread, split_rows
from gpu_unsup.kernels.cpu.compiling import frozen, kernel, weights_argument
from gpu_unsup.kernels.cpu.panels import (
    new_list,
    new_vectors,
    pack,
    pad_list,
    panel_lanes,
)
from gpu_unsup.kernels.cpu.tiling import TILE, direct_tile, exact_sq_distance, tile_points
from gpu_unsup.kernels.cpu.vectors import (
    append_lanes,
    as_float64,
    first_lanes,
    fma,
    gather,
    item,
    lane_numbers,
    lanes_of,
    load,
    load_where,
    maximum,
    scatter,
    select,
    splat,
    store,
    total,
)
from gpu_unsup.kernels.rows import Rows

_BLOCK = 1024
_FLAG_BITS = 31  # Trials past this many share flags, which costs time but not correctness.
_TRYING = -1


class _State(NamedTuple):
    """Per-row arrays are padded to whole blocks, with rows that cost nothing."""

    closest: np.ndarray  # Squared distance to the nearest seed, in the rows' dtype
    owner: np.ndarray  # int32: that seed
    flags: np.ndarray  # int32: a bit for each candidate that is closer still
    safe: np.ndarray  # Per seed: rows with `closest` up to this are out of every candidate's reach
    costs: np.ndarray  # float64 per block
    gains: np.ndarray  # float64 per block and candidate


@kernel
def _sweep(
    X: np.ndarray,
    weights: np.ndarray,
    start: int,
    stop: int,
    points: np.ndarray,
    accepted: int,
    seed: int,
    state: _State,
    panel: np.ndarray,
    listed: np.ndarray,
    lane_gains: np.ndarray,
) -> None:
    """Score the candidates in `points`, or make the `accepted` one the seed numbered `seed`.

    One kernel does both, so that the tiling is compiled once and gives both the same bits.
    """
    closest, owner, flags, safe, costs, gains = state
    lanes, is_trying = lanes_of(panel), accepted == _TRYING
    first_tile = 0 if is_trying else accepted - accepted % TILE
    stop_tile = points.shape[0] if is_trying else first_tile + TILE
    nothing = as_float64(splat(0, panel))
    while start < stop:
        count = row = 0
        while row < _BLOCK:
            at = start + row
            if is_trying:
                wanted = gather(safe, 0, load(owner, at, panel)) < load(closest, at, panel)
                store(flags, at, splat(0, lane_numbers(panel)))
            else:
                wanted = (load(flags, at, panel) & (1 << accepted % _FLAG_BITS)) > 0
            count = append_lanes(listed, count, wanted, row)
            row += lanes
        pad_list(listed, count)

        for point in range(points.shape[0]):
            store(lane_gains, point * lanes, nothing)
        position = 0
        while position < count:
            pack(X, start, listed, position, None, None, panel)
            next_row = start + item(listed, min(position + lanes, count - 1))
            rows = load(listed, position, panel)
            before = gather(closest, start, rows)
            weight = gather(weights, start, rows) if weights.shape[0] else nothing + 1
            weight = select(first_lanes(count - position, panel), weight, 0)
            closer = splat(0, rows)
            first = first_tile
            while first < stop_tile:
                tile = direct_tile(panel, points, first, X, next_row)
                if is_trying:
                    for j in range(TILE):
                        at = (first + j) * lanes
                        gain = maximum(as_float64(before) - as_float64(tile[j]), 0)
                        store(lane_gains, at, fma(gain, weight, load(lane_gains, at, nothing)))
                        bit = 1 << (first + j) % _FLAG_BITS
                        closer = select(tile[j] < before, closer | bit, closer)
                else:
                    after = tile[accepted - first]
                    scatter(closest, start, rows, select(after < before, after, before))
                    scatter(
                        owner, start, rows, select(after < before, seed, gather(owner, start, rows))
                    )
                first += TILE
            if is_trying:
                scatter(flags, start, rows, closer)
            position += lanes

        if is_trying:
            for point in range(points.shape[0]):
                gains[start // _BLOCK, point] = total(load(lane_gains, point * lanes, nothing))
        elif count > 0:
            cost, row = nothing, start
            while row < min(start + _BLOCK, stop):
                weight = nothing + 1
                if weights.shape[0]:
                    weight = load_where(weights, row, first_lanes(stop - row, panel))
                cost = fma(as_float64(load(closest, row, panel)), weight, cost)
                row += lanes
            costs[start // _BLOCK] = total(cost)
        start += _BLOCK


@kernel
def _mark_safe(
    points: np.ndarray, n_points: int, seeds: np.ndarray, margin: float, safe: np.ndarray
) -> None:
    for seed in range(seeds.shape[0]):
        nearest = math.inf
        for point in range(n_points):
            distance = exact_sq_distance(points, point, seeds, seed)
            if distance < nearest:
                nearest = distance
        safe[seed] = nearest * margin


@kernel
def _sample(
    weights: np.ndarray, n_rows: int, state: _State, targets: np.ndarray, out: np.ndarray
) -> None:
    """Walk the blocks, then one block's rows. Rounding can only end on the last with a cost."""
    for trial in range(targets.shape[0]):
        chosen, passed, left = 0, 0.0, targets[trial]
        for block in range(state.costs.shape[0]):
            if state.costs[block] > 0:
                chosen, left = block, targets[trial] - passed
                passed += state.costs[block]
                if passed >= targets[trial]:
                    break
        out[trial], passed = 0, 0.0
        for row in range(chosen * _BLOCK, min(chosen * _BLOCK + _BLOCK, n_rows)):
            cost = state.closest[row] * (weights[row] if weights.shape[0] else 1.0)
            if cost > 0:
                out[trial] = row
                passed += cost
                if passed >= left:
                    break


class SeedSearch:
    def __init__(self, rows: Rows, first: int, n_seeds: int, n_trials: int) -> None:
        self._X, self._weights = frozen(rows.values), weights_argument(rows.weights)
        (n, d), dtype = rows.shape, rows.dtype
        n_blocks = ceil_div(n, _BLOCK)
        self._state = _State(
            closest=np.zeros(n_blocks * _BLOCK, dtype),
            owner=np.zeros(n_blocks * _BLOCK, np.int32),
            flags=np.zeros(n_blocks * _BLOCK, np.int32),
            safe=np.zeros(n_seeds, dtype),
            costs=np.zeros(n_blocks),
            gains=np.zeros((n_blocks, round_up(n_trials, TILE))),
        )
        n_lane_gains = self._state.gains.shape[1] * panel_lanes(dtype)
        self._scratch = per_thread(
            lambda: (new_vectors(d, dtype), new_list(_BLOCK), np.empty(n_lane_gains))
        )
        self._seeds, self._n_seeds = np.empty((n_seeds, d)), 0
        self._prunes = n > 2 * _BLOCK  # Small inputs would spend more on pruning than on rows.
        self._margin = max(0.0, 1 - 4 * (d + 4) * float(np.finfo(dtype).eps)) / 4

        # The first seed is a candidate that every row finds closer than infinity.
        self._state.closest[:n], self._state.flags[:n] = np.inf, 1
        self._points = tile_points(self._X[first : first + 1], dtype)
        self.accept(np.zeros(1, np.int64))

    def sample(self, fractions: np.ndarray) -> np.ndarray:
        out = np.empty(len(fractions), np.int64)
        _sample(self._weights, len(self._X), self._state, fractions * self._state.costs.sum(), out)
        return out

    def gains(self, candidates: np.ndarray) -> np.ndarray:
        self._points = tile_points(self._X[candidates], self._X.dtype)
        if self._prunes:
            seeds = self._seeds[: self._n_seeds]
            _mark_safe(self._points, len(candidates), seeds, self._margin, self._state.safe)
        self._sweep(_TRYING, len(self._points))
        return self._state.gains.sum(axis=0)[: len(candidates)]

    def accept(self, trial: np.ndarray) -> None:
        accepted = int(trial[0])
        self._sweep(accepted, 2 * TILE / (self._n_seeds + 1))
        self._seeds[self._n_seeds] = self._points[accepted]
        self._n_seeds += 1

    def _sweep(self, accepted: int, points_per_row: float) -> None:
        X, round_ = self._X, (self._points, accepted, self._n_seeds, self._state)
        cycles = 1 + points_per_row * (X.shape[1] + 8) * X.itemsize / 64
        for_each(
            lambda start, stop: _sweep(X, self._weights, start, stop, *round_, *self._scratch()),
            split_rows(len(X), cycles, _BLOCK),
        )
