"""DBSCAN on the CPU, and on float32 rows that already lie on the GPU."""

import math
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from sklearn.cluster import DBSCAN

from bench import datasets
from bench.case import OURS, Case, Contestant, Settings, WrongAnswer, best_n_jobs
from bench.datasets import Dataset, capped
from bench.on_gpu import flashlib, on_device, on_host
from bench.targets import Target, faster, within

_ISLANDS = 64
_MOST_PAIRS_LISTED = 1e8


class Job(NamedTuple):
    X: Any
    eps: float
    min_samples: int = 10
    n_islands: int = 1  # Row i lies on island i % n_islands, out of reach of the others.
    is_solid: bool = False  # Each island is one cluster, with too many pairs to list.
    xp: Any = np


def islands(n_rows: int, n_columns: int, n_neighbors: int, settings: Settings) -> Job:
    """Unit cubes, evenly filled, in a row; and the eps that gives about this many neighbours."""
    n = capped(n_rows, settings)
    X = np.random.default_rng(0).random((n, n_columns))
    X[:, 0] += 2 * (np.arange(n) % _ISLANDS)
    unit_ball = math.pi ** (n_columns / 2) / math.gamma(n_columns / 2 + 1)
    eps = min((n_neighbors * _ISLANDS / n / unit_ball) ** (1 / n_columns), 0.9)
    is_solid = n / _ISLANDS * min(n_neighbors, n / _ISLANDS) > _MOST_PAIRS_LISTED
    return Job(X, eps, n_islands=_ISLANDS, is_solid=is_solid)


def noise_share(job: Job, answer: Any) -> float:
    """On the first island, noise and the clusters of core rows must be scikit-learn's.

    A border row may go to any cluster, since peers differ there.
    """
    every, step = on_host(answer), job.n_islands
    labels = every[::step]
    if job.is_solid:
        expected, core = np.zeros_like(labels), slice(None)
    else:
        model = DBSCAN(job.eps, min_samples=job.min_samples).fit(on_host(job.X[::step]))
        expected, core = model.labels_, model.core_sample_indices_
    pairs = set(zip(labels[core].tolist(), expected[core].tolist(), strict=True))
    n_found, n_expected = (len(np.unique(each[each >= 0])) for each in (labels, expected))
    n_wrong = np.count_nonzero((labels < 0) != (expected < 0))
    if n_wrong or not len(pairs) == n_found == n_expected:
        raise WrongAnswer(
            f"its {n_found} clusters are not the reference's {n_expected}, or they disagree on "
            f"whether {n_wrong} rows are noise"
        )
    if np.isin(every, labels[labels >= 0]).sum() > (labels >= 0).sum():
        raise WrongAnswer("a cluster spans two islands")
    return float(np.mean(every < 0))


def _estimator(module: str, job: Job, **options: Any) -> Callable[[], Any]:
    model = import_module(module).DBSCAN(eps=job.eps, min_samples=job.min_samples, **options)
    return lambda: model.fit(job.X).labels_


def _ours(job: Job) -> Callable[[], Any]:
    return _estimator("gpu_unsup", job, device="cpu" if job.xp is np else "cuda")


def _sklearn(job: Job) -> Callable[[], Any]:
    return _estimator("sklearn.cluster", job._replace(X=on_host(job.X)), n_jobs=best_n_jobs(job.X))


def _grid(job: Job) -> Callable[[], Any]:
    cluster = import_module("dbscan").DBSCAN
    return lambda: cluster(job.X, eps=job.eps, min_samples=job.min_samples)[0]


_OURS = on_device(OURS, "gpu_unsup", _ours)
_SKLEARN = Contestant("sklearn", "sklearn", _sklearn)
_GRID = Contestant("dbscan", "dbscan", _grid)  # It takes up to 20 columns.
_INTEL = Contestant("intelex", "sklearnex", partial(_estimator, "sklearnex.cluster"))
_CUML = on_device("cuml", "cuml", partial(_estimator, "cuml.cluster"))
_FLASHLIB = flashlib(lambda library, X, job: library.flash_dbscan(X, job.eps, job.min_samples))


def on_cpu(
    name: str,
    dataset: Dataset,
    eps: float,
    peers: list[Contestant],
    target: Target | None = None,
    *,
    n_rows: int | None = None,
) -> Case:
    def load(settings: Settings) -> Job:
        return Job(dataset(settings)[:n_rows], eps)

    return Case(name, load, [_OURS, _SKLEARN, *peers], noise_share, target=target)


def ten_million(name: str, n_neighbors: int) -> Case:
    load = partial(islands, 10_000_000, 2, n_neighbors)
    return Case(name, load, [_OURS, _GRID], noise_share, target=within(8))


def on_gpu(name: str, shape: tuple[int, int], peers: list[Contestant], seconds: float) -> Case:
    def load(settings: Settings) -> Job:
        job, xp = islands(*shape, 10, settings), np if settings.rehearse else import_module("cupy")
        return job._replace(X=xp.asarray(job.X.astype(np.float32)), xp=xp)

    return Case(name, load, [_OURS, *peers], noise_share, target=within(seconds), needs_gpu=True)


CASES = [
    on_cpu("dbscan_cities", datasets.cities, 0.3, [_GRID], faster(2)),
    on_cpu("dbscan_flights", datasets.flights, 0.5, [_GRID], faster(4), n_rows=100_000),
    on_cpu("dbscan_fashion50", datasets.fashion50, 2.5, [_INTEL], faster(2), n_rows=40_000),
    ten_million("dbscan_10m_sparse", 10),
    ten_million("dbscan_10m_dense", 10_000),
    # The target for small fits is scikit-learn's time.
    on_cpu("dbscan_iris", datasets.iris, 0.55, [], faster(1)),
    on_cpu("dbscan_digits", datasets.digits, 22.5, [], faster(1)),
    on_cpu("dbscan_pixels", datasets.pixels, 0.01, [_GRID], n_rows=60_000),
    on_cpu("dbscan_blobs", datasets.blobs(30_000, 16, 20, np.float64), 14, [_INTEL]),
    on_gpu(
        "gpu_dbscan_1m_x2",
        (1_000_000, 2),
        [_CUML, _FLASHLIB, _SKLEARN],
        0.02,
    ),
    on_gpu("gpu_dbscan_37m_x3", (37_000_000, 3), [], 0.15),
]
