"""Silhouettes of float32 rows that already lie on the GPU."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bench.case import OURS, Case, Settings
from bench.cases.distances import Job, call, silhouette_error
from bench.on_gpu import noise, on_device
from bench.targets import within

_CLUSTERS = 10
_BLOCK_ROWS = 512


def _load(settings: Settings) -> Job:
    X, xp = noise(1_000_000, 32, settings)
    return Job(X, X[:, :_CLUSTERS].argmax(axis=1), xp=xp)


def _ours(job: Job) -> Callable[[], Any]:
    return call("gpu_unsup", "silhouette_samples", job, device="cpu" if job.xp is np else "cuda")


def _plain(job: Job) -> Any:
    """Blocks of the expanded square, summed by a product with the labels' indicators."""
    X, xp = job.X, job.xp
    members = job.second[:, None] == xp.arange(_CLUSTERS)
    sq_norms, sizes, indicators = (X * X).sum(axis=1), members.sum(axis=0), members.astype(X.dtype)
    sums = xp.empty(members.shape, X.dtype)
    for block in (slice(i, i + _BLOCK_ROWS) for i in range(0, len(X), _BLOCK_ROWS)):
        squares = sq_norms[block, None] + sq_norms - 2 * X[block] @ X.T
        sums[block] = xp.sqrt(xp.maximum(squares, 0)) @ indicators
    a = sums[members] / (sizes[job.second] - 1)
    b = xp.where(members, xp.inf, sums / sizes).min(axis=1)
    return (b - a) / xp.maximum(a, b)


_CONTESTANTS = [
    on_device(OURS, "gpu_unsup", _ours),
    on_device("plain_cupy", "cupy", lambda job: partial(_plain, job)),
]
CASES = [
    Case(
        "gpu_silhouette",
        _load,
        _CONTESTANTS,
        silhouette_error,
        target=within(3),
        needs_gpu=True,
    )
]
