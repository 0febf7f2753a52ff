"""Gaussian mixtures on the CPU."""

import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from bench import datasets
from bench.case import OURS, Case, Contestant, Settings
from bench.cases import mixture_checks as checks
from bench.cases.mixture_checks import Fit, Job
from bench.datasets import Dataset
from bench.targets import Target, faster


def fit_from_start(module: str, name: str, job: Job, **options: Any) -> Callable[[], Fit]:
    estimator, parameters = getattr(import_module(module), name), job.parameters | options

    def fit() -> Fit:
        with warnings.catch_warnings(action="ignore"):  # A fixed count does not converge.
            model = estimator(**parameters).fit(job.X)
        return Fit(model.weights_, model.means_, model.covariances_)

    return fit


ours = partial(fit_from_start, "gpu_unsup", "GaussianMixture")
sklearn = partial(fit_from_start, "sklearn.mixture", "GaussianMixture")
_CONTESTANTS = [
    Contestant(OURS, "gpu_unsup", partial(ours, device="cpu")),
    Contestant("sklearn", "sklearn", sklearn),
    Contestant("gmmx", "gmmx", partial(fit_from_start, "gmmx", "GaussianMixtureSKLearn")),
]


def em(
    name: str,
    dataset: Dataset,
    k: int,
    covariance_type: str,
    n_iter: int,
    target: Target | None = None,
    gmmx: bool = True,
) -> Case:
    """A fixed number of iterations from a given start."""

    def load(settings: Settings) -> Job:
        X = dataset(settings)
        return Job(X, checks.even_start(X, min(k, len(X) // 50), covariance_type), n_iter)

    judges = checks.perplexity, checks.em_perplexity
    contestants = [each for each in _CONTESTANTS if gmmx or each.name != "gmmx"]
    return Case(name, load, contestants, *judges, target=target)


CASES = [
    em("gmm_flights", datasets.flights, 16, "full", 20, faster(6)),
    em("gmm_fashion50_full", datasets.fashion50, 20, "full", 20, faster(8)),
    em("gmm_fashion50_diag", datasets.fashion50, 128, "diag", 20, faster(8)),
    # The target for small fits is scikit-learn's time.
    em("gmm_iris", datasets.iris, 3, "full", 20, faster(1), gmmx=False),
    em("gmm_digits", datasets.digits, 10, "full", 20, faster(1), gmmx=False),
    em("gmm_wide", datasets.blobs(12_000, 400, 4, np.float32), 4, "full", 5),
    em("gmm_many_components", datasets.blobs(80_000, 3, 200, np.float64), 500, "diag", 5),
]
