"""Silhouettes, pairwise distances and trustworthiness on the CPU."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from scipy.spatial.distance import cdist
from sklearn import manifold
from sklearn.metrics import pairwise_distances_argmin

from bench import datasets
from bench.case import OURS, Case, Contestant, Settings, WrongAnswer
from bench.datasets import Dataset
from bench.on_gpu import on_host
from bench.targets import Target, faster

_CHECKED_ROWS = 20


class Job(NamedTuple):
    X: Any
    second: Any  # Labels, an embedding or None.
    metric: str = "euclidean"
    xp: Any = np


def call(module: str, function: str, job: Job, **options: Any) -> Callable[[], Any]:
    measure = getattr(import_module(module), function)
    return partial(measure, job.X, job.second, metric=job.metric, **options)


def _first_distances(job: Job) -> np.ndarray:
    """From the first rows to all, by SciPy in float64."""
    X, name = (
        job.X if issparse(job.X) else on_host(job.X),
        job.metric.replace("manhattan", "cityblock"),
    )
    parts = [X[start : start + 500] for start in range(0, X.shape[0], 500)]
    dense = (lambda part: part.toarray()) if issparse(X) else np.asarray
    return np.hstack([cdist(dense(X[:_CHECKED_ROWS]), dense(part), name) for part in parts])


def _checked(answer: Any, expected: Any, tolerance: float) -> float:
    """The largest error, if it is small enough."""
    error = float(np.abs(answer - expected).max())
    if not error <= tolerance:
        raise WrongAnswer(f"it is off by {error:.2g}")
    return error


def silhouette_error(job: Job, answer: Any) -> float:
    _, codes, sizes = np.unique(on_host(job.second), return_inverse=True, return_counts=True)
    expected = []
    for own, line in zip(codes, _first_distances(job), strict=False):
        sums = np.bincount(codes, line)
        a, b = sums[own] / max(sizes[own] - 1, 1), np.delete(sums / sizes, own).min()
        expected.append((b - a) / max(a, b) if sizes[own] > 1 else 0)
    return _checked(on_host(answer[:_CHECKED_ROWS]), expected, 1e-5)


def _matrix_error(job: Job, answer: np.ndarray) -> float:
    expected = _first_distances(job)
    return _checked(answer[:_CHECKED_ROWS], expected, 1e-5 * expected.max())


def _trust_error(job: Job, answer: float) -> float:
    return _checked(answer, manifold.trustworthiness(job.X.astype(np.float64), job.second), 1e-5)


def _contestants(peer: str, function: str) -> list[Contestant]:
    return [
        Contestant(OURS, "gpu_unsup", partial(call, "gpu_unsup", function, device="cpu")),
        Contestant("sklearn", "sklearn", partial(call, peer, function)),
    ]


def silhouette(
    name: str,
    dataset: Dataset,
    n: int,
    k: int,
    metric: str = "euclidean",
    target: Target | None = None,
) -> Case:
    """Each row is labelled with the closest of the first k."""

    def load(settings: Settings) -> Job:
        X = dataset(settings)[:n]
        return Job(X, pairwise_distances_argmin(X, X[: min(k, X.shape[0] // 2)]), metric)

    contestants = _contestants("sklearn.metrics", "silhouette_samples")
    return Case(name, load, contestants, silhouette_error, target=target)


def pairwise(name: str, dataset: Dataset, n: int, metric: str) -> Case:
    contestants = _contestants("sklearn.metrics", "pairwise_distances")
    return Case(
        name, lambda settings: Job(dataset(settings)[:n], None, metric), contestants, _matrix_error
    )


def _embedded_fashion(settings: Settings) -> Job:
    X = datasets.fashion50(settings)[:6_000]
    return Job(X, X[:, :2].copy())


CASES = [
    silhouette("silhouette_fashion50", datasets.fashion50, 40_000, 10, target=faster(10)),
    silhouette("silhouette_digits", datasets.digits, 1_797, 10, target=faster(1)),
    silhouette("silhouette_many_clusters", datasets.flights, 15_000, 2_000),
    silhouette("silhouette_tfidf_cosine", datasets.tfidf, 8_000, 40, "cosine"),
    pairwise("pairwise_pixels", datasets.pixels, 8_000, "euclidean"),
    pairwise("pairwise_fashion", datasets.fashion, 5_000, "euclidean"),
    pairwise("pairwise_fashion50_manhattan", datasets.fashion50, 6_000, "manhattan"),
    pairwise("pairwise_tfidf_cosine", datasets.tfidf, 6_000, "cosine"),
    Case(
        "trustworthiness_fashion50",
        _embedded_fashion,
        _contestants("sklearn.manifold", "trustworthiness"),
        _trust_error,
    ),
]
