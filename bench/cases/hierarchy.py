"""Trees of merges on the CPU, and Ward's on float32 rows that already lie on the GPU."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from scipy.cluster.hierarchy import is_valid_linkage
from scipy.spatial.distance import cdist

from bench import datasets
from bench.case import OURS, Case, Contestant, Settings, WrongAnswer
from bench.datasets import Dataset
from bench.on_gpu import noise, on_device, on_host
from bench.targets import Target, faster, within

_CHECKED_MERGES = 200
_LARGEST_CHECKED = 300


class Job(NamedTuple):
    X: Any
    method: str
    xp: Any = np


def total_height(job: Job, answer: Any) -> float:
    """The sum of the heights. Of a whole tree, a sample of them is measured again."""
    tree = on_host(answer)
    if tree.ndim == 1:
        return float(tree.sum())
    X, n = on_host(job.X), len(tree) + 1
    if not is_valid_linkage(tree):
        raise WrongAnswer("its matrix is not a tree")

    def leaves(node: float) -> list[int]:
        at = int(node)
        return [at] if at < n else leaves(tree[at - n, 0]) + leaves(tree[at - n, 1])

    small = tree[tree[:, 3] <= _LARGEST_CHECKED]
    for first, second, height, _ in small[:: max(1, len(small) // _CHECKED_MERGES)]:
        one, other = (X[leaves(node)].astype(np.float64) for node in (first, second))
        if not np.isclose(height, _height(one, other, job.method), rtol=1e-6):
            raise WrongAnswer(f"nodes {first:.0f} and {second:.0f} are not at {height:.6g}")
    return float(tree[:, 2].sum())


def _height(one: np.ndarray, other: np.ndarray, method: str) -> float:
    if method != "ward":
        pairs = cdist(one, other)
        return {"single": pairs.min(), "average": pairs.mean(), "complete": pairs.max()}[method]
    gap = np.linalg.norm(one.mean(axis=0) - other.mean(axis=0))
    return gap * np.sqrt(2 / (1 / len(one) + 1 / len(other)))


def _ours(job: Job) -> Callable[[], Any]:
    device = "cpu" if job.xp is np else "cuda"
    return partial(import_module("gpu_unsup").linkage, job.X, job.method, device=device)


def _estimator(module: str, job: Job, **options: Any) -> Callable[[], Any]:
    model = import_module(module).AgglomerativeClustering(
        linkage=job.method, compute_distances=True, **options
    )
    return lambda: model.fit(job.X).distances_


def _fastcluster(job: Job) -> Callable[[], Any]:
    """In few columns its routine without a matrix is the quicker."""
    peer, is_narrow = import_module("fastcluster"), job.method == "ward" and job.X.shape[1] < 10
    return partial(peer.linkage_vector if is_narrow else peer.linkage, job.X, job.method)


def _quitefastmst(job: Job) -> Callable[[], Any]:
    spanning_tree = import_module("quitefastmst").mst_euclid
    return lambda: spanning_tree(job.X)[0]


_OURS = on_device(OURS, "gpu_unsup", _ours)
_FASTCLUSTER = Contestant("fastcluster", "fastcluster", _fastcluster)
_MST = Contestant("quitefastmst", "quitefastmst", _quitefastmst)
_ESTIMATORS = [
    Contestant(OURS, "gpu_unsup", partial(_estimator, "gpu_unsup", device="cpu")),
    Contestant("sklearn", "sklearn", partial(_estimator, "sklearn.cluster")),
]


def on_cpu(
    name: str,
    dataset: Dataset,
    n_rows: int | None,
    contestants: list[Contestant],
    target: Target | None = None,
) -> Case:
    def load(settings: Settings) -> Job:
        return Job(dataset(settings)[:n_rows], name.partition("_")[0])

    return Case(name, load, contestants, total_height, target=target)


def _squares(_: Settings) -> np.ndarray:
    """Each row's nearest is the one before it, so chains do all the work."""
    return np.arange(20_000.0)[:, None] ** 2


def _load_on_gpu(settings: Settings) -> Job:
    X, xp = noise(1_000_000, 16, settings)
    return Job(X, "ward", xp)


CASES = [
    on_cpu("ward_cities", datasets.cities, 50_000, [_OURS, _FASTCLUSTER], faster(20)),
    on_cpu("ward_fashion50", datasets.fashion50, 20_000, [_OURS, _FASTCLUSTER], faster(8)),
    on_cpu("average_fashion50", datasets.fashion50, 20_000, [_OURS, _FASTCLUSTER], faster(3)),
    on_cpu("single_cities", datasets.cities, None, [_OURS, _MST], faster(1)),
    on_cpu("complete_flights", datasets.flights, 10_000, [_OURS, _FASTCLUSTER]),
    on_cpu("ward_squares", _squares, None, [_OURS, _FASTCLUSTER], faster(1)),
    # The target for small fits is scikit-learn's time.
    on_cpu("ward_iris", datasets.iris, None, _ESTIMATORS, faster(1)),
    on_cpu("single_iris", datasets.iris, None, _ESTIMATORS, faster(1)),
    on_cpu("average_digits", datasets.digits, None, _ESTIMATORS, faster(1)),
    Case("gpu_ward", _load_on_gpu, [_OURS], total_height, target=within(10), needs_gpu=True),
]
