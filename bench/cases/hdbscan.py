"""HDBSCAN on the CPU, and on float32 rows that already lie on the GPU."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import adjusted_rand_score

from bench import datasets
from bench.case import OURS, Case, Contestant, Settings, WrongAnswer, best_n_jobs
from bench.datasets import Dataset, capped
from bench.on_gpu import flashlib, on_device, on_host
from bench.targets import Target, faster

_LEAST_AGREEMENT = 0.9  # Libraries break ties differently, and some round to float32.


class Job(NamedTuple):
    X: Any
    min_cluster_size: int
    min_samples: int
    reference: Callable[["Job"], Callable[[], Any]]
    xp: Any = np


def topics(settings: Settings) -> np.ndarray:
    """Like UMAP's map of texts: 100,000 x 5 float32 in 300 tight, uneven clumps, with repeats."""
    n, rng = capped(100_000, settings), np.random.default_rng(0)
    odds = rng.pareto(1.2, 300) + 0.1
    topic = rng.choice(300, n, p=odds / odds.sum())
    spread = rng.uniform(0.01, 0.2, 300)[topic, None] * rng.normal(size=(n, 5))
    X = (rng.uniform(0, 12, (300, 5))[topic] + spread).astype(np.float32)
    X[: n // 30] = X[rng.integers(n, size=n // 30)]
    return X


def disagreement(job: Job, answer: Any) -> float:
    agreement = adjusted_rand_score(job.reference(job)(), on_host(answer))
    if agreement < _LEAST_AGREEMENT:
        raise WrongAnswer(f"its adjusted Rand index with the reference is only {agreement:.3f}")
    return 1 - agreement


def _fit(module: str, job: Job, **options: Any) -> Callable[[], Any]:
    sizes = {"min_cluster_size": job.min_cluster_size, "min_samples": job.min_samples}
    model = import_module(module).HDBSCAN(**sizes | options)
    return lambda: model.fit(job.X).labels_


def _ours(job: Job) -> Callable[[], Any]:
    return _fit("gpu_unsup", job, device="cpu" if job.xp is np else "cuda")


def _ours_on_host(job: Job) -> Callable[[], Any]:
    return _ours(job._replace(X=on_host(job.X), xp=np))


def _sklearn(job: Job) -> Callable[[], Any]:
    return _fit("sklearn.cluster", job, copy=True, n_jobs=best_n_jobs(job.X))


# These two do not count a row among its own neighbours.
def _fast(job: Job) -> Callable[[], Any]:
    return _fit("fast_hdbscan", job, min_samples=job.min_samples - 1)


def _cuml(job: Job) -> Callable[[], Any]:
    return _fit("cuml.cluster", job, min_samples=job.min_samples - 1)


def _flashlib(library: Any, X: Any, job: Job) -> Any:
    return library.flash_hdbscan(X, job.min_cluster_size, job.min_samples)


_OURS = on_device(OURS, "gpu_unsup", _ours)
_SKLEARN = Contestant("sklearn", "sklearn", _sklearn)
_FAST = Contestant("fast_hdbscan", "fast_hdbscan", _fast)


def on_cpu(
    name: str,
    dataset: Dataset,
    sizes: tuple[int, int],
    peer: Contestant,
    target: Target,
    *,
    n_rows: int | None = None,
) -> Case:
    def load(settings: Settings) -> Job:
        return Job(dataset(settings)[:n_rows], *sizes, peer.prepare)

    return Case(name, load, [_OURS, peer], disagreement, target=target)


def _topics_on_gpu(settings: Settings) -> Job:
    xp = np if settings.rehearse else import_module("cupy")
    return Job(xp.asarray(topics(settings)), 15, 15, _ours_on_host, xp)


CASES = [
    on_cpu("hdbscan_cities", datasets.cities, (50, 10), _FAST, faster(4)),
    on_cpu("hdbscan_topics", topics, (15, 15), _FAST, faster(2)),
    on_cpu("hdbscan_fashion50", datasets.fashion50, (15, 5), _SKLEARN, faster(2), n_rows=10_000),
    # The target for small fits is scikit-learn's time.
    on_cpu("hdbscan_iris", datasets.iris, (5, 5), _SKLEARN, faster(1)),
    on_cpu("hdbscan_digits", datasets.digits, (20, 20), _SKLEARN, faster(1)),
    Case(
        "gpu_hdbscan_topics",
        _topics_on_gpu,
        [_OURS, on_device("cuml", "cuml", _cuml), flashlib(_flashlib)],
        disagreement,
        needs_gpu=True,
    ),
]
