"""Lloyd's iteration, and the choice among several runs of it."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gpu_unsup._algorithms.kmeans.objective import inertia_of, total_shift
from gpu_unsup._algorithms.rounding import rounded_to
from gpu_unsup._core.device import Array
from gpu_unsup._core.progress import progress
from gpu_unsup.kernels.distances import sq_distances_to_assigned
from gpu_unsup.kernels.means import cluster_means
from gpu_unsup.kernels.nearest import nearest_centers
from gpu_unsup.kernels.rows import Rows


class LloydResult(NamedTuple):
    centers: Array
    labels: Array
    inertia: float
    n_iter: int
    n_filled: int  # Clusters that ended with any weight.


def lloyd(
    rows: Rows, centers: Array, *, max_iter: int, tol: float, dtype_name: str, verbose: bool = False
) -> LloydResult:
    """Refine `centers` until no row moves or their total squared movement is at most `tol`.

    Centres are float64 throughout, and rounded to the named dtype before the final labels.
    """
    device, xp, k = rows.device, rows.device.xp, centers.shape[0]
    nearest, averages = nearest_centers(rows, k, repeated=True), cluster_means(rows, k)
    n_iter, converged = 0, False
    with progress("k-means", max_iter, shown=verbose) as advance:
        while n_iter < max_iter and not converged:
            labels = nearest.assign(centers)
            means, weights, moved = averages.update(labels)
            summary = xp.concat([total_shift(rows, centers, means), moved, weights])
            summary = device.read(summary)  # The loop's one host read, unless a cluster is empty.
            shift, n_moved = summary[:2]
            if not summary[2:].all():
                means = _refill(rows, centers, labels, np.flatnonzero(summary[2:] == 0))
                (shift,) = device.read(total_shift(rows, centers, means))
            centers, converged = means, n_moved == 0 or shift <= tol
            n_iter += 1
            advance(moved=int(n_moved))

    sizes = summary[2:]
    if shift > 0 or dtype_name != "float64":  # Otherwise the labels are already these centres'.
        centers = rounded_to(dtype_name, centers, device)
        labels = nearest.assign(centers)
        sizes = device.read(averages.update(labels)[1])
    n_filled = int(np.count_nonzero(sizes))
    return LloydResult(centers, labels, inertia_of(rows, centers, labels), n_iter, n_filled)


def _refill(rows: Rows, centers: Array, labels: Array, empty: np.ndarray) -> Array:
    """The means after each empty cluster takes one of the rows farthest from their centres.

    The rows are chosen on the host: which cluster gets which is the order of NumPy's
    `argpartition`, and must be for the labels to be scikit-learn's on every device.
    """
    device, xp = rows.device, rows.device.xp
    distances = device.read(sq_distances_to_assigned(rows, centers, labels))
    if rows.weights is not None:
        distances = np.where(device.read(rows.weights) > 0, distances, -1.0)
    relabelled = np.array(device.read(labels))
    if distances.max() > 0:  # Otherwise there are fewer distinct rows than clusters.
        relabelled[np.argpartition(distances, -len(empty))[: -len(empty) - 1 : -1]] = empty

    # Summed afresh: subtracting a far row from its old mean would cancel.
    means, weights, _ = cluster_means(rows, centers.shape[0]).update(device.put(relabelled))
    heaviest = xp.take(means, xp.argmax(weights, keepdims=True), axis=0)
    return xp.where(weights[:, None] > 0, means, heaviest)


def best_run(rows: Rows, runs: Iterable[LloydResult]) -> LloydResult:
    """The run of least inertia. A later run must also differ by more than its numbering."""
    remaining = iter(runs)
    best = next(remaining)
    for run in remaining:
        if run.inertia < best.inertia and not _same_clustering(rows, run, best):
            best = run
    return best


def _same_clustering(rows: Rows, first: LloydResult, second: LloydResult) -> bool:
    old, new = rows.device.read(first.labels), rows.device.read(second.labels)
    renamed = np.empty(first.centers.shape[0], new.dtype)
    renamed[old] = new
    return bool(np.array_equal(renamed[old], new))
