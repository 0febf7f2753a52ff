"""PCA and the scaler, on the CPU."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, eigsh

from bench import datasets
from bench.case import OURS, Case, Contestant, Settings, WrongAnswer
from bench.datasets import Dataset
from bench.on_gpu import on_host
from bench.targets import Target, faster


class Job(NamedTuple):
    X: Any
    k: int
    xp: Any = np


class Projection(NamedTuple):
    components: Any
    scores: Any


def project(module: str, job: Job, **options: Any) -> Callable[[], Projection]:
    estimator = import_module(module).PCA

    def fit_transform() -> Projection:
        model = estimator(job.k, random_state=0, **options)
        scores = model.fit_transform(job.X)
        return Projection(model.components_, scores)

    return fit_transform


def inverse_variance(job: Job, answer: Projection) -> float:
    """One over the variance along the components, once they and the scores are checked."""
    components = answer.components.astype(np.float64)
    if not np.allclose(on_host(components @ components.T), np.eye(job.k), atol=1e-4):
        raise WrongAnswer("the components are not orthonormal")
    expected = job.X @ job.xp.asarray(components).T
    expected -= expected.mean(axis=0)
    if not abs(job.xp.asarray(answer.scores) - expected).max() <= 0.05 * abs(expected).max():
        raise WrongAnswer("the scores are not the rows' coordinates along the components")
    return 1 / float(expected.var(axis=0).sum())


def least_inverse_variance(job: Job) -> float:
    X, (n, d) = job.X.astype(np.float64), job.X.shape
    mean = X.mean(axis=0)
    if sparse.issparse(X):
        covariance = LinearOperator((d, d), lambda v: X.T @ (X @ v - mean @ v) / n, dtype=X.dtype)
        return 1 / eigsh(covariance, job.k, return_eigenvectors=False).sum()
    X -= mean
    return n / np.linalg.eigvalsh(on_host(X.T @ X if n >= d else X @ X.T))[-job.k :].sum()


JUDGES = inverse_variance, least_inverse_variance


def pca(name: str, dataset: Dataset, k: int, target: Target | None = None) -> Case:
    def load(settings: Settings) -> Job:
        X = dataset(settings)
        return Job(X, min(k, min(X.shape) - 1))

    contestants = [
        Contestant(OURS, "gpu_unsup", partial(project, "gpu_unsup", device="cpu")),
        Contestant("sklearn", "sklearn", partial(project, "sklearn.decomposition")),
    ]
    return Case(name, load, contestants, *JUDGES, target=target)


def _standardise(module: str, X: np.ndarray, **options: Any) -> Callable[[], np.ndarray]:
    estimator = import_module(module).StandardScaler
    return lambda: estimator(**options).fit_transform(X)


def _scaling_error(X: np.ndarray, scaled: np.ndarray) -> float:
    mean, spread = X.mean(axis=0, dtype=np.float64), X.std(axis=0, dtype=np.float64)
    expected = (X - mean) / np.where(spread > 0, spread, 1.0)
    error = float((abs(scaled - expected) / (1 + abs(expected))).max())
    if not error < 1e-5:
        raise WrongAnswer(f"a standardised value is off by {error:.1g}")
    return error


def scaler(name: str, dataset: Dataset) -> Case:
    contestants = [
        Contestant(OURS, "gpu_unsup", partial(_standardise, "gpu_unsup", device="cpu")),
        Contestant("sklearn", "sklearn", partial(_standardise, "sklearn.preprocessing")),
    ]
    return Case(name, dataset, contestants, _scaling_error, target=faster(2))


def _pixels_as_rows(settings: Settings) -> np.ndarray:
    """Fashion-MNIST transposed: 784 x 70,000."""
    return np.ascontiguousarray(datasets.fashion(settings).T)


CASES = [
    pca("pca_fashion", datasets.fashion, 50, faster(1)),
    pca("pca_tall_narrow", datasets.flights, 3, faster(2)),
    pca("pca_wide", _pixels_as_rows, 50, faster(2)),
    pca("pca_tfidf", datasets.tfidf, 50, faster(2)),
    pca("pca_iris", datasets.iris, 2, faster(1)),
    pca("pca_digits", datasets.digits, 10, faster(1)),
    scaler("scaler_fashion", datasets.fashion),
    scaler("scaler_flights", datasets.flights),
]
