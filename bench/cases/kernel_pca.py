"""KernelPCA's fit_transform, on the CPU."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import eigsh
from sklearn.metrics import pairwise_kernels
from sklearn.preprocessing import KernelCenterer

from bench import datasets
from bench.case import OURS, Case, Contestant, Settings, WrongAnswer
from bench.datasets import Dataset
from bench.targets import Target, faster


class Job(NamedTuple):
    X: np.ndarray
    k: int
    kernel: str


def embed(module: str, job: Job, **options: str) -> Callable[[], np.ndarray]:
    estimator = import_module(module).KernelPCA
    return lambda: estimator(job.k, kernel=job.kernel, **options).fit_transform(job.X)


_CONTESTANTS = [
    Contestant(OURS, "gpu_unsup", partial(embed, "gpu_unsup", device="cpu")),
    Contestant("sklearn", "sklearn", partial(embed, "sklearn.decomposition")),
]


def _centred_kernel(job: Job) -> np.ndarray:
    matrix = pairwise_kernels(job.X.astype(np.float64), metric=job.kernel)
    return KernelCenterer().fit(matrix).transform(matrix, copy=False)


def inverse_variance(job: Job, coordinates: np.ndarray) -> float:
    """One over the coordinates' sum of squares, once they are checked to be eigenvectors."""
    Z = coordinates.astype(np.float64)
    products = Z.T @ Z
    expected = _centred_kernel(job) @ Z
    if not abs(Z @ products - expected).max() <= 1e-3 * abs(expected).max():
        raise WrongAnswer("the coordinates are not scaled eigenvectors of the centred kernel")
    return 1 / np.trace(products)


def least_inverse_variance(job: Job) -> float:
    return 1 / eigsh(_centred_kernel(job), job.k, which="LA", return_eigenvectors=False).sum()


def kernel_pca(
    name: str, dataset: Dataset, n_rows: int, k: int, kernel: str, target: Target
) -> Case:
    def load(settings: Settings) -> Job:
        return Job(dataset(settings)[:n_rows], k, kernel)

    judges = inverse_variance, least_inverse_variance
    return Case(name, load, _CONTESTANTS, *judges, target=target)


CASES = [
    kernel_pca("kpca_fashion50", datasets.fashion50, 8000, 5, "rbf", faster(2)),
    kernel_pca("kpca_flights", datasets.flights, 8000, 5, "rbf", faster(2)),
    kernel_pca("kpca_fashion", datasets.fashion, 6000, 5, "rbf", faster(2)),
    kernel_pca("kpca_fashion_cosine", datasets.fashion, 6000, 5, "cosine", faster(2)),
    # The target for small fits is scikit-learn's time.
    kernel_pca("kpca_iris", datasets.iris, 150, 2, "rbf", faster(1)),
    kernel_pca("kpca_digits", datasets.digits, 1797, 2, "poly", faster(1)),
]
