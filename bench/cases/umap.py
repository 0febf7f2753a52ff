"""UMAP's fit_transform with its defaults: on the CPU, and of rows that already lie on a GPU."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from bench import datasets
from bench.case import OURS, Case, Contestant, Settings
from bench.datasets import Dataset
from bench.embedding_checks import Job, lost_share
from bench.on_gpu import on_device
from bench.targets import Target, faster, within


def _embed(module: str, job: Job, **options: Any) -> Callable[[], Any]:
    estimator = import_module(module).UMAP
    return lambda: estimator(**options).fit_transform(job.X)


def _ours(job: Job) -> Callable[[], Any]:
    return _embed("gpu_unsup", job, random_state=0, device="cpu" if job.xp is np else "cuda")


# A seed would slow umap-learn down.
_QUICKEST: dict[str, Any] = {"compatibility_layout": False, "nearest_neighbor_backend": "rinnd"}
_ON_CPU = [
    Contestant(OURS, "gpu_unsup", _ours),
    Contestant("umap-learn", "rinnd", partial(_embed, "umap", **_QUICKEST)),
]
_ON_GPU = [
    on_device(OURS, "gpu_unsup", _ours),
    on_device("cuml", "cuml", partial(_embed, "cuml")),
]


def umap(name: str, dataset: Dataset, least_kept: float, target: Target, gpu: bool = False) -> Case:
    def load(settings: Settings) -> Job:
        xp = import_module("cupy") if gpu and not settings.rehearse else np
        return Job(xp.asarray(dataset(settings)), least_kept, xp)

    contestants = _ON_GPU if gpu else _ON_CPU
    return Case(name, load, contestants, lost_share, target=target, needs_gpu=gpu)


CASES = [
    umap("umap_fashion", datasets.fashion, 0.135, faster(2)),
    umap("umap_digits", datasets.digits, 0.45, faster(2)),
    umap("gpu_umap_fashion", datasets.fashion, 0.12, within(0.5), gpu=True),
    # Within a blob the rows are noise: points in any order there would keep about this floor.
    umap(
        "gpu_umap_million", datasets.blobs(10**6, 128, 100, np.float32), 0.0015, within(4), gpu=True
    ),
]
