"""HDBSCAN's membership vectors, and the hints of the `hdbscan` package."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn import config_context
from sklearn.exceptions import NotFittedError

from gpu_unsup import HDBSCAN
from tests.samples import blobs

X = blobs(300, 2, k=6)[0]


def test_a_worked_example():
    # Rows drop out at 1, at 2 and at 46. The clusters end at 1 and at 2.
    model = HDBSCAN(3, min_samples=1).fit([[1], [2], [3], [20], [22], [24], [70]])
    assert model.labels_.tolist() == [0, 0, 0, 1, 1, 1, -1]
    found = np.vstack([model.membership_vectors()[[0, 6]], model.membership_vectors([[28]])])
    weights = 1 / np.array([[1, 1 + 19], [46 + 67, 46 + 46], [4 + 25, 4]]) ** 2
    totals = np.array([[1], [2 / 92], [2 / 4]])
    assert_allclose(found, totals * weights / weights.sum(axis=1, keepdims=True))


@pytest.mark.parametrize(("dtype", "alpha"), [(np.float64, 1.5), (np.float32, 1)])
def test_small_clusters_give_the_formula_over_all_their_rows(backend, dtype, alpha):
    rows = X[:100].astype(dtype)
    model = HDBSCAN(4, alpha=alpha, cluster_selection_method="leaf", device=backend.option)
    labels = model.fit_predict(rows)
    assert labels.min() == -1
    assert np.bincount(labels[labels >= 0]).max() <= 32
    exits, clusters = 1 / model.condensed_tree_[:100, 2], range(labels.max() + 1)
    gaps = np.transpose([cdist(rows, rows[labels == c]).min(axis=1) for c in clusters])
    ends = np.array([exits[labels == c].min() for c in clusters])
    apart = exits[:, None] + gaps / alpha
    totals = np.minimum(1, ends[apart.argmin(axis=1)] / apart.min(axis=1))
    expected = apart**-2 * (totals / (apart**-2).sum(axis=1))[:, None]
    found = model.membership_vectors()
    assert found.dtype == dtype
    assert_allclose(found, expected, rtol=1e-4 if dtype == np.float32 else 1e-9)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "chebyshev", "seuclidean"])
@pytest.mark.parametrize("seed", range(3))
def test_vectors_agree_with_labels_and_probabilities(seed, metric):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(400, 3)) + 6 * rng.normal(size=(5, 3))[rng.integers(5, size=400)]
    model = HDBSCAN(10, metric=metric).fit(rows)
    vectors, is_clustered = model.membership_vectors(), model.labels_ >= 0
    assert 0 <= vectors.min() <= vectors.sum(axis=1).max() <= 1 + 1e-12
    assert_array_equal(vectors.argmax(axis=1)[is_clustered], model.labels_[is_clustered])
    assert_allclose(vectors.sum(axis=1)[is_clustered], model.probabilities_[is_clustered])
    assert_allclose(model.membership_vectors(rows[::-3]), vectors[::-3], rtol=1e-6)

    new = rows + rng.normal(size=rows.shape)
    labels = model.predict(new)
    assert_array_equal(model.membership_vectors(new).argmax(1)[labels >= 0], labels[labels >= 0])


def test_devices_differ_at_most_in_the_clusters_numbers(gpu_backend):
    rows = blobs(1500, 5, k=12)[0].astype(np.float32)
    on_cpu, on_gpu = (
        HDBSCAN(5, min_samples=20, cluster_selection_method="leaf", device=device).fit(rows)
        for device in ("cpu", gpu_backend.option)
    )
    numbers = np.full(on_cpu.labels_.max() + 2, -1)
    numbers[on_cpu.labels_] = on_gpu.labels_
    assert_array_equal(numbers[on_cpu.labels_], on_gpu.labels_)
    found = on_gpu.membership_vectors(rows + 0.1)[:, numbers[:-1]]
    assert_allclose(found, on_cpu.membership_vectors(rows + 0.1), rtol=1e-4)


def test_layout_and_budget_do_not_matter():
    expected, distances = HDBSCAN(8).fit(X).membership_vectors(), cdist(X, X)
    with config_context(working_memory=1):
        assert_allclose(HDBSCAN(8).fit(csr_array(X)).membership_vectors(), expected)
        model = HDBSCAN(8, metric="precomputed").fit(distances)
        assert_allclose(model.membership_vectors(distances), expected)
    with pytest.raises(ValueError, match="Pass them again"):
        model.membership_vectors()


def test_rows_that_are_not_finite():
    rows = np.vstack([[np.nan, 0], [np.inf, 0], X])
    model = HDBSCAN(8).fit(rows)
    for vectors in model.membership_vectors(), model.membership_vectors(rows[:2]):
        assert np.isnan(vectors[0]).all()
        assert not vectors[1].any()
    assert_allclose(model.membership_vectors()[2:], HDBSCAN(8).fit(X).membership_vectors())


def test_equal_rows_no_cluster_and_no_fit():
    model = HDBSCAN().fit(np.repeat([[0.0], [5.0]], 6, axis=0))
    assert_array_equal(model.membership_vectors(), np.eye(2)[model.labels_])
    assert HDBSCAN(200).fit(X).membership_vectors().shape == (300, 0)
    with pytest.raises(NotFittedError):
        HDBSCAN().membership_vectors()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_near_a_heap_of_equal_ones_still_lean_towards_it(dtype):
    rows = np.r_[np.zeros(8), 0.5, np.full(8, 9), 9.5].astype(dtype)[:, None]
    model = HDBSCAN().fit(rows)
    vectors = model.membership_vectors()
    assert_array_equal(model.probabilities_[[8, 17]], 0)
    assert_allclose(vectors.sum(axis=1), model.probabilities_, atol=1e-20)
    assert_array_equal(vectors.argmax(axis=1), model.labels_)
    far = model.membership_vectors(np.array([[-40], [50]], dtype))
    assert_array_equal(far.argmax(axis=1), model.labels_[[0, 9]])


def test_hints_change_nothing():
    hints = {"prediction_data": True, "gen_min_span_tree": True, "approx_min_span_tree": False}
    hinted = HDBSCAN(8, algorithm="boruvka_kdtree", core_dist_n_jobs=-1, **hints)
    assert_array_equal(hinted.fit_predict(X), HDBSCAN(8).fit_predict(X))
