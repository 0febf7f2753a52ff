"""TSNE's fit_transform with its defaults: on the CPU, and of rows that already lie on a GPU."""

from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from joblib import cpu_count

from bench import datasets
from bench.case import OURS, Case, Contestant, Settings
from bench.datasets import Dataset
from bench.embedding_checks import Job, lost_share
from bench.on_gpu import on_device
from bench.targets import Target, faster, within


def _embed(module: str, job: Job, **options: Any) -> Callable[[], Any]:
    return partial(import_module(module).TSNE(random_state=0, **options).fit_transform, job.X)


def _ours(job: Job) -> Callable[[], Any]:
    return _embed("gpu_unsup", job, device="cpu" if job.xp is np else "cuda")


_LARGE = [
    Contestant(OURS, "gpu_unsup", _ours),
    Contestant("tsne-h2pack", "tsne_h2pack", partial(_embed, "tsne_h2pack", n_jobs=cpu_count())),
]
_SMALL = [*_LARGE, Contestant("sklearn", "sklearn", partial(_embed, "sklearn.manifold"))]
_ON_GPU = [on_device(OURS, "gpu_unsup", _ours), on_device("cuml", "cuml", partial(_embed, "cuml"))]


def tsne(
    name: str, data: Dataset, least_kept: float, contestants: Sequence[Contestant], target: Target
) -> Case:
    gpu = contestants is _ON_GPU

    def load(settings: Settings) -> Job:
        xp = import_module("cupy") if gpu and not settings.rehearse else np
        return Job(xp.asarray(data(settings)), least_kept, xp)

    return Case(name, load, contestants, lost_share, target=target, needs_gpu=gpu)


CASES = [
    tsne("tsne_fashion50", datasets.fashion50, 0.375, _LARGE, faster(2)),
    tsne("tsne_digits", datasets.digits, 0.57, _SMALL, faster(2)),
    tsne("gpu_tsne_fashion50", datasets.fashion50, 0.375, _ON_GPU, within(1)),
    # Within a blob the rows are noise. Points in any order there would keep 0.0015.
    tsne("gpu_tsne_million", datasets.blobs(10**6, 50, 100, np.float32), 0.01, _ON_GPU, within(10)),
]
