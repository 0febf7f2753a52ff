"""The k nearest neighbours of every row, with the building of any index."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from scipy.spatial import cKDTree
from sklearn.metrics import pairwise_distances

from bench import datasets
from bench.case import OURS, Case, Contestant, Settings, WrongAnswer, best_n_jobs
from bench.datasets import Dataset
from bench.targets import Target, faster

_ROWS_CHECKED = 200
_LEAST_RECALL = 0.94  # 0.95, less what a sample can miss by


class Job(NamedTuple):
    X: Any
    k: int
    metric: str


def mean_distance(job: Job, answer: tuple[np.ndarray, np.ndarray]) -> float:
    """Of sampled rows' neighbours, which must be as near as brute force in float64 finds."""
    sample = np.random.default_rng(0).permutation(job.X.shape[0])[:_ROWS_CHECKED]
    X = job.X.astype(np.float64)
    if not issparse(X) and job.metric == "euclidean":
        X -= X.mean(axis=0)
    every = pairwise_distances(X[sample], X, metric=job.metric)
    expected = np.sort(np.partition(every, job.k - 1)[:, : job.k])
    distances, indices = (part[sample] for part in answer)
    # As squares, since peers that expand them in float32 cannot tell a small distance from 0.
    slack = 1e-3 * expected[:, -1:] ** 2 + 1e-9
    for found in distances, np.take_along_axis(every, indices, axis=1):
        if found.shape != expected.shape or not (abs(found**2 - expected**2) <= slack).all():
            raise WrongAnswer("some neighbours are not the nearest, or their distances are off")
    if (np.diff(np.sort(indices)) == 0).any():
        raise WrongAnswer("some neighbours are listed twice")
    return float(distances.mean())


def _estimator(module: str, job: Job, **options: Any) -> Callable[[], Any]:
    estimator = import_module(module).NearestNeighbors
    model = estimator(n_neighbors=job.k, metric=job.metric, n_jobs=best_n_jobs(job.X), **options)
    return lambda: model.fit(job.X).kneighbors(job.X)


def _kd_tree(job: Job) -> Callable[[], Any]:
    p = 1 if job.metric == "manhattan" else 2
    return lambda: cKDTree(job.X).query(job.X, job.k, p=p, workers=-1)


def _faiss(job: Job) -> Callable[[], Any]:
    import faiss

    def search() -> Any:
        squares, indices = faiss.knn(job.X, job.X, job.k)
        return np.sqrt(squares), indices

    return search


def missed_share(job: Job, graph: Any) -> float:
    """Of sampled rows' true neighbours. Each row is the first of its own k + 1."""
    sample = np.random.default_rng(0).permutation(job.X.shape[0])[: 5 * _ROWS_CHECKED]
    X = job.X.astype(np.float64)
    every = pairwise_distances(X[sample], X, metric=job.metric)
    kth = np.partition(every, job.k)[:, job.k, None]
    found = np.take_along_axis(every, graph.reshape(len(X), -1)[sample], axis=1)
    recall = ((found <= kth).sum(axis=1).mean() - 1) / job.k
    if recall < _LEAST_RECALL:
        raise WrongAnswer(f"its recall is {recall:.3f}")
    return float(1 - recall)


def _approximate(job: Job) -> Callable[[], Any]:
    from gpu_unsup import KNeighborsTransformer

    options = {"metric": job.metric, "approximate": True, "random_state": 0, "device": "cpu"}
    return lambda: KNeighborsTransformer(n_neighbors=job.k, **options).fit_transform(job.X).indices


def _descent(job: Job) -> Callable[[], Any]:
    from pynndescent import NNDescent

    return lambda: NNDescent(job.X, job.metric, n_neighbors=job.k + 1, n_jobs=-1).neighbor_graph[0]


_EVERYWHERE = [
    Contestant(OURS, "gpu_unsup", partial(_estimator, "gpu_unsup", device="cpu")),
    Contestant("sklearn", "sklearn", partial(_estimator, "sklearn.neighbors")),
]
_INTEL = Contestant("intelex", "sklearnex", partial(_estimator, "sklearnex.neighbors"))
_NARROW = [Contestant("cKDTree", "scipy", _kd_tree), _INTEL]
_WIDE = [Contestant("faiss", "faiss", _faiss), _INTEL]


def knn(
    name: str,
    dataset: Dataset,
    k: int,
    peers: list[Contestant],
    target: Target | None = None,
    *,
    n_rows: int | None = None,
    metric: str = "euclidean",
) -> Case:
    def load(settings: Settings) -> Job:
        X = dataset(settings)[:n_rows]
        return Job(X, min(k, X.shape[0]), metric)

    return Case(name, load, _EVERYWHERE + peers, mean_distance, target=target)


CASES = [
    knn("knn_cities", datasets.cities, 15, _NARROW, faster(2)),
    knn("knn_fashion50", datasets.fashion50, 90, _WIDE, faster(4)),
    # The target for small fits is scikit-learn's time.
    knn("knn_iris", datasets.iris, 5, [], faster(1)),
    knn("knn_digits", datasets.digits, 5, [], faster(1)),
    knn("knn_pixels", datasets.pixels, 10, _NARROW),
    knn("knn_manhattan", datasets.flights, 30, _NARROW[:1], n_rows=50_000, metric="manhattan"),
    knn("knn_noise", datasets.noise(30_000, 64), 10, _WIDE),
    knn("knn_tfidf", datasets.tfidf, 10, [], n_rows=10_000, metric="cosine"),
    Case(
        "knn_approximate_fashion",
        lambda settings: Job(datasets.fashion(settings), 15, "euclidean"),
        [
            Contestant(OURS, "gpu_unsup", _approximate),
            Contestant("pynndescent", "pynndescent", _descent),
        ],
        missed_share,
    ),
]
