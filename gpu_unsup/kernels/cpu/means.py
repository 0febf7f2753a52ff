"""The CPU body of `cluster_means`: float64 running sums, updated for the rows that moved.

Rows are cut into shards by shape alone, and each cluster has an account in each shard. An account
sums its rows' gaps from an anchor, the first row that joined it, so an offset in the data costs no
precision. One task at a time owns an account, and posts to it in row order.
"""

from itertools import starmap
from typing import NamedTuple

import numpy as np

from gpu_unsup._core.blocks import ceil_div, round_up, row_blocks
from gpu_unsup._core.pool import for_each, per_thread, useful_threads
from gpu_unsup.kernels.cpu.compiling import frozen, inlined, kernel, weights_argument
from gpu_unsup.kernels.cpu.panels import new_list, new_panels, panel_lanes
from gpu_unsup.kernels.cpu.vectors import (
    append_lanes,
    as_float64,
    first_lanes,
    fma,
    item,
    lanes_of,
    load,
    load_where,
    prefetch,
    put,
    splat,
    store,
    total,
)
from gpu_unsup.kernels.rows import Rows

# An account's ledger. SQUARES is the sum of weight * |row - anchor|^2, and the LOST entries total
# what was subtracted. With a COUNT of 0 the other entries mean nothing.
_N_ENTRIES = 5
_COUNT, _WEIGHT, _SQUARES, _LOST_WEIGHT, _LOST_SQUARES = range(-_N_ENTRIES, 0)

# Subtracting an outlier or a huge weight leaves its rounding errors behind. Past these ratios of
# what passed through to what remains, an account is worn, and is summed again.
_MOST_LOST_WEIGHT = 1e3
_MOST_LOST_SQUARES = 1e6

_MOST_SHARDS = 16
_MOST_SHARDED_SUMS = 2**16  # Past this, merging would cost more than dividing clusters does.
_LEAST_SHARD = 2**16
_SPARE_ACCOUNTS = 4  # Between shards, or one core would prefetch what another writes.
_SCAN = 4096  # Labels compared at a time.
_ROWS_AHEAD = 8
_VALUES_PER_CALL = 2**26  # Ctrl-C is noticed between calls.


class _Sums(NamedTuple):
    """An account is a row of whole cache lines: its gaps, its anchor and its ledger.

    Gaps and anchors are padded with zeros to `width`.
    """

    accounts: np.ndarray
    width: int
    per_shard: int


class _Labels(NamedTuple):
    before: np.ndarray  # -1 for a row that is in no cluster yet
    after: np.ndarray
    copy: np.ndarray  # Receives `after`, for the next call; other threads still read `before`.


@inlined
def _post(X: np.ndarray, row: int, weight: float, account: np.ndarray, width: int) -> None:
    """Add a row to an account, or with a negative weight subtract it."""
    d, is_first = X.shape[1], account[_COUNT] == 0
    squares = splat(0, account)
    column = 0
    while column < d:
        x = as_float64(load_where(X, row * d + column, first_lanes(d - column, account)))
        if is_first:
            store(account, width + column, x)
            store(account, column, splat(0, account))
        gap = x - load(account, width + column, account)
        store(account, column, fma(gap, weight, load(account, column, account)))
        squares = fma(gap, gap, squares)
        column += lanes_of(account)
    if is_first:
        account[_WEIGHT] = account[_SQUARES] = account[_LOST_WEIGHT] = account[_LOST_SQUARES] = 0
    square = weight * total(squares)
    account[_COUNT] += 1 if weight > 0 else -1
    account[_WEIGHT] += weight
    account[_SQUARES] += square
    if weight < 0:
        account[_LOST_WEIGHT] -= weight
        account[_LOST_SQUARES] -= square


@kernel
def _move(
    X: np.ndarray,
    weights: np.ndarray,
    start: int,
    stop: int,
    labels: _Labels,
    shard: int,
    first_cluster: int,
    stop_cluster: int,
    sums: _Sums,
    listed: np.ndarray,
) -> int:
    """Move a range of rows in and out of a range of clusters. Returns how many rows moved."""
    n_moved = 0
    while start < stop:
        count = row = 0
        while row < min(_SCAN, stop - start):
            inside = first_lanes(stop - start - row, listed)
            after = load_where(labels.after, start + row, inside)
            differs = after != load_where(labels.before, start + row, inside)
            count = append_lanes(listed, count, differs, row)
            if first_cluster == 0:
                store(labels.copy, start + row, after)
            row += lanes_of(listed)
        for position in range(count):
            row = start + item(listed, position)
            prefetch(X, (start + item(listed, min(position + _ROWS_AHEAD, count - 1))) * X.shape[1])
            weight = item(weights, row) if weights.shape[0] else 1.0
            for joins in range(2):
                cluster = item(labels.after, row) if joins else item(labels.before, row)
                if first_cluster <= cluster < stop_cluster and weight > 0:
                    account = sums.accounts[shard * sums.per_shard + cluster]
                    _post(X, row, weight if joins else -weight, account, sums.width)
        n_moved += count
        start += _SCAN
    return n_moved if first_cluster == 0 else 0


@kernel
def _merge(sums: _Sums, means: np.ndarray, weights: np.ndarray) -> int:
    """Merge the shards in order into zeroed outputs. Worn accounts are emptied and counted."""
    d, width, n_worn = means.shape[1], sums.width, 0
    for number in range(sums.accounts.shape[0]):
        account, cluster = sums.accounts[number], number % sums.per_shard
        weight = account[_WEIGHT]
        if account[_COUNT] == 0:
            continue
        if account[_LOST_WEIGHT] > 0:
            shifts = splat(0, account)
            for column in range(0, width, lanes_of(account)):
                shift = load(account, column, account) * (1 / weight)
                shifts = fma(shift, shift, shifts)
            scatter = account[_SQUARES] - weight * total(shifts)
            if account[_LOST_WEIGHT] > _MOST_LOST_WEIGHT * weight or (
                account[_SQUARES] + account[_LOST_SQUARES] > _MOST_LOST_SQUARES * scatter
            ):
                account[_COUNT] = 0
                n_worn += 1
                continue
        put(weights, cluster, item(weights, cluster) + weight)
        share = weight / item(weights, cluster)
        for column in range(d):
            mean = item(account, width + column) + item(account, column) / weight
            before = item(means, cluster * d + column)
            put(means, cluster * d + column, before + (mean - before) * share)
    return n_worn


class ClusterMeans:
    def __init__(self, rows: Rows, n_clusters: int) -> None:
        self.attach(rows)
        (n, d), lanes = rows.shape, panel_lanes(np.float64)
        width = round_up(d, lanes)
        n_shards = min(_MOST_SHARDS, _MOST_SHARDED_SUMS // (n_clusters * d), n // _LEAST_SHARD)
        self._shards = row_blocks(n, round_up(n / max(1, n_shards), _SCAN))
        self._k, per_shard = n_clusters, n_clusters + _SPARE_ACCOUNTS * (n_shards > 1)
        n_vectors = ceil_div(2 * width + _N_ENTRIES, lanes)
        accounts = new_panels(len(self._shards) * per_shard, n_vectors, np.float64)
        accounts[:, _COUNT] = 0
        self._sums = _Sums(accounts, width, per_shard)
        self._before, self._spare = new_list(n), new_list(n)
        self._before[:] = -1
        self._listed = per_thread(lambda: new_list(_SCAN))
        self._n_moved = n
        self._waves: dict[int, list[list[tuple[int, ...]]]] = {}

    def attach(self, rows: Rows | None) -> None:
        """Carry on with another copy of the same rows, or let go of this one."""
        self._X = frozen(rows.values) if rows else np.empty(0)
        self._weights = weights_argument(rows.weights if rows else None)

    def update(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        k = self._k
        n_moved = self._n_moved = self._move_to(labels)
        means, weights = np.zeros((k, self._X.shape[1])), np.zeros(k)
        if _merge(self._sums, means, weights):
            # The rows of an emptied account join it again, as if they had been nowhere.
            is_empty = (self._sums.accounts[:, _COUNT] == 0).reshape(len(self._shards), -1)
            for emptied, (start, stop) in zip(is_empty, self._shards, strict=True):
                if emptied[:k].any():
                    self._before[start:stop][emptied.take(labels[start:stop])] = -1
            self._move_to(labels)
            means[:], weights[:] = 0, 0
            _merge(self._sums, means, weights)
        return means, weights, np.array([n_moved], dtype=np.float64)

    def _plan_waves(self, n_threads: int) -> list[list[tuple[int, ...]]]:
        """Waves of tasks that share no account: (shard, a range of rows, a range of clusters)."""
        k, longest = self._k, self._shards[0][1]
        clusters = row_blocks(k, ceil_div(k * len(self._shards), n_threads))
        step = round_up(_VALUES_PER_CALL / self._X.shape[1], _SCAN)
        return [
            [
                (shard, start + offset, min(start + offset + step, stop), *span)
                for shard, (start, stop) in enumerate(self._shards)
                for span in clusters
            ]
            for offset in range(0, longest, step)
        ]

    def _move_to(self, after: np.ndarray) -> int:
        n, d = self._X.shape
        labels = _Labels(self._before, frozen(after), self._spare)

        def move(shard: int, start: int, stop: int, *clusters: int) -> int:
            arguments = (start, stop, labels, shard, *clusters, self._sums, self._listed())
            return _move(self._X, self._weights, *arguments)

        n_threads = useful_threads(n / 2 + self._n_moved * (40 + 2 * d))
        if n_threads not in self._waves:
            self._waves[n_threads] = self._plan_waves(n_threads)
        run = for_each if n_threads > 1 else starmap
        n_moved = sum([sum(run(move, tasks)) for tasks in self._waves[n_threads]])
        self._before, self._spare = self._spare, self._before
        return n_moved
