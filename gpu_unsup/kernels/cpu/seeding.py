"""The CPU body of `seed_search`, pruned by the triangle inequality.

A candidate cannot take a row from its seed if it lies at least twice as far from that seed as the
row does. Costs and gains are summed per fixed block, by the task that owns the block.
"""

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
from gpu_unsup.kernels.cpu.tiling import TILE, direct_tile, exact_sq_distance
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
    minimum,
    put,
    scatter,
    select,
    splat,
    store,
    total,
)
from gpu_unsup.kernels.rows import Rows

_BLOCK = 1024
_LAST_FLAG = 15  # Later trials share flags, which costs time but not correctness.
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
                wanted = (load(flags, at, panel) & (1 << (accepted & _LAST_FLAG))) > 0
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
                        gain = as_float64(before) - as_float64(minimum(tile[j], before))
                        store(lane_gains, at, fma(gain, weight, load(lane_gains, at, nothing)))
                        bit = 1 << ((first + j) & _LAST_FLAG)
                        closer = closer | select(tile[j] < before, splat(bit, rows), 0)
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
    X: np.ndarray, candidates: np.ndarray, seeds: np.ndarray, margin: float, safe: np.ndarray
) -> None:
    for point in range(candidates.shape[0]):
        for seed in range(seeds.shape[0]):
            reach = exact_sq_distance(X, item(candidates, point), seeds, seed) * margin
            if point == 0 or reach < item(safe, seed):
                put(safe, seed, reach)


@kernel
def _sample(
    weights: np.ndarray,
    closest: np.ndarray,
    costs: np.ndarray,
    fractions: np.ndarray,
    out: np.ndarray,
) -> None:
    """Walk the blocks, then one block's rows. Rounding can only end on the last with a cost."""
    whole, block, trial = 0.0, 0, 0
    while block < costs.shape[0]:
        whole += item(costs, block)
        block += 1
    while trial < fractions.shape[0]:
        chosen, passed, block = 0, 0.0, 0
        left = target = item(fractions, trial) * whole
        while block < costs.shape[0] and (passed < target or passed == 0):
            if item(costs, block) > 0:
                chosen, left = block, target - passed
                passed += item(costs, block)
            block += 1
        found, passed, row = 0, 0.0, chosen * _BLOCK
        while row < chosen * _BLOCK + _BLOCK and (passed < left or passed == 0):
            cost = item(closest, row) + 0.0
            if cost > 0 and weights.shape[0]:
                cost *= item(weights, row)
            if cost > 0:
                found = row
                passed += cost
            row += 1
        put(out, trial, found)
        trial += 1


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

        self._points = np.zeros((round_up(n_trials, TILE), d), dtype)

        # The first seed is a candidate that every row finds closer than infinity.
        self._state.closest[:n], self._state.flags[:n] = np.inf, 1
        self._points[0] = self._X[first]
        self.accept(np.zeros(1, np.int64))

    def sample(self, fractions: np.ndarray) -> np.ndarray:
        out = np.empty(len(fractions), np.int64)
        _sample(self._weights, self._state.closest, self._state.costs, fractions, out)
        return out

    def gains(self, candidates: np.ndarray) -> np.ndarray:
        self._points[: len(candidates)] = self._X.take(candidates, axis=0)
        if self._prunes:
            seeds = self._seeds[: self._n_seeds]
            _mark_safe(self._X, candidates, seeds, self._margin, self._state.safe)
        self._sweep(_TRYING, len(self._points))
        return np.add.reduce(self._state.gains)[: len(candidates)]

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
