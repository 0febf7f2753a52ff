"""The CPU bodies that add CSR rows into dense ones."""

import numpy as np

from gpu_unsup._core.blocks import ceil_div, row_blocks
from gpu_unsup._core.device import Device
from gpu_unsup._core.matrix import Csr, map_arrays
from gpu_unsup._core.pool import for_each, split_rows, useful_threads
from gpu_unsup.kernels.cpu.compiling import frozen, kernel, weights_argument
from gpu_unsup.kernels.cpu.vectors import item
from gpu_unsup.kernels.rows import Rows

_CYCLES_PER_VALUE = 3


@kernel
def _add_rows(
    matrix: Csr,
    weights: np.ndarray,
    rows: np.ndarray,
    targets: np.ndarray,
    first_target: int,
    stop_target: int,
    out: np.ndarray,
) -> None:
    """Add each of `rows` to its line of `out`, for the lines in the given range."""
    for position in range(rows.shape[0]):
        row, target = rows[position], targets[position]
        if first_target <= target < stop_target:
            weight = weights[row] if weights.shape[0] else 1.0
            for entry in range(matrix.indptr[row], matrix.indptr[row + 1]):
                out[target, item(matrix.indices, entry)] += weight * item(matrix.data, entry)


def _sum_rows(
    matrix: Csr, weights: np.ndarray | None, rows: np.ndarray, targets: np.ndarray, out: np.ndarray
) -> np.ndarray:
    n_values = len(rows) * len(matrix.data) // matrix.shape[0]
    n_threads = useful_threads(n_values * _CYCLES_PER_VALUE)
    arguments = (
        map_arrays(frozen, matrix),
        weights_argument(weights),
        frozen(rows),
        frozen(targets),
    )
    spans = row_blocks(len(out), ceil_div(len(out), n_threads))
    for_each(lambda *span: _add_rows(*arguments, *span, out), spans)
    return out


def csr_dense_rows(matrix: Csr, indices: np.ndarray, device: Device) -> np.ndarray:
    out = np.zeros((len(indices), matrix.shape[1]))
    return _sum_rows(matrix, None, indices, np.arange(len(indices), dtype=np.int32), out)


def _add_shares(rows: Rows, labels: np.ndarray, totals: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Add each row to its cluster's line of `out`, times its share of that cluster's weight."""
    # Dividing the weights spares a pass over k x d, which for text is larger than the data.
    shares = (1 / np.where(totals > 0, totals, 1.0))[labels]
    if rows.weights is not None:
        shares *= rows.weights
    return _sum_rows(rows.values, shares, np.arange(len(labels)), labels, out)


class CsrClusterMeans:
    def __init__(self, rows: Rows, n_clusters: int) -> None:
        self._rows, self._n_clusters = rows, n_clusters
        self._labels = np.full(rows.shape[0], -1, np.int32)

    def update(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows, k = self._rows, self._n_clusters
        n_moved = np.count_nonzero(labels != self._labels)
        self._labels[:] = labels
        weights = np.bincount(labels, rows.weights, minlength=k).astype(np.float64)
        means = _add_shares(rows, labels, weights, np.zeros((k, rows.shape[1])))
        return means, weights, np.array([n_moved], dtype=np.float64)


def csr_running_means(
    rows: Rows, labels: np.ndarray, before: np.ndarray, counts: np.ndarray, overwrite: bool
) -> tuple[np.ndarray, np.ndarray]:
    after = counts + np.bincount(labels, rows.weights, minlength=len(counts))
    kept = np.divide(counts, after, out=np.ones(len(counts)), where=after > 0)[:, None]
    means = before if overwrite else np.empty(before.shape)
    spans = split_rows(*means.shape)
    for_each(lambda a, b: np.multiply(before[a:b], kept[a:b], out=means[a:b]), spans)
    return _add_shares(rows, labels, after, means), after
