"""Lloyd's iteration, and the choice among several runs of it."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gpu_unsup._algorithms.kmeans.assignment import assign_and_average, refilled, sizes_and_inertia
from gpu_unsup._algorithms.kmeans.objective import Means, label_rows
from gpu_unsup._algorithms.kmeans.sphere import directed, normalized
from gpu_unsup._algorithms.rounding import rounded_to
from gpu_unsup._core.device import Array
from gpu_unsup._core.progress import Log, progress
from gpu_unsup.kernels.parts import Data, Memo, added, fold
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.shift import read_shift


class LloydResult(NamedTuple):
    centers: Array
    labels: Array  # None for rows in parts.
    inertia: float
    n_iter: int
    n_filled: int  # Clusters that ended with any weight.


def lloyd(
    data: Data,
    centers: Array,
    *,
    max_iter: int,
    tol: float,
    dtype_name: str,
    spherical: bool = False,
    verbose: bool = False,
    log: Log = None,
) -> LloydResult:
    """Refine `centers` until no row moves or their total squared movement is at most `tol`.

    Centres are float64 throughout, and rounded to the named dtype before the final labels.
    If `spherical`, rows and centres have unit length, and the centres keep it.
    With a `log`, each iteration takes one more pass, for its inertia.
    """
    device, memo = data.device, Memo()
    # Parallel rows of different lengths give unit rows that differ by rounding.
    noise = (4 * float(np.finfo(dtype_name).eps)) ** 2 if spherical else 0.0

    def as_centers(means: Array) -> Array:
        return normalized(directed(means, centers, device), device) if spherical else means

    if log:
        log(f"Initialization complete, with {centers.shape[0]} centres.")
    n_iter, converged = 0, False
    with progress("k-means", max_iter, shown=verbose) as advance:
        while n_iter < max_iter and not converged:
            n_iter += 1
            if log:
                _, cost = fold(data, sizes_and_inertia, added, centers, n_iter, False, memo=memo)
                log(f"Iteration {n_iter - 1}, inertia {cost / (2 if spherical else 1)}")
            means, weights, moved = fold(
                data, assign_and_average, Means.merged, centers, n_iter, memo=memo
            )
            means = as_centers(means)
            # The loop's one host read, unless a cluster is empty.
            shift, counts = read_shift(centers, means, device, moved, weights)
            n_moved, weights = counts[0], counts[1:]
            if np.count_nonzero(weights) < len(weights):
                empty = np.flatnonzero(weights == 0)
                means = as_centers(refilled(data, memo, centers, n_iter, empty, noise))
                shift, _ = read_shift(centers, means, device)
            centers, converged = means, n_moved == 0 or shift <= tol
            advance(moved=int(n_moved))
    if log and n_moved == 0:
        log("Ended in strict convergence: no row changed its cluster.")
    elif log and converged:
        log(f"Ended because the center shift of {shift:.6g} is within tolerance ({tol:.6g}).")

    relabels = shift > 0 or dtype_name != "float64"  # Or the labels are these centres'.
    centers = rounded_to(dtype_name, centers, device)
    sizes, inertia = fold(
        data, sizes_and_inertia, added, centers, n_iter + relabels, relabels, memo=memo
    )
    n_filled = int(np.count_nonzero(sizes if relabels else weights))
    return LloydResult(centers, memo.state and memo.state.labels, inertia, n_iter, n_filled)


def best_run(data: Data, runs: Iterable[LloydResult]) -> LloydResult:
    """The run of least inertia. A later run must also differ by more than its numbering."""
    remaining = iter(runs)
    best = next(remaining)
    for run in remaining:
        if run.inertia < best.inertia and not _same_clustering(data, run, best):
            best = run
    return best


def _same_clustering(data: Data, first: LloydResult, second: LloydResult) -> bool:
    lowest, highest = fold(data, _renamings, _widest, first[:2], second[:2])
    return bool((lowest >= highest).all())


def _renamings(rows: Rows, *runs: tuple[Array, Array]) -> tuple[np.ndarray, np.ndarray]:
    """For each of the first run's clusters, the range of its rows' labels in the second."""
    old, new = (
        rows.device.read(label_rows(rows, centers) if labels is None else labels)
        for centers, labels in runs
    )
    k = runs[0][0].shape[0]
    lowest, highest = np.full(k, k, new.dtype), np.full(k, -1, new.dtype)
    np.minimum.at(lowest, old, new)
    np.maximum.at(highest, old, new)
    return lowest, highest


def _widest(first: tuple, second: tuple) -> tuple[np.ndarray, np.ndarray]:
    return np.minimum(first[0], second[0]), np.maximum(first[1], second[1])
