"""A k-means job, and plain array code that checks answers to it in float64.

Nothing here calls gpu_unsup. It runs on NumPy, SciPy's CSR arrays and CuPy alike.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from bench.case import WrongAnswer

# What float32's expanded square may lose, as a share of the squared norms that it subtracts.
_ROUNDING = 1e-5
_CELLS_PER_BLOCK = 2**25


class Job(NamedTuple):
    X: Any
    k: int
    start: np.ndarray | None = None  # Given centres, on the host.
    n_iter: int = 0  # From `start`, with no early stop.
    seeds: tuple[int, ...] = ()  # Without `start`: a fit for each.
    xp: Any = np


class Fit(NamedTuple):
    centers: Any
    labels: Any


def untied_start(sample: np.ndarray, k: int) -> np.ndarray:
    """Centres from which every library should take the same path.

    They are distinct rows, since libraries refill an empty cluster differently, and are nudged,
    since on a grid such as pixel values many rows would lie exactly between two of them.
    """
    rng = np.random.default_rng(0)
    rows = rng.permutation(np.unique(sample, axis=0))[:k]
    return (rows + rng.normal(scale=0.01 * rows.std(), size=rows.shape)).astype(rows.dtype)


def plain_lloyd(job: Job, dtype: type, spherical: bool = False) -> Fit:
    """Lloyd's algorithm from matrix products. An empty cluster keeps its centre."""
    xp = job.xp
    centers = xp.asarray(job.start, dtype=dtype)
    for _ in range(job.n_iter):
        sums, sizes = xp.zeros_like(centers), xp.zeros((job.k, 1), dtype)
        for _, rows in _blocks(job, dtype):
            labels = _scores(rows, centers).argmin(axis=1)
            members = (xp.arange(job.k)[:, None] == labels).astype(dtype)
            sums += members @ rows
            sizes += members.sum(axis=1, keepdims=True)
        centers = xp.where(sizes > 0, sums / xp.maximum(sizes, 1), centers)
        if spherical:
            centers /= xp.linalg.norm(centers, axis=1, keepdims=True)
    labels = [_scores(rows, centers).argmin(axis=1) for _, rows in _blocks(job, dtype)]
    return Fit(centers, xp.concatenate(labels))


def inertia(job: Job, fit: Fit) -> float:
    """The sum of squared distances, once every label has proved to be the nearest centre's."""
    xp = job.xp
    centers, labels = xp.asarray(fit.centers, dtype=np.float64), xp.asarray(fit.labels)
    if centers.shape != (job.k, job.X.shape[1]) or labels.shape != job.X.shape[:1]:
        raise WrongAnswer(f"centres of shape {centers.shape}, labels of shape {labels.shape}")
    total, n_wrong = 0.0, int(((labels < 0) | (labels >= job.k)).sum())
    for span, squares, slack in _squared_distances(job, centers):
        chosen = squares[xp.arange(squares.shape[0]), labels[span] % job.k]
        n_wrong += int((~(chosen <= squares.min(axis=1) + slack)).sum())
        total += float(chosen.sum())
    if n_wrong:
        raise WrongAnswer(f"{n_wrong:,} rows do not have their nearest centre's label")
    return total


def lloyd_inertia(job: Job) -> float:
    return inertia(job, plain_lloyd(job, np.float64))


def spherical_inertia(job: Job, fit: Fit) -> float:
    """The sum of cosine distances from unit rows, once the centres have proved to be unit too."""
    if not np.allclose(np.linalg.norm(fit.centers, axis=1), 1, rtol=0, atol=_ROUNDING):
        raise WrongAnswer("the centres do not have unit length")
    return inertia(job, fit) / 2


def spherical_lloyd_inertia(job: Job) -> float:
    return spherical_inertia(job, plain_lloyd(job, np.float64, spherical=True))


def mean_inertia(job: Job, fits: list[Fit]) -> float:
    return float(np.mean([inertia(job, fit) for fit in fits]))


def distance_error(job: Job, distances: np.ndarray) -> float:
    """The worst error in the squared distances to `job.start`, as a share of what is allowed."""
    worst = np.max(
        [
            (abs(distances[span].astype(np.float64) ** 2 - squares) / slack[:, None]).max()
            for span, squares, slack in _squared_distances(job, job.start.astype(np.float64))
        ]
    )
    if not worst <= 1:
        raise WrongAnswer(f"a distance is off by {worst:.3g} times float32's rounding")
    return float(worst)


def _squared_distances(job: Job, centers: Any) -> Iterator[tuple[slice, Any, Any]]:
    """For each block: its rows' positions, their squared distances, and the slack for each row."""
    longest_center = (centers * centers).sum(axis=1).max()
    for span, rows in _blocks(job, np.float64):
        norms = (rows * rows).sum(axis=1)
        yield span, norms[:, None] + _scores(rows, centers), _ROUNDING * (norms + longest_center)


def _scores(rows: Any, centers: Any) -> Any:
    """Squared distances, less each row's own squared norm."""
    scores = rows @ (-2 * centers.T)
    scores += (centers * centers).sum(axis=1)
    return scores


def _blocks(job: Job, dtype: type) -> Iterator[tuple[slice, Any]]:
    n_rows = job.X.shape[0]
    step = _CELLS_PER_BLOCK // max(job.k, job.X.size // n_rows)
    for first in range(0, n_rows, step):
        span = slice(first, first + step)
        yield span, job.X[span].astype(dtype, copy=False)
