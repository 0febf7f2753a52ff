"""The exact nearest neighbours of every float32 row, where they already lie on the GPU."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from bench import datasets
from bench.case import OURS, Case, Contestant, Settings
from bench.cases import neighbors
from bench.datasets import Dataset
from bench.on_gpu import flashlib, on_device, on_host
from bench.targets import faster

_BLOCK_PAIRS = 2**28


class Job(NamedTuple):
    X: Any
    k: int
    metric: str
    xp: Any


def mean_distance(job: Job, answer: tuple[Any, Any]) -> float:
    on_cpu = neighbors.Job(on_host(job.X), job.k, job.metric)
    return neighbors.mean_distance(on_cpu, (on_host(answer[0]), on_host(answer[1])))


def _ours(job: Job) -> Callable[[], Any]:
    options = {"metric": job.metric, "device": "cpu" if job.xp is np else "cuda"}
    model = import_module("gpu_unsup").NearestNeighbors(n_neighbors=job.k, **options)
    return lambda: model.fit(job.X).kneighbors(job.X)


def _by_products(job: Job, X: Any, xp: Any, least: Callable[[Any], Any]) -> tuple[Any, Any]:
    """Blocks of the expanded square. `least` gives the k lowest of each line, and their places."""
    is_cosine = job.metric == "cosine"
    X = X / xp.sqrt((X * X).sum(1))[:, None] if is_cosine else X - X.mean(0)
    halves, step = (X * X).sum(1) / 2, max(1, _BLOCK_PAIRS // len(X))
    found = [least(halves - X[start : start + step] @ X.T) for start in range(0, len(X), step)]
    values, indices = (xp.concatenate(parts) for parts in zip(*found, strict=True))
    values = abs(values + halves[:, None])
    return values if is_cosine else xp.sqrt(2 * values), indices


def _plain(job: Job) -> Callable[[], Any]:
    def least(table: Any) -> tuple[Any, Any]:
        places = table.argsort(axis=1)[:, : job.k].copy()  # CuPy's argpartition sorts it all too.
        return job.xp.take_along_axis(table, places, 1), places

    return partial(_by_products, job, job.X, job.xp, least)


def _torch(job: Job) -> Callable[[], Any]:
    torch = import_module("torch")
    X, least = torch.from_dlpack(job.X), partial(torch.topk, k=job.k, largest=False)
    return lambda: tuple(map(job.xp.from_dlpack, _by_products(job, X, torch, least)))


def _kd_tree(job: Job) -> Callable[[], Any]:
    tree = import_module("scipy.spatial" if job.xp is np else "cupyx.scipy.spatial").KDTree
    return lambda: tree(job.X).query(job.X, job.k)


def _flashlib(library: Any, X: Any, job: Job) -> tuple[Any, Any]:
    is_cosine = job.metric == "cosine"
    X = X / X.norm(dim=1, keepdim=True) if is_cosine else X
    squares, indices = library.flash_knn(X, X, job.k)
    squares, order = squares.sort()  # It orders them by a rougher distance than it reports.
    return squares / 2 if is_cosine else squares.sqrt(), indices.gather(1, order)


_OURS, _FLASHLIB = on_device(OURS, "gpu_unsup", _ours), flashlib(_flashlib)
_WIDE = [
    on_device("plain_cupy", "cupy", _plain),
    on_device("plain_torch", "torch", _torch),
    _FLASHLIB,
]
_NARROW = [on_device("cupy_kdtree", "cupy", _kd_tree), _FLASHLIB]


def knn(name: str, dataset: Dataset, peers: list[Contestant], metric: str = "euclidean") -> Case:
    def load(settings: Settings) -> Job:
        xp = np if settings.rehearse else import_module("cupy")
        return Job(xp.asarray(dataset(settings), np.float32), 15, metric, xp)

    return Case(name, load, [_OURS, *peers], mean_distance, target=faster(2), needs_gpu=True)


CASES = [
    knn("gpu_knn_narrow", datasets.noise(1_000_000, 3), _NARROW),
    knn("gpu_knn_fashion", datasets.fashion, _WIDE),
    knn("gpu_knn_cosine", datasets.curved(100_000, 768), _WIDE, "cosine"),
]
