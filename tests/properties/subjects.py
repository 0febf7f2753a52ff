"""Every estimator and function, with its main routes and what it is excused from."""

from functools import partial
from typing import NamedTuple

import pytest

import gpu_unsup as gu
from tests.properties import answers
from tests.samples import COVARIANCE_TYPES

TAKE_NO_ROWS = {
    *("DeviceError", "DeviceMemoryError", "config_context", "get_config", "set_config"),
    *("load", "save", "patch_report", "patch_sklearn", "unpatch_sklearn"),
}


class _Intercepted:
    """An estimator whose methods are called as `call(model, name, *args, **kwargs)`."""

    def __init__(self, Estimator, call, /, *args, **kwargs):
        self._model, self._call = Estimator(*args, **kwargs), call

    def __getattr__(self, name):
        value = getattr(self._model, name)
        return partial(self._method, name) if callable(value) else value

    def _method(self, name, *args, **kwargs):
        result = self._call(self._model, name, *args, **kwargs)
        return self if result is self._model else result


class Subject(NamedTuple):
    name: str
    ask: object
    options: dict

    def __str__(self):
        settings = (v if isinstance(v, str) else f"{k}={v}" for k, v in self.options.items())
        return "-".join([self.name, *settings])

    def __call__(self, problem, intercept=None):
        public = getattr(gu, self.name)
        public = partial(_Intercepted, public, intercept) if intercept else public
        return self.ask(public, problem, **self.options)

    def is_among(self, words):
        return bool(set(str(self).split("-")) & set(words.split()))


def _each(key, *values):
    return [{key: value} for value in values]


_METRICS = _each("metric", "euclidean", "manhattan", "cosine")
_TABLE = {
    "AgglomerativeClustering": (
        answers.agglomerative,
        *_each("linkage", "ward", "single", "average", "complete"),
        {"linkage": "average", "metric": "cosine"},
    ),
    "DBSCAN": (answers.dbscan_estimator, *_METRICS),
    "GaussianMixture": (answers.mixture, *_each("covariance_type", *COVARIANCE_TYPES)),
    "HDBSCAN": (answers.hdbscan, *_METRICS),
    "KMeans": (answers.k_means_estimator, {}, {"given_start": True}, {"metric": "cosine"}),
    "KMedoids": (answers.k_medoids, *_METRICS),
    "KNeighborsTransformer": (answers.neighbors_transformer, {}, {"approximate": True}),
    "KernelPCA": (answers.kernel_pca, *_each("kernel", "linear", "rbf", "poly")),
    "MiniBatchKMeans": (answers.k_means_estimator, {"by": "fit"}, {"by": "partial_fit"}),
    "NearestNeighbors": (answers.nearest_neighbors, *_METRICS),
    "PCA": (
        answers.pca,
        {"whiten": True},
        {"streamed": True},
        *_each("svd_solver", "auto", "full", "randomized"),
    ),
    "StandardScaler": (answers.scaler, *_each("with_mean", True, False)),
    "TSNE": (answers.embedding, {"perplexity": 10, "max_iter": 300}),
    "UMAP": (answers.embedding, {"n_epochs": 100}),
    "adjusted_mutual_info_score": (answers.agreement,),
    "adjusted_rand_score": (answers.agreement,),
    "calinski_harabasz_score": (answers.separation,),
    "choose_k": (answers.choose_k, {"criterion": "silhouette"}),
    "davies_bouldin_score": (answers.separation,),
    "dbscan": (answers.dbscan,),
    "describe_clusters": (answers.describe_clusters,),
    "k_distances": (answers.k_distances,),
    "k_means": (answers.k_means,),
    "kmeans_plusplus": (answers.kmeans_plusplus,),
    "kneighbors_graph": (answers.kneighbors_graph,),
    "linkage": (answers.linkage, *_each("method", "ward", "single")),
    "mutual_info_score": (answers.agreement,),
    "normalized_mutual_info_score": (answers.agreement,),
    "pairwise_distances": (answers.pairwise_distances, *_METRICS),
    "pairwise_distances_argmin": (answers.argmin,),
    "pairwise_distances_argmin_min": (answers.argmin_min, *_METRICS),
    "radius_neighbors_graph": (answers.radius_neighbors_graph,),
    "silhouette_samples": (answers.separation, *_METRICS),
    "silhouette_score": (answers.separation,),
    "trustworthiness": (answers.trustworthiness,),
}
SUBJECTS = [
    Subject(name, ask, options)
    for name, (ask, *routes) in _TABLE.items()
    for options in routes or [{}]
]
ESTIMATORS = [subject for subject in SUBJECTS if subject.name[0].isupper()]


def over(subjects):
    return pytest.mark.parametrize("subject", subjects, ids=str)


class Excuse(NamedTuple):
    changes: str
    words: str  # A subject with any of these in its id is excused,
    reason: str
    answers: tuple | None = None  # from these answers or from all.


EXCUSES = [
    Excuse("shift widen", "cosine poly", "Angles and dot products are taken from the origin."),
    Excuse("shift", "with_mean=False", "It keeps the origin.", ("transform",)),
    Excuse("widen", "spherical", "Its one variance is the mean over all columns."),
    Excuse("widen", "GaussianMixture PCA", "Every direction counts.", ("log density", "noise")),
    Excuse("precompute", "KMedoids", "There are no rows to give.", ("centres",)),
    Excuse("precompute", "HDBSCAN", "Equally dense rows are taken in order.", ("membership",)),
    Excuse("csr", "with_mean=True", "Refused: centring would fill in the zeros."),
    Excuse("csr", "describe_clusters", "Refused: it describes the columns of a table."),
    Excuse(
        "duplicate",
        "KNeighborsTransformer NearestNeighbors kneighbors_graph",
        "A list of k neighbours may have room for only one of two equal rows.",
        ("graph", "links to new rows"),
    ),
    Excuse(
        "permute repeat",
        "fit",
        "MiniBatchKMeans draws its batches by row number.",
        ("centres", "transform", "inertia", "score"),
    ),
    Excuse(
        "permute repeat", "kmeans_plusplus", "Seeds are drawn by row number.", ("centres", "rows")
    ),
]


def excuses(subject, change):
    return [e for e in EXCUSES if change in e.changes.split() and subject.is_among(e.words)]


def subjects_for(change):
    return [s for s in SUBJECTS if all(excuse.answers for excuse in excuses(s, change))]


def owed(subject, change, found):
    """The answers that must follow the change."""
    excused = {name for excuse in excuses(subject, change) for name in excuse.answers}
    return {name: answer for name, answer in found.items() if name not in excused}


def expected(subject, change, before, **how):
    return {name: a.after(**how) for name, a in owed(subject, change, subject(before)).items()}
