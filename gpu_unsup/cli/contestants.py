"""The libraries that `bench` times, as their worker processes run them."""

import os
import warnings
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpu_unsup.timing import Entry


class Contestant(NamedTuple):
    name: str
    module: str  # Without it, the contestant is missing.
    estimator: str
    parameters: dict[str, Any]


def entry(contestant: Contestant, rows: Path, method: str) -> Entry:
    """Its first call also imports the library, as the first call in a user's script would."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # What a library prints would spoil the JSON.
    warnings.simplefilter("ignore")
    call = _faiss if contestant.module == "faiss" else partial(_fit, contestant.estimator, method)
    return Entry(partial(call, np.load(rows), **_adapted(contestant)), np.asarray)


def _adapted(contestant: Contestant) -> dict[str, Any]:
    parameters = contestant.parameters
    if contestant.estimator in ("fast_hdbscan.HDBSCAN", "cuml.cluster.HDBSCAN"):
        # These two do not count a row among its own neighbours.
        with_itself = parameters.get("min_samples", parameters["min_cluster_size"])
        return parameters | {"min_samples": with_itself - 1}
    if contestant.estimator.endswith("DBSCAN") and contestant.module.startswith("sklearn"):
        return parameters | {"n_jobs": -1}  # By default its neighbour search takes one core.
    return parameters


def _fit(estimator: str, method: str, X: np.ndarray, /, **parameters: Any) -> Any:
    module, _, name = estimator.rpartition(".")
    return getattr(getattr(import_module(module), name)(**parameters), method)(X)


def _faiss(
    X: np.ndarray, n_clusters: int, random_state: int, n_init: int = 1, max_iter: int = 300
) -> np.ndarray:
    """As scikit-learn does: from k-means++, on every row, until nothing changes."""
    import faiss

    model = faiss.Kmeans(
        X.shape[1],
        n_clusters,
        niter=max_iter,
        nredo=n_init,
        seed=random_state % 2**31,
        init_method=faiss.ClusteringInitMethod_KMEANS_PLUS_PLUS,
        min_points_per_centroid=1,
        max_points_per_centroid=len(X),
    )
    rows = X.astype(np.float32, copy=False)  # It knows no other precision.
    model.train(rows)
    return model.assign(rows)[1]
