"""The CPU body of `running_means` for a dense batch. It visits only the centres that gain rows."""

import numpy as np

from gpu_unsup._core.blocks import ceil_div, row_blocks
from gpu_unsup._core.pool import for_each, useful_threads
from gpu_unsup.kernels.cpu.compiling import frozen, kernel, weights_argument
from gpu_unsup.kernels.cpu.vectors import item, put
from gpu_unsup.kernels.rows import Rows


@kernel
def _join(
    X: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    counts: np.ndarray,
    means: np.ndarray,
    added: np.ndarray,
    gaps: np.ndarray,
    first: int,
    stop: int,
) -> None:
    """Move a range of means by their rows' gaps from them, so that an offset costs no precision."""
    d = X.shape[1]
    for row in range(X.shape[0]):
        cluster, weight = item(labels, row), item(weights, row) if weights.shape[0] else 1.0
        if not first <= cluster < stop or weight == 0:
            continue
        line = cluster * d
        if item(added, cluster) == 0:
            for column in range(d):
                put(gaps, line + column, 0.0)
                if item(counts, cluster) == 0:  # A start may be too far off to measure from.
                    put(means, line + column, item(X, row * d + column))
        put(added, cluster, item(added, cluster) + weight)
        for column in range(d):
            gap = item(X, row * d + column) - item(means, line + column)
            put(gaps, line + column, item(gaps, line + column) + weight * gap)
    for cluster in range(first, stop):
        if item(added, cluster) > 0:
            count = item(counts, cluster) + item(added, cluster)
            for at in range(cluster * d, (cluster + 1) * d):
                put(means, at, item(means, at) + item(gaps, at) / count)


def running_means(
    rows: Rows, labels: np.ndarray, before: np.ndarray, counts: np.ndarray, overwrite: bool
) -> tuple[np.ndarray, np.ndarray]:
    X, k = rows.values, len(counts)
    means, added = before if overwrite else before.copy(), np.zeros(k)
    given = frozen(X), weights_argument(rows.weights), frozen(labels), frozen(counts)
    arguments = *given, means, added, np.empty(means.shape)
    spans = row_blocks(k, ceil_div(k, useful_threads(X.size)))
    for_each(lambda *span: _join(*arguments, *span), spans)
    return means, counts + added
