"""Each library's way to make a cell's call."""

import warnings
from collections.abc import Callable
from copy import copy
from functools import partial
from importlib import import_module
from inspect import signature
from itertools import cycle
from typing import Any

import numpy as np
from joblib import cpu_count

from bench.case import OURS, SKLEARN, Contestant
from bench.grid.cell import Cell, Job

Call = Callable[[], Any]

_SKLEARN_PACKAGES = ("cluster", "decomposition", "manifold", "metrics", "mixture", "neighbors")
_SKLEARN_LACKS = (
    *("KMedoids", "UMAP", "linkage", "describe_clusters", "DBSCAN.predict", "HDBSCAN.predict"),
    *("HDBSCAN.membership_vectors", "TSNE.transform", "AgglomerativeClustering.cut"),
)
_INTELEX = {"KMeans": "cluster", "DBSCAN": "cluster", "PCA": "decomposition"}
_INTELEX["NearestNeighbors"] = "neighbors"
_FEW_COLUMNS = 10


def _prepare(target: Callable, job: Job, **options: Any) -> Call:
    """The call of a function or estimator with scikit-learn's interface."""
    warnings.simplefilter("ignore")  # Some fits are stopped short of converging.
    known = signature(target).parameters
    parameters = ({"random_state": 0} if "random_state" in known else {}) | job.parameters | options
    # Workers help scikit-learn on some jobs and hinder it on others. Only the best round counts,
    # so its rounds take turns with and without them.
    takes_turns = target.__module__.startswith("sklearn") and {"n_jobs", "kwds"} & known.keys()
    turns = [{"n_jobs": -1}, {"n_jobs": None}] if takes_turns else [{}]
    settings = cycle([parameters | turn for turn in turns])
    if not job.method:
        return lambda: target(*job.arguments, **job.weights, **next(settings))
    if job.fitted_on is None:
        return lambda: getattr(target(**next(settings)), job.method)(*job.arguments, **job.weights)

    model, arguments = target(**next(settings)).fit(job.fitted_on), job.arguments
    if job.method == "inverse_transform":
        arguments = (model.transform(*arguments),)
    elif job.method == "sample":
        arguments = (job.arguments[0].shape[0],)
    elif job.method == "cut":
        arguments = (50,)
    elif job.method == "dbscan_clustering":
        arguments = (0.2,)
    elif job.method.startswith("get_"):
        arguments = ()
    models = cycle([model, *(copy(model).set_params(**turn) for turn in turns[1:])])
    return lambda: getattr(next(models), job.method)(*arguments, **job.weights)


def _ours(job: Job) -> Call:
    target = getattr(import_module("gpu_unsup"), job.name)
    return _prepare(target, job, **({} if "describe" in job.name else {"device": job.device}))


def _sklearn(job: Job) -> Call:
    if job.name == "k_distances":
        search = job._replace(name="NearestNeighbors", method="fit", parameters={})
        fit, k = _sklearn(search), job.parameters["min_samples"]
        return lambda: fit().kneighbors(*job.arguments, k)[0][:, -1]
    name = "IncrementalPCA" if (job.name, job.method) == ("PCA", "partial_fit") else job.name
    packages = (import_module(f"sklearn.{each}") for each in (*_SKLEARN_PACKAGES, "preprocessing"))
    return _prepare(next(getattr(each, name) for each in packages if hasattr(each, name)), job)


def _same_interface(name: str, module: str, **options: Any) -> Contestant:
    def prepare(job: Job) -> Call:
        return _prepare(getattr(import_module(module), job.name), job, **options)

    return Contestant(name, module.partition(".")[0], prepare)


def _searched_rows(job: Job) -> tuple[np.ndarray, int]:
    return np.asarray(job.fitted_on), job.parameters["n_neighbors"]


def _kd_tree(job: Job) -> Call:
    rows, k = _searched_rows(job)
    tree = import_module("scipy.spatial").cKDTree(rows)
    return partial(tree.query, *job.arguments, k, workers=-1)


def _faiss(job: Job) -> Call:
    search = partial(import_module("faiss").knn, *job.arguments, *_searched_rows(job))
    return lambda: np.sqrt(search()[0])


def _fast_hdbscan(job: Job) -> Call:
    others = job.parameters["min_cluster_size"] - 1  # It does not count a row as its own neighbour.
    job = job._replace(arguments=(np.ascontiguousarray(*job.arguments),))  # It takes no other.
    return _prepare(import_module("fast_hdbscan").HDBSCAN, job, min_samples=others)


def _grid_dbscan(job: Job) -> Call:
    cluster = import_module("dbscan").DBSCAN
    return lambda: cluster(np.asarray(*job.arguments), **job.parameters)[0]


def _fastcluster(job: Job) -> Call:
    build, hierarchy = import_module("fastcluster"), import_module("scipy.cluster.hierarchy")
    method, k = job.parameters.get("linkage", "ward"), job.parameters["n_clusters"]
    return lambda: hierarchy.fcluster(build.linkage_vector(*job.arguments, method), k, "maxclust")


def _pandas_summary(job: Job) -> Call:
    frame, labels = job.arguments
    return lambda: frame.groupby(labels).median()


def contestants(cell: Cell) -> list[Contestant]:
    """The first one's answer is the yardstick."""
    name, _, method = cell.call.partition(".")
    is_plain = not {"metric", "weights"} & cell.options.keys() and "CSR" not in cell.data.form
    is_narrow = is_plain and cell.data.n_columns <= _FEW_COLUMNS
    peers = []
    if name not in _SKLEARN_LACKS and cell.call not in _SKLEARN_LACKS:
        peers.append(Contestant(SKLEARN, "sklearn", _sklearn))
        takes_too_long = name == "DBSCAN" and cell.data.n_rows > 100_000  # It tries all pairs.
        if name in _INTELEX and method != "partial_fit" and not takes_too_long:
            peers.append(_same_interface("intelex", f"sklearnex.{_INTELEX[name]}"))
    if method == "kneighbors" and is_narrow:
        peers.append(Contestant("cKDTree", "scipy", _kd_tree))
    elif method == "kneighbors" and is_plain and cell.data.form == "float32":
        peers.append(Contestant("faiss", "faiss", _faiss))
    elif cell.call == "DBSCAN.fit" and is_narrow and cell.data.n_columns > 1:
        peers.append(Contestant("dbscan", "dbscan", _grid_dbscan))
    elif cell.call == "HDBSCAN.fit" and is_narrow:
        peers.append(Contestant("fast_hdbscan", "fast_hdbscan", _fast_hdbscan))
    elif cell.call == "AgglomerativeClustering.fit" and is_narrow:
        peers.append(Contestant("fastcluster", "fastcluster", _fastcluster))
    elif cell.call == "TSNE.fit_transform" and is_plain:
        peers.append(_same_interface("tsne-h2pack", "tsne_h2pack", n_jobs=cpu_count()))
    elif name == "UMAP":  # Its quickest setting, which a seed would slow down.
        quickest = {"compatibility_layout": False, "nearest_neighbor_backend": "rinnd"}
        peers.append(_same_interface("umap-learn", "umap", random_state=None, **quickest))
    elif name == "KMedoids" and method in ("fit", "predict"):  # Its others fail, or are absent.
        metric = cell.options.get("metric", "euclidean")
        peers.append(_same_interface("kmedoids", "kmedoids", metric=metric))
    elif name == "linkage":
        peers.append(_same_interface("fastcluster", "fastcluster"))
    elif name == "describe_clusters":
        peers.append(Contestant("pandas", "pandas", _pandas_summary))
    return [*peers, Contestant(OURS, "gpu_unsup", _ours)]
