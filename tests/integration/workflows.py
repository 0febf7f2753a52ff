"""A call of every estimator and function, on arrays that `put` makes from NumPy's."""

import pickle
from typing import NamedTuple

import numpy as np
import scipy.sparse
from numpy.testing import assert_allclose

import gpu_unsup as gu
from tests.samples import blobs

_ALL, _GROUPS = blobs(260, 4)
_ALL = np.rint(8 * _ALL + 120).astype(np.float32)  # Exact in bfloat16 and in uint8.
X, NEW, GROUPS = _ALL[:240], _ALL[240:], _GROUPS[:240]
WEIGHTS = (1 + np.arange(240) % 3).astype(np.float32)

_SEEDED = {"random_state": 0}
_ESTIMATORS = {
    "AgglomerativeClustering": {"n_clusters": 4},
    "DBSCAN": {"eps": 15},
    "GaussianMixture": {"n_components": 4, **_SEEDED},
    "HDBSCAN": {"store_centers": "both"},
    "KMeans": {"n_clusters": 4, **_SEEDED},
    "KMedoids": {"n_clusters": 4, **_SEEDED},
    "KNeighborsTransformer": {},
    "KernelPCA": {"n_components": 2, "kernel": "rbf", "gamma": 1e-4, "fit_inverse_transform": True},
    "MiniBatchKMeans": {"n_clusters": 4, **_SEEDED},
    "NearestNeighbors": {"radius": 12.0},
    "PCA": {"n_components": 2},
    "StandardScaler": {},
    "TSNE": {"perplexity": 10, "max_iter": 250, **_SEEDED},
    "UMAP": {"n_epochs": 20, **_SEEDED},
}
_ON_NEW_ROWS = (
    *("predict", "predict_proba", "transform", "score", "score_samples", "membership_vectors"),
    *("kneighbors", "kneighbors_graph", "radius_neighbors", "radius_neighbors_graph"),
)
_OTHER_METHODS = {
    "cut": lambda model, new: model.cut(3),
    "dbscan_clustering": lambda model, new: model.dbscan_clustering(15),
    "get_covariance": lambda model, new: model.get_covariance(),
    "inverse_transform": lambda model, new: model.inverse_transform(model.transform(new)),
    "sample": lambda model, new: model.sample(3),
}


class Given(NamedTuple):
    X: object
    new: object
    labels: object
    others: object
    weights: object


def _everything_of(name):
    def run(given, device):
        model = getattr(gu, name)(**_ESTIMATORS[name], device=device).fit(given.X)
        found = [getattr(model, ask)(given.new) for ask in _ON_NEW_ROWS if hasattr(model, ask)]
        found += [
            ask(model, given.new) for key, ask in _OTHER_METHODS.items() if hasattr(model, key)
        ]
        found += [value for key, value in sorted(vars(model).items()) if key.endswith("_")]
        copy = pickle.loads(pickle.dumps(model))
        found += [getattr(copy, ask)(given.new) for ask in _ON_NEW_ROWS if hasattr(model, ask)]
        if hasattr(model, "partial_fit"):
            streamed = type(model)(**model.get_params()).partial_fit(given.X)
            found.append(streamed.partial_fit(given.new).transform(given.new))
        return found

    return run


def _call(name, *arguments, **options):
    """Arguments that name a field of `Given` stand for it."""

    def run(given, device):
        def value(item):
            return given._asdict().get(item, item)

        named = {key: value(item) for key, item in options.items()}
        return getattr(gu, name)(*map(value, arguments), **named, device=device)

    return run


def _with_array_arguments(given, device):
    kmeans = gu.KMeans(len(NEW), init=given.new, device=device)
    return (
        kmeans.fit_predict(given.X, sample_weight=given.weights),
        gu.UMAP(n_epochs=20, device=device, **_SEEDED).fit_transform(given.X, given.labels),
    )


WORKFLOWS = {
    **{name: _everything_of(name) for name in _ESTIMATORS},
    **{
        name: _call(name, *arguments)
        for names, arguments in {
            "adjusted_mutual_info_score adjusted_rand_score": ("labels", "others"),
            "mutual_info_score normalized_mutual_info_score": ("labels", "others"),
            "calinski_harabasz_score davies_bouldin_score": ("X", "labels"),
            "silhouette_samples silhouette_score": ("X", "labels"),
            "pairwise_distances pairwise_distances_argmin": ("X", "new"),
            "pairwise_distances_argmin_min": ("X", "new"),
            "k_distances kneighbors_graph radius_neighbors_graph": ("X", 9),
            "linkage": ("X", "ward"),
            "trustworthiness": ("X", "X"),
        }.items()
        for name in names.split()
    },
    "dbscan": _call("dbscan", "X", 15, sample_weight="weights"),
    "k_means": _call("k_means", "X", 4, sample_weight="weights", **_SEEDED),
    "kmeans_plusplus": _call("kmeans_plusplus", "X", 4, sample_weight="weights", **_SEEDED),
    "array arguments": _with_array_arguments,
}


def results(name, put, put_rows=None, device="cpu"):
    put_rows = put_rows or put
    given = Given(put_rows(X), put_rows(NEW), put(GROUPS), put(GROUPS[::-1] % 3), put(WEIGHTS))
    return _leaves(WORKFLOWS[name](given, device))


def _leaves(value):
    if isinstance(value, list | tuple) or getattr(value, "dtype", None) == np.dtype(object):
        return [leaf for item in value for leaf in _leaves(item)]
    return [value]


def assert_same_answers(found, expected, read, *, has_64_bits=True):
    """`read` checks the library and the device of an array, and gives it as NumPy's."""
    for ours, plain in zip(found, expected, strict=True):
        if scipy.sparse.issparse(plain):
            assert type(ours) is type(plain)
            assert_allclose(ours.toarray(), plain.toarray(), rtol=1e-6)
        elif not isinstance(plain, np.ndarray):
            assert ours == plain
        elif not has_64_bits and isinstance(ours, np.ndarray):  # Trees and a scaler's moments
            assert plain.dtype == np.float64
            assert plain.shape[-1] == 4
            assert_allclose(ours, plain, rtol=0, strict=True)
        else:
            dtype = plain.dtype.name if has_64_bits else plain.dtype.name.replace("64", "32")
            slack = 0 if has_64_bits else 1e-5  # A rounded mean shifts what is centred by it.
            assert_allclose(read(ours), plain.astype(dtype), rtol=1e-6, atol=slack, strict=True)
