"""AgglomerativeClustering is scikit-learn's, and `linkage` is SciPy's."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform
from sklearn import cluster, config_context
from sklearn.datasets import load_digits
from sklearn.exceptions import NotFittedError
from sklearn.metrics import pairwise_distances
from sklearn.utils import estimator_checks

from gpu_unsup import AgglomerativeClustering, linkage
from gpu_unsup._algorithms.hierarchy import clusters
from tests.samples import assert_same_partition, blobs

METHODS = ["ward", "complete", "average", "single"]
X = blobs(90)[0]


@estimator_checks.parametrize_with_checks([AgglomerativeClustering()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def assert_is_scikit_learns(data, device="cpu", **options):
    model = AgglomerativeClustering(**options, device=device).fit(data)
    expected = cluster.AgglomerativeClustering(**options, compute_distances=True).fit(data)
    assert_array_equal(model.children_, expected.children_, strict=True)
    assert_array_equal(model.labels_, expected.labels_, strict=True)
    assert_allclose(model.distances_, expected.distances_, rtol=1e-9, strict=True)
    for name in "n_clusters_", "n_leaves_", "n_connected_components_":
        assert getattr(model, name) == getattr(expected, name)


@pytest.mark.parametrize("few", [16, 2048])
@pytest.mark.parametrize("method", METHODS)
def test_attributes_and_numbering(backend, monkeypatch, method, few):
    monkeypatch.setattr(clusters, "FEW", few)
    assert_is_scikit_learns(X, backend.option, n_clusters=23, linkage=method)


@pytest.mark.parametrize("method", METHODS)
def test_small_inputs_break_ties_as_scikit_learn_does(method):
    assert_is_scikit_learns(load_digits().data[:300, 20:28], n_clusters=40, linkage=method)


@pytest.mark.parametrize("method", METHODS[1:])
@pytest.mark.parametrize("metric", ["l1", "cosine", "chebyshev", pairwise_distances])
def test_metrics(method, metric):
    assert_is_scikit_learns(X, n_clusters=9, linkage=method, metric=metric)


@pytest.mark.parametrize("method", METHODS[1:])
def test_only_the_upper_triangle_of_precomputed_distances_counts(method):
    distances = np.random.default_rng(0).normal(size=(40, 40))
    distances.setflags(write=False)
    assert_is_scikit_learns(distances, n_clusters=7, linkage=method, metric="precomputed")


@pytest.mark.parametrize("method", METHODS)
def test_condensed_distances(method):
    assert_allclose(linkage(pdist(X), method), hierarchy.linkage(X, method), rtol=1e-12)


def test_a_callable_for_linkage_takes_two_rows():
    def gap(u, v):
        return abs(u - v).max()

    with config_context(working_memory=0.001):
        assert_allclose(linkage(X[:25], "average", gap), hierarchy.linkage(X[:25], "average", gap))


def test_a_cut_is_a_new_fit():
    model = AgglomerativeClustering().fit(X)
    labels = model.labels_.copy()
    for k in 1, 2, 17, 90:
        assert_array_equal(model.cut(k), cluster.AgglomerativeClustering(k).fit_predict(X))
        assert_same_partition(model.cut(k), hierarchy.cut_tree(model.linkage_matrix_, k)[:, 0])
    for height in 0, 3.0, 1e9:
        assert_is_scikit_learns(X, n_clusters=None, distance_threshold=height)
    assert_array_equal(model.cut(distance_threshold=model.distances_[-4]), model.cut(5))
    assert_array_equal(model.labels_, labels)


def test_device_arrays_in_and_out(gpu_backend):
    device = gpu_backend.device
    model = AgglomerativeClustering(4).fit(device.put(X.astype(np.float32)))
    expected = cluster.AgglomerativeClustering(6).fit_predict(X.astype(np.float32))
    assert model.device_ == device.name
    assert_array_equal(device.read(model.cut(6)), expected)
    assert_array_equal(pickle.loads(pickle.dumps(model)).cut(6), expected, strict=True)
    for given in X, pdist(X):
        tree = linkage(device.put(given), "average")
        assert_allclose(device.read(tree), hierarchy.linkage(X, "average"))


def test_ctrl_c_keeps_the_earlier_fit():
    def interrupt(_):
        raise KeyboardInterrupt

    model = AgglomerativeClustering(3, linkage="average").fit(X)
    labels = model.labels_
    with pytest.raises(KeyboardInterrupt):
        model.set_params(metric=interrupt).fit(X[:20])
    assert_array_equal(model.cut(3), labels)


@pytest.mark.parametrize(
    ("options", "data", "message"),
    [
        ({"connectivity": np.ones((90, 90))}, X, "connectivity is not supported"),
        ({"distance_threshold": 1.0}, X, "Exactly one of"),
        ({"n_clusters": None}, X, "Exactly one of"),
        ({"n_clusters": 91}, X, "more than the 90 rows"),
        ({"linkage": "centroid"}, X, "'linkage' parameter"),
        ({"metric": "cosine"}, X, "only with Euclidean"),
        ({"metric": "precomputed"}, squareform(pdist(X)), "only with Euclidean"),
        (
            {"n_clusters": None, "distance_threshold": 1, "compute_full_tree": False},
            X,
            "whole tree",
        ),
        ({"metric": "precomputed", "linkage": "single"}, X, r"must have shape \(90, 90\)"),
        ({"metric": "precomputed", "linkage": "single"}, scipy.sparse.eye(9), "must be dense"),
        ({"metric": "nonsense", "linkage": "average"}, X, "Unknown metric"),
        ({"metric": "correlation", "linkage": "average"}, np.ones((5, 3)), "it is undefined"),
        ({"metric": np.abs, "linkage": "average"}, X, "must take X and return the square"),
        ({"linkage": "single"}, X * 1e200, "Rescale the data"),
    ],
)
def test_bad_fits(options, data, message):
    with pytest.raises(ValueError, match=message):
        AgglomerativeClustering(**options).fit(data)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1.0, 2.0],), "reshape"),
        (([1.0, np.nan, 2.0],), "NaN"),
        (([-3.0, 1.0, 1.0], "ward"), "go down to -3"),
        ((X[:1],), "minimum of 2"),
        ((X, "median"), "'method' parameter"),
        ((X, "average", lambda u, v: np.inf), "must be finite"),
    ],
)
def test_bad_linkages(arguments, message):
    with pytest.raises(ValueError, match=message):
        linkage(*arguments)


def test_bad_cuts():
    model = AgglomerativeClustering()
    with pytest.raises(NotFittedError):
        model.cut(2)
    for arguments, message in ((), "Exactly one"), ((0,), "at least 1"), ((91,), "the 90 rows"):
        with pytest.raises(ValueError, match=message):
            model.fit(X).cut(*arguments)
