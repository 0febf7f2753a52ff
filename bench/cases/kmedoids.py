"""KMedoids on the CPU, against the FasterPAM of `kmedoids` with the time of its distances."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
from sklearn.metrics import pairwise_distances

from bench import datasets
from bench.case import OURS, Case, Contestant, Missing, Settings, WrongAnswer
from bench.datasets import Dataset
from bench.targets import Target, faster

_THRICE = faster(3)


class Job(NamedTuple):
    X: np.ndarray
    k: int
    metric: str


def ours(job: Job) -> Callable[[], np.ndarray]:
    from gpu_unsup import KMedoids

    model = KMedoids(job.k, job.metric, random_state=0, device="cpu")
    return lambda: model.fit(job.X).medoid_indices_


def peer(job: Job) -> Callable[[], np.ndarray]:
    from kmedoids import fasterpam

    return lambda: (
        fasterpam(pairwise_distances(job.X, metric=job.metric), job.k, random_state=0).medoids
    )


def loss(job: Job, medoids: np.ndarray) -> float:
    if len(set(medoids)) != job.k:
        raise WrongAnswer(f"it has {len(set(medoids))} different medoids, not {job.k}")
    X = job.X.astype(np.float64)
    return pairwise_distances(X, X[medoids], metric=job.metric).min(axis=1).sum()


def peers_loss(job: Job) -> float:
    if find_spec("kmedoids") is None:
        raise Missing("kmedoids, whose loss is the reference, is not installed")
    return loss(job, peer(job)())


def medoids(
    name: str,
    dataset: Dataset,
    n_rows: int,
    k: int,
    metric: str = "euclidean",
    target: Target = _THRICE,
) -> Case:
    def load(settings: Settings) -> Job:
        return Job(dataset(settings)[:n_rows], k, metric)

    contestants = [Contestant(OURS, "gpu_unsup", ours), Contestant("kmedoids", "kmedoids", peer)]
    return Case(name, load, contestants, loss, peers_loss, 0.01, target)


CASES = [
    medoids("kmedoids_fashion50", datasets.fashion50, 15_000, 20),
    medoids("kmedoids_cities", datasets.cities, 10_000, 20),
    medoids("kmedoids_flights", datasets.flights, 8000, 100, "manhattan"),
    medoids("kmedoids_fashion", datasets.fashion, 5000, 10, "cosine", faster(2)),
    medoids("kmedoids_digits", datasets.digits, 1797, 10, target=faster(2)),
    medoids("kmedoids_iris", datasets.iris, 150, 3, target=faster(1)),
]
