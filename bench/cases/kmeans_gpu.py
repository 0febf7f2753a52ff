"""Lloyd's algorithm on float32 rows that already lie on the GPU."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bench.case import OURS, Case, Settings
from bench.cases import kmeans_checks as checks
from bench.cases.kmeans import fit_from_start
from bench.cases.kmeans_checks import Fit, Job
from bench.on_gpu import flashlib, noise, on_device, on_host, sklearn_on_host
from bench.targets import within


def _noise(n_rows: int, n_columns: int, k: int, n_iter: int, settings: Settings) -> Job:
    X, xp = noise(n_rows, n_columns, settings)
    return Job(X, k, on_host(X[:k]), n_iter, xp=xp)


def _ours(job: Job) -> Callable[[], Fit]:
    from gpu_unsup import KMeans

    return fit_from_start(partial(KMeans, device="cpu" if job.xp is np else "cuda"), job)


def _plain(job: Job) -> Callable[[], Fit]:
    return partial(checks.plain_lloyd, job, np.float32)


def _cuml(job: Job) -> Callable[[], Fit]:
    from cuml.cluster import KMeans

    return fit_from_start(KMeans, job, tol=1e-30)  # It requires a tolerance above zero.


def _flash(job: Job) -> Callable[[], Fit]:
    import torch
    from flash_kmeans import batch_kmeans_Euclid
    from flash_kmeans.assign_euclid_triton import euclid_assign_triton

    rows = torch.from_dlpack(job.X)[None]
    start = torch.as_tensor(job.start, device=rows.device)[None]

    def fit() -> Fit:
        _, centers, _ = batch_kmeans_Euclid(rows, job.k, job.n_iter, 0.0, start)
        # The labels that it returns are those from before its last update.
        labels = euclid_assign_triton(rows, centers, torch.linalg.vector_norm(rows, dim=-1) ** 2)
        return Fit(centers[0], labels[0])

    return fit


def _flashlib(library: Any, X: Any, job: Job) -> Fit:
    fit = partial(library.flash_kmeans, X, job.k)
    centers = fit(max_iters=job.n_iter, init_centroids=X.new_tensor(job.start)[None])[1]
    return Fit(
        centers, fit(max_iters=1, init_centroids=centers[None].clone())[0]
    )  # As in `_flash`.


def _sklearn(job: Job) -> Callable[[], Fit]:
    from sklearn.cluster import KMeans

    return fit_from_start(KMeans, job)


_CONTESTANTS = [
    on_device(OURS, "gpu_unsup", _ours),
    on_device("plain_cupy", "cupy", _plain),
    on_device("cuml", "cuml", _cuml),
    on_device("flash_kmeans", "flash_kmeans", _flash),
    flashlib(_flashlib),
    sklearn_on_host(_sklearn),
]


def lloyd(name: str, n_rows: int, n_columns: int, k: int, n_iter: int, seconds: float) -> Case:
    return Case(
        name,
        partial(_noise, n_rows, n_columns, k, n_iter),
        _CONTESTANTS,
        checks.inertia,
        checks.lloyd_inertia,
        target=within(seconds),
        needs_gpu=True,
    )


CASES = [
    lloyd("gpu_lloyd_1m", 1_000_000, 64, k=64, n_iter=30, seconds=0.008),
    lloyd("gpu_lloyd_10m", 10_000_000, 128, k=1_024, n_iter=1, seconds=0.012),
    # A fit also checks and packs the rows, and labels them once more; here that is spread out.
    lloyd("gpu_lloyd_10m_long", 10_000_000, 128, k=1_024, n_iter=20, seconds=20 * 0.012),
]
