"""PCA of float32 rows that already lie on the GPU."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bench.case import OURS, Case, Settings
from bench.cases.pca import JUDGES, Job, Projection, project
from bench.on_gpu import flashlib, noise, on_device, sklearn_on_cupy, sklearn_on_host
from bench.targets import within


def _load(settings: Settings) -> Job:
    X, xp = noise(2_000_000, 1_024, settings)
    return Job(X, min(256, len(X) // 2), xp)


def _ours(job: Job) -> Callable[[], Projection]:
    return project("gpu_unsup", job, device="cpu" if job.xp is np else "cuda")


def _plain(job: Job) -> Callable[[], Projection]:
    def fit_transform() -> Projection:
        gaps = job.X - job.X.mean(axis=0)
        components = job.xp.linalg.eigh(gaps.T @ gaps)[1][:, ::-1][:, : job.k].T
        return Projection(components, gaps @ components.T)

    return fit_transform


def _flashlib(library: Any, X: Any, job: Job) -> Projection:
    model = library.PCA(n_components=job.k)
    scores = model.fit_transform(X)
    return Projection(*map(job.xp.from_dlpack, (model.components_, scores)))


_sklearn = partial(project, "sklearn.decomposition", svd_solver="covariance_eigh")
_CONTESTANTS = [
    on_device(OURS, "gpu_unsup", _ours),
    on_device("plain_cupy", "cupy", _plain),
    flashlib(_flashlib),
    sklearn_on_cupy(_sklearn),
    sklearn_on_host(_sklearn),
]

CASES = [Case("gpu_pca", _load, _CONTESTANTS, *JUDGES, target=within(0.080), needs_gpu=True)]
