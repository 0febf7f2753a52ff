"""The metrics for which scikit-learn's searches and SciPy have different formulas."""

import numpy as np
import pytest
import sklearn.neighbors
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from gpu_unsup import NearestNeighbors, pairwise_distances, pairwise_distances_argmin_min
from gpu_unsup._algorithms.distances.host import HostDistances
from gpu_unsup._algorithms.neighbors import minkowski
from tests.neighbors.test_searches import assert_nearest, assert_within


@pytest.mark.parametrize("radius", [0.0, 0.13, 1.01])
@pytest.mark.parametrize("kind", ["signed", "counts"])
def test_the_index_gives_what_all_pairs_give(backend, kind, radius, monkeypatch):
    monkeypatch.setattr(minkowski, "_FEWEST_ROWS", 0)
    monkeypatch.setattr(minkowski, "_PAIRS_PER_CANDIDATE", 3)
    monkeypatch.setattr(minkowski, "_QUICKER_WITHOUT_POWERS", 1)
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(130, 3)) if kind == "signed" else rng.poisson(4.0, (130, 3))
    X, new = np.split(rows.astype(np.float32), [120])
    X[7:9], new[0], new[1], new[2] = 0, 0, -X[0], 100 * X[1]
    distances = cdist(new, X, "braycurtis")
    distances[0, 7:9] = 0
    options = {"radius": radius, "metric": "braycurtis", "device": backend.option}
    model = NearestNeighbors(n_neighbors=3, **options).fit(X)
    assert_nearest(model.kneighbors(new), distances)
    assert_within(model.radius_neighbors(new, sort_results=True), distances, radius)


def test_few_columns_need_no_scan(monkeypatch):
    X, new = np.split(1 + np.random.default_rng(0).random((5_100, 2)), [5_000])
    model = NearestNeighbors(radius=0.004, metric="braycurtis", device="cpu").fit(X)
    monkeypatch.delattr(HostDistances, "block")
    distances = cdist(new, X, "braycurtis")
    assert_nearest(model.kneighbors(new), distances)
    assert_within(model.radius_neighbors(new, sort_results=True), distances, 0.004)


def test_counts_with_empty_rows_give_what_scikit_learn_gives():
    X = np.random.default_rng(0).poisson(0.6, (60, 3)).astype(float)
    assert np.count_nonzero(~X.any(axis=1)) > 1
    ours, theirs = (
        kind(metric="braycurtis").fit(X).kneighbors()[0]
        for kind in (NearestNeighbors, sklearn.neighbors.NearestNeighbors)
    )
    assert_allclose(ours, theirs)


def test_negative_values_have_one_distance_everywhere():
    x, y = np.array([[3.0, -1.0]]), np.array([[1.0, 2.0]])
    assert_array_equal(pairwise_distances(x, y, metric="braycurtis"), [[1]])
    assert_array_equal(pairwise_distances_argmin_min(x, y, metric="braycurtis")[1], [1])
    ours, theirs = (
        kind(n_neighbors=1, metric="braycurtis").fit(y).kneighbors(x)[0]
        for kind in (NearestNeighbors, sklearn.neighbors.NearestNeighbors)
    )
    assert_array_equal(ours, [[1]])
    assert_allclose(theirs, [[5 / 7]])


def test_a_fitted_row_is_at_zero_from_itself_under_russell_rao():
    X = np.array([[1, 0, 0, 0], [1, 1, 0, 0], [0, 1, 1, 1]], bool)
    ours, brute, tree = (
        model.set_params(n_neighbors=1, metric="russellrao").fit(X).kneighbors(X)[0][:, 0]
        for model in (
            NearestNeighbors(),
            sklearn.neighbors.NearestNeighbors(algorithm="brute"),
            sklearn.neighbors.NearestNeighbors(algorithm="ball_tree"),
        )
    )
    assert_array_equal(ours, brute)
    assert_array_equal(ours, 0)
    assert_array_equal(tree, [0.75, 0.5, 0.25])
