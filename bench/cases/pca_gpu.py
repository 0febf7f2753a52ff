"""PCA of float32 rows that already lie on the GPU."""

from collections.abc import Callable

import numpy as np

from bench.case import OURS, Case, Contestant, Settings
from bench.cases.on_gpu import noise, on_device, on_host
from bench.cases.pca import JUDGES, Job, Projection, project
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


def _sklearn(job: Job) -> Callable[[], Projection]:
    return project(
        "sklearn.decomposition", job._replace(X=on_host(job.X)), svd_solver="covariance_eigh"
    )


_CONTESTANTS = [
    on_device(OURS, "gpu_unsup", _ours),
    on_device("plain_cupy", "cupy", _plain),
    Contestant("sklearn", "sklearn", _sklearn),
]

CASES = [Case("gpu_pca", _load, _CONTESTANTS, *JUDGES, target=within(0.080), needs_gpu=True)]
