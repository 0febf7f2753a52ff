"""On float64 data, the same seed gives scikit-learn's answer."""

import inspect

import numpy as np
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal

import gpu_unsup
from tests.samples import blobs, documents

WEIGHTS = np.random.default_rng(1).uniform(0.1, 3, 300)


def data(layout):
    return documents(300) if layout == "csr" else blobs(300, spread=5)[0]


def fit_both(name, backend, X, weights=None, **options):
    ours = getattr(gpu_unsup, name)(device=backend.option, **options)
    theirs = getattr(sklearn.cluster, name)(**options)
    return ours.fit(X, sample_weight=weights), theirs.fit(X, sample_weight=weights)


def assert_same_fit(ours, theirs):
    assert_array_equal(ours.labels_, theirs.labels_)
    assert ours.labels_.dtype == theirs.labels_.dtype
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, rtol=1e-9, atol=1e-12)
    assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=1e-9)
    for count in "n_iter_", "n_steps_":
        assert getattr(ours, count, None) == getattr(theirs, count, None)


def some_rows(X, n_clusters, random_state):
    rows = X[random_state.permutation(X.shape[0])[:n_clusters]]
    return rows.toarray() if hasattr(rows, "toarray") else rows


@pytest.mark.parametrize("name", ["KMeans", "MiniBatchKMeans", "kmeans_plusplus"])
def test_parameters_and_defaults(name):
    def defaults(module):
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        ours = ("metric", "device")
        return [(p.name, p.kind, p.default) for p in parameters if p.name not in ours]

    assert defaults(gpu_unsup) == defaults(sklearn.cluster)


@pytest.mark.parametrize("layout", ["dense", "csr"])
@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, None),
        ({"n_init": 3}, WEIGHTS),
        ({"init": "random", "n_init": 2, "tol": 0}, WEIGHTS),
        ({"init": some_rows, "n_init": 2, "tol": 1e-2}, None),
        ({"max_iter": 2, "algorithm": "elkan", "copy_x": False}, None),
    ],
)
def test_kmeans(backend, layout, options, weights):
    X = data(layout)
    ours, theirs = fit_both("KMeans", backend, X, weights, n_clusters=6, random_state=3, **options)
    assert_same_fit(ours, theirs)
    new = X[::3] * 1.1
    assert_array_equal(ours.predict(new), theirs.predict(new))
    assert_allclose(ours.transform(new), theirs.transform(new), rtol=1e-7)
    expected = theirs.score(new, sample_weight=WEIGHTS[::3])
    assert ours.score(new, sample_weight=WEIGHTS[::3]) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(("n", "d", "k"), [(70_000, 2, 40), (9_000, 24, 150), (3_000, 200, 60)])
def test_kmeans_at_sizes_where_bounds_and_pruning_work(n, d, k):
    X = blobs(n, d, 25, spread=6)[0]
    ours = gpu_unsup.KMeans(k, random_state=0, device="cpu").fit(X)
    assert_same_fit(ours, sklearn.cluster.KMeans(k, random_state=0).fit(X))


@pytest.mark.parametrize("n_empty", [1, 3])
@pytest.mark.parametrize("max_iter", [1, 300])
def test_kmeans_refills_the_same_clusters(backend, n_empty, max_iter):
    X = data("dense")
    init = np.vstack([X[:2], np.full((n_empty, 5), 1e3)])
    options = {"n_clusters": len(init), "init": init, "max_iter": max_iter}
    assert_same_fit(*fit_both("KMeans", backend, X, WEIGHTS, **options))


@pytest.mark.parametrize("layout", ["dense", "csr"])
@pytest.mark.parametrize(("weights", "trials"), [(None, None), (WEIGHTS, 1), (WEIGHTS, 40)])
def test_kmeans_plusplus(backend, layout, weights, trials):
    options = {"sample_weight": weights, "n_local_trials": trials, "random_state": 5}
    ours = gpu_unsup.kmeans_plusplus(data(layout), 9, device=backend.option, **options)
    theirs = sklearn.cluster.kmeans_plusplus(data(layout), 9, **options)
    assert_array_equal(ours[1], theirs[1])
    assert_array_equal(ours[0], theirs[0])


def test_k_means_function():
    options = {"sample_weight": WEIGHTS, "random_state": 0, "n_init": 2, "return_n_iter": True}
    ours = gpu_unsup.k_means(data("dense"), 4, **options)
    for got, want in zip(ours, sklearn.cluster.k_means(data("dense"), 4, **options), strict=True):
        assert_allclose(got, want)


def test_a_shared_random_state_is_left_where_scikit_learn_leaves_it():
    ours, theirs = np.random.RandomState(0), np.random.RandomState(0)
    gpu_unsup.KMeans(5, n_init=2, random_state=ours).fit(data("dense"))
    sklearn.cluster.KMeans(5, n_init=2, random_state=theirs).fit(data("dense"))
    assert ours.random_sample() == theirs.random_sample()


@pytest.mark.parametrize("layout", ["dense", "csr"])
@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({"max_iter": 3}, None),
        ({"batch_size": 40, "max_no_improvement": 3, "reassignment_ratio": 0.5}, WEIGHTS),
        ({"batch_size": 50, "init": "random", "init_size": 90, "tol": 0.5, "max_iter": 3}, WEIGHTS),
    ],
)
def test_minibatch(backend, layout, options, weights):
    options = {"n_clusters": 6, "random_state": 2, **options}
    assert_same_fit(*fit_both("MiniBatchKMeans", backend, data(layout), weights, **options))


def test_minibatch_estimates_inertia_without_labels():
    options = {"batch_size": 30, "random_state": 0, "compute_labels": False}
    ours = gpu_unsup.MiniBatchKMeans(4, **options).fit(data("dense"), sample_weight=WEIGHTS)
    theirs = sklearn.cluster.MiniBatchKMeans(4, **options).fit(data("dense"), sample_weight=WEIGHTS)
    assert ours.inertia_ == pytest.approx(theirs.inertia_)
    assert not hasattr(ours, "labels_")


@pytest.mark.parametrize("layout", ["dense", "csr"])
@pytest.mark.parametrize("after_fit", [False, True])
def test_partial_fit(backend, layout, after_fit):
    X, options = data(layout), {"random_state": 0, "reassignment_ratio": 0.4, "max_iter": 1}
    ours = gpu_unsup.MiniBatchKMeans(5, device=backend.option, **options)
    theirs = sklearn.cluster.MiniBatchKMeans(5, **options)
    for model in ours, theirs:
        if after_fit:
            model.fit(X)
        for rows in slice(0, 60), slice(60, 63), slice(63, 200), slice(200, 300):
            model.partial_fit(X[rows], sample_weight=WEIGHTS[rows])
    assert_same_fit(ours, theirs)
