"""Scores of clusterings, and a sweep over k, on the CPU."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from sklearn import cluster, metrics

from bench import datasets
from bench.case import OURS, Case, Contestant, Settings, WrongAnswer
from bench.datasets import Dataset
from bench.targets import Target, faster

Load = Callable[[Settings], tuple[np.ndarray, np.ndarray]]

_KS = range(2, 21)
_TWICE = faster(2)


def labellings(n_rows: int, k: int) -> Load:
    """Two, which give half of the rows the same label by design."""

    def load(settings: Settings) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng(0)
        first, other = rng.integers(k, size=(2, datasets.capped(n_rows, settings)))
        return first, np.where(rng.random(len(first)) < 0.5, first, other)

    return load


def sliced(dataset: Dataset, k: int) -> Load:
    """The rows, labelled by their rank in the first column."""

    def load(settings: Settings) -> tuple[np.ndarray, np.ndarray]:
        X = dataset(settings)
        return X, np.argsort(np.argsort(X[:, 0])) * min(k, len(X) // 2) // len(X)

    return load


def score(name: str, function: str, load: Load, target: Target = _TWICE) -> Case:
    def call(module: str, job: tuple, **options: Any) -> Callable[[], float]:
        return partial(getattr(import_module(module), function), *job, **options)

    def error(job: tuple, answer: float) -> float:
        first = job[0].astype(np.float64) if job[0].ndim == 2 else job[0]
        expected = getattr(metrics, function)(first, job[1])
        if not abs(answer / expected - 1) < 1e-4:
            raise WrongAnswer(f"its score is {answer:.6g}, and {expected:.6g} in float64")
        return abs(answer / expected - 1)

    contestants = [
        Contestant(OURS, "gpu_unsup", partial(call, "gpu_unsup", device="cpu")),
        Contestant("sklearn", "sklearn", partial(call, "sklearn.metrics")),
    ]
    return Case(name, load, contestants, error, target=target)


def our_sweep(X: np.ndarray) -> Callable[[], np.ndarray]:
    from gpu_unsup import KMeans, choose_k

    model = KMeans(random_state=0, device="cpu")
    return lambda: choose_k(model, X, _KS, "davies_bouldin", verbose=False).best_estimator.labels_


def sklearn_sweep(X: np.ndarray) -> Callable[[], np.ndarray]:
    return lambda: min(
        (cluster.KMeans(k, random_state=0).fit_predict(X) for k in _KS),
        key=partial(metrics.davies_bouldin_score, X),
    )


CASES = [
    score("ari_10m", "adjusted_rand_score", labellings(10**7, 10)),
    score("ari_many_clusters", "adjusted_rand_score", labellings(2 * 10**6, 10**6)),
    score("nmi_10m", "normalized_mutual_info_score", labellings(10**7, 10)),
    score("ami_200k", "adjusted_mutual_info_score", labellings(200_000, 100)),
    score("ami_150", "adjusted_mutual_info_score", labellings(150, 3), faster(1)),
    score("davies_bouldin_flights", "davies_bouldin_score", sliced(datasets.flights, 20)),
    score("davies_bouldin_iris", "davies_bouldin_score", sliced(datasets.iris, 3), faster(1)),
    score("calinski_fashion50", "calinski_harabasz_score", sliced(datasets.fashion50, 10)),
    Case(
        "choose_k_flights",
        datasets.flights,
        [Contestant(OURS, "gpu_unsup", our_sweep), Contestant("sklearn", "sklearn", sklearn_sweep)],
        metrics.davies_bouldin_score,
        lambda X: metrics.davies_bouldin_score(X, sklearn_sweep(X)()),
        target=_TWICE,
    ),
]
