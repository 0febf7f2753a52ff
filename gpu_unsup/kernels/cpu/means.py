"""The CPU body of `cluster_means`: float64 running sums, updated for the rows that moved.

A cluster sums its rows' differences from an anchor, the first row that joined it, so an offset in
the data costs no precision. Each cluster is updated by one thread, in row order.
"""

from typing import NamedTuple

import numpy as np

from gpu_unsup._core.blocks import row_blocks
from gpu_unsup.kernels.cpu.compiling import frozen, kernel, weights_argument
from gpu_unsup.kernels.cpu.panels import lanes_for
from gpu_unsup.kernels.cpu.pool import for_each, thread_count
from gpu_unsup.kernels.cpu.vectors import (
    as_float64,
    fma,
    lane_numbers,
    lanes_of,
    load,
    load_where,
    splat,
    store,
    total,
)
from gpu_unsup.kernels.rows import Rows

# A cluster's ledger. SQUARES is the sum of weight * |row - anchor|^2; the LOST entries total what
# was subtracted since the cluster was last summed from nothing.
_COUNT, _WEIGHT, _SQUARES, _LOST_WEIGHT, _LOST_SQUARES = range(5)

# Subtracting an outlier or a huge weight leaves its rounding errors behind. Past these ratios of
# what passed through to what remains, the cluster is summed again.
_MOST_LOST_WEIGHT = 1e3
_MOST_LOST_SQUARES = 1e6

_VALUES_PER_CALL = 2**26  # Ctrl-C is noticed between calls.
_LEAST_VALUES_PER_THREAD = 2**17


class _Sums(NamedTuple):
    """Anchors and gaps are padded with zeros to whole vectors."""

    anchors: np.ndarray
    gaps: np.ndarray
    ledger: np.ndarray


@kernel
def _account(
    X: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    labels: np.ndarray,
    sign: float,
    first_cluster: int,
    stop_cluster: int,
    sums: _Sums,
) -> None:
    """Add `rows` to their clusters in the given range, or with `sign` -1 subtract them."""
    anchors, gaps, ledger = sums
    d, padded, lanes = X.shape[1], gaps.shape[1], lanes_of(gaps)
    for position in range(rows.shape[0]):
        row = rows[position]
        cluster = labels[row]
        if cluster < first_cluster or cluster >= stop_cluster:
            continue
        weight = weights[row] if weights.shape[0] else 1.0
        if weight == 0:
            continue
        is_first = ledger[cluster, _COUNT] == 0
        squares = splat(0, gaps)
        column = 0
        while column < d:
            at = cluster * padded + column
            x = as_float64(load_where(X, row * d + column, lane_numbers(gaps) < d - column))
            if is_first:
                store(anchors, at, x)
            gap = x - load(anchors, at, gaps)
            store(gaps, at, fma(gap, sign * weight, load(gaps, at, gaps)))
            squares = fma(gap, gap, squares)
            column += lanes
        square = weight * total(squares)
        ledger[cluster, _COUNT] += sign
        ledger[cluster, _WEIGHT] += sign * weight
        ledger[cluster, _SQUARES] += sign * square
        if sign < 0:
            ledger[cluster, _LOST_WEIGHT] += weight
            ledger[cluster, _LOST_SQUARES] += square


class ClusterMeans:
    def __init__(self, rows: Rows, n_clusters: int) -> None:
        self._X, self._weights = frozen(rows.values), weights_argument(rows.weights)
        lanes = lanes_for(np.float64)
        shape = (n_clusters, -(-rows.shape[1] // lanes) * lanes)
        self._sums = _Sums(np.zeros(shape), np.zeros(shape), np.zeros((n_clusters, 8)))
        self._labels: np.ndarray | None = None

    def update(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if self._labels is None:
            moved = np.arange(len(labels))
            self._labels = np.array(labels)
            self._account(moved, 1.0)
        else:
            moved = np.flatnonzero(labels != self._labels)
            self._account(moved, -1.0)
            self._clear(self._sums.ledger[:, _COUNT] == 0)
            self._labels[moved] = labels[moved]
            self._account(moved, 1.0)
            self._renew_worn_clusters()

        anchors, gaps, ledger = self._sums
        d, weights = self._X.shape[1], ledger[:, _WEIGHT].copy()
        means = gaps[:, :d] / np.where(weights > 0, weights, 1.0)[:, None]
        means += anchors[:, :d]
        return means, weights, np.array([len(moved)], dtype=np.float64)

    def _clear(self, clusters: np.ndarray) -> None:
        self._sums.gaps[clusters] = 0
        self._sums.ledger[clusters] = 0

    def _renew_worn_clusters(self) -> None:
        _, gaps, ledger = self._sums
        _, weight, squares, lost_weight, lost_squares = ledger.T[:5]
        worn = lost_weight > _MOST_LOST_WEIGHT * weight
        shift = gaps / np.where(weight > 0, weight, 1.0)[:, None]
        scatter = squares - np.einsum("ij,ij->i", shift, gaps)
        worn |= (lost_weight > 0) & (squares + lost_squares > _MOST_LOST_SQUARES * scatter)
        if worn.any():
            self._clear(worn)
            self._account(np.flatnonzero(worn[self._labels]), 1.0)

    def _account(self, rows: np.ndarray, sign: float) -> None:
        n_clusters, width = self._sums.gaps.shape
        # Every thread reads the whole list, so narrow rows are not worth many.
        n_threads = min(len(rows) * width // _LEAST_VALUES_PER_THREAD, width // 16)
        n_threads = min(n_threads, thread_count()) if n_threads > 1 else 1
        clusters = row_blocks(n_clusters, -(-n_clusters // n_threads))
        for start, stop in row_blocks(len(rows), _VALUES_PER_CALL // width):
            arguments = (self._X, self._weights, rows[start:stop], self._labels, sign)
            for_each(lambda *span, a=arguments: _account(*a, *span, self._sums), clusters)
