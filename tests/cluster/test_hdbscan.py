"""HDBSCAN beside scikit-learn's, and on awkward input."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn import cluster, config_context
from sklearn.metrics import adjusted_rand_score, pairwise_distances
from sklearn.utils import estimator_checks

from gpu_unsup import HDBSCAN
from tests.samples import assert_same_partition, blobs


@estimator_checks.parametrize_with_checks([HDBSCAN()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def both(X, **options):
    return HDBSCAN(**options).fit(X), cluster.HDBSCAN(copy=True, **options).fit(X)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cluster_selection_method": "leaf"},
        {"max_cluster_size": 40},
        {"alpha": 1.7},
        {"metric": "manhattan"},
        {"allow_single_cluster": True, "min_cluster_size": 250},
        {"allow_single_cluster": True, "min_cluster_size": 250, "cluster_selection_epsilon": 0.7},
        {"allow_single_cluster": True, "min_cluster_size": 250, "cluster_selection_epsilon": 4},
    ],
    ids=str,
)
def test_without_ties_everything_is_scikit_learns(options):
    X = blobs(400, 2, k=9)[0]
    ours, theirs = both(X, min_samples=1, store_centers="both", **options)
    assert_array_equal(ours.labels_, theirs.labels_, strict=True)
    for name in "probabilities_", "centroids_", "medoids_":
        assert_allclose(getattr(ours, name), getattr(theirs, name), strict=True)


@pytest.mark.parametrize(("d", "spread", "least"), [(2, 0.2, 0.99), (20, 1, 1), (3, 1.6, 0.95)])
def test_agreement_with_scikit_learn_under_core_ties(d, spread, least):
    X = blobs(1500, d, k=8, spread=spread, seed=d, dtype=np.float32)[0]
    ours, theirs = both(X, min_cluster_size=30, min_samples=8)
    assert adjusted_rand_score(ours.labels_, theirs.labels_) >= least
    assert np.mean(ours.labels_ == theirs.labels_) >= least
    assert np.mean(np.abs(ours.probabilities_ - theirs.probabilities_) < 1e-5) >= least
    assert ours.probabilities_.dtype == ours.outlier_scores_.dtype == np.float32
    for cut in np.quantile(ours.single_linkage_tree_[:, 2], [0.3, 0.9]) * 1.0001:
        assert_same_partition(ours.dbscan_clustering(cut, 7), theirs.dbscan_clustering(cut, 7))


def test_a_cut_keeps_the_merges_below_it():
    model = HDBSCAN(2, 1).fit([[10], [0], [1], [2], [11], [np.nan], [30]])
    assert model.dbscan_clustering(1, 2).tolist() == [-1, -1, -1, -1, -1, -3, -1]
    assert model.dbscan_clustering(8, 1).tolist() == [0, 1, 1, 1, 0, -3, 2]
    assert model.dbscan_clustering(8, 3).tolist() == [-1, 0, 0, 0, -1, -3, -1]
    assert model.dbscan_clustering(np.inf).tolist() == [0, 0, 0, 0, 0, -3, 0]
    assert not HDBSCAN(2).fit([[0], [1]]).dbscan_clustering(2, 2).any()


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "haversine", "precomputed"])
def test_row_order_and_scale_change_nothing(metric):
    rng = np.random.default_rng(0)
    X = rng.integers(1, 40, (500, 2)) / 37
    if metric == "precomputed":  # Its halves round differently.
        X = pairwise_distances(blobs(500, 3, spread=3)[0])
        assert not np.array_equal(X, X.T)
    first = HDBSCAN(8, metric=metric).fit(X)
    for scale in 1, 2.0**-90, 2.0**90:
        order = rng.permutation(500)
        moved = X[order][:, order] if metric == "precomputed" else X[order]
        other = HDBSCAN(8, metric=metric).fit(moved * (1 if metric == "haversine" else scale))
        assert_same_partition(other.labels_, first.labels_[order])
        assert_array_equal(other.probabilities_, first.probabilities_[order])
        assert_array_equal(other.outlier_scores_, first.outlier_scores_[order])


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine", "haversine"])
def test_row_order_changes_nothing_where_heights_differ_by_rounding(metric):
    rng = np.random.default_rng(0)
    for min_samples in [2, 3, 4] * 8:
        X, order = rng.integers(1, 15, (150, 2)) / 10, rng.permutation(150)
        first, other = (HDBSCAN(4, min_samples, metric=metric).fit(rows) for rows in (X, X[order]))
        assert_same_partition(other.labels_, first.labels_[order])
        assert_array_equal(other.probabilities_, first.probabilities_[order])


def test_epsilon_joins_runs_of_unit_steps():
    X = np.add.outer([0, 12, 27, 39, 1000, 1012, 1027, 1039], np.arange(10.0)).reshape(-1, 1)
    for epsilon, length in (0, 10), (6, 20), (20, 40), (2000, 40):
        model = HDBSCAN(5, 2, epsilon, cluster_selection_method="leaf")
        assert_same_partition(model.fit_predict(X), np.arange(80) // length)


def test_a_tree_as_deep_as_it_has_clusters():
    X = np.add.outer(np.cumsum(10 + np.arange(20_000.0)), [0, 1]).reshape(-1, 1)
    model = HDBSCAN(2, 1).fit(X)
    assert_same_partition(model.labels_, np.arange(40_000) // 2)


def test_clumps_like_a_map_of_texts():
    rng = np.random.default_rng(0)
    topics = np.repeat(np.arange(12), rng.integers(60, 900, 12))
    spread = rng.uniform(0.01, 0.2, 12)[topics, None] * rng.normal(size=(len(topics), 5))
    X = (rng.uniform(0, 12, (12, 5))[topics] + spread).astype(np.float32)
    X[1:30], X[-1] = X[0], -9
    model = HDBSCAN(40, 10).fit(X)
    assert_same_partition(model.labels_, np.r_[topics[:-1], -1])
    assert model.outlier_scores_.argmax() == len(X) - 1
    assert np.median(model.outlier_scores_[30:60]) < 0.9  # The equal rows do not swamp them.


@pytest.mark.parametrize("single", [False, True])
def test_rows_that_are_all_equal(single):
    model = HDBSCAN(allow_single_cluster=single, store_centers="both").fit(np.ones((9, 2)))
    assert_array_equal(model.labels_, single - 1)
    assert_array_equal(model.probabilities_, single)
    assert_array_equal(model.outlier_scores_, 0)
    for centers in model.centroids_, model.medoids_:
        assert_array_equal(centers, np.ones((int(single), 2)), strict=True)
    assert model.predict([[1, 1], [1, 2]]).tolist() == [single - 1, -1]


@pytest.mark.parametrize("layout", [np.asarray, csr_array])
def test_rows_with_nan_or_infinity(backend, layout):
    X = blobs(60, 2, k=3, spread=0.3)[0]
    X[0, 1], X[7, 0], X[20] = np.nan, -np.inf, (np.inf, np.nan)
    expected = cluster.HDBSCAN(copy=True).fit(X)
    clean = cluster.HDBSCAN(copy=True, store_centers="both").fit(X[expected.labels_ > -2])
    with config_context(working_memory=0.01):
        model = HDBSCAN(store_centers="both", device=backend.option).fit(layout(X))
    assert_array_equal(model.labels_, expected.labels_)
    assert_allclose(model.probabilities_, expected.probabilities_)
    assert_array_equal(model.outlier_scores_[[0, 7, 20]], [np.nan, 1, np.nan])
    assert_allclose(model.centroids_, clean.centroids_)
    assert_array_equal(model.medoids_, clean.medoids_)
    for rows in slice(None), slice(30), slice(1):
        assert_array_equal(model.predict(layout(X[rows])), model.labels_[rows])


@pytest.mark.parametrize("least", [5, 30, 31, 10**20])
@pytest.mark.parametrize("single", [False, True])
def test_rows_with_nan_change_nothing_for_the_others(least, single):
    X = blobs(30, 2, k=2)[0]
    clean, mixed = (
        HDBSCAN(least, 3, allow_single_cluster=single).fit(rows)
        for rows in (X, np.vstack([X, np.full((40, 2), np.nan)]))
    )
    for name in "labels_", "probabilities_", "outlier_scores_":
        assert_array_equal(getattr(mixed, name)[:30], getattr(clean, name))


@pytest.mark.parametrize("metric", ["mahalanobis", "seuclidean"])
def test_a_metric_is_estimated_from_all_rows(metric):
    X = blobs(150, 4, spread=3)[0]
    params = {"VI": np.linalg.inv(np.cov(X.T))} if metric[0] == "m" else {"V": X.var(0, ddof=1)}
    estimated, given = (
        HDBSCAN(3, metric=metric, metric_params=each, store_centers="medoid").fit(X)
        for each in (None, params)
    )
    assert_allclose(estimated.single_linkage_tree_[:, 2], given.single_linkage_tree_[:, 2])
    assert_array_equal(estimated.medoids_, given.medoids_)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("alpha", [1e-9, 1e9])
@pytest.mark.parametrize(("dtype", "scale"), [(np.float32, 1e13), (np.float64, 1e98)])
def test_the_farthest_alphas_overflow_nothing(alpha, dtype, scale):
    X = blobs(60, 30, dtype=dtype)[0] * scale
    found, expected = (
        HDBSCAN(alpha=alpha, metric=metric).fit(rows).single_linkage_tree_[:, 2]
        for metric, rows in [("euclidean", X), ("precomputed", cdist(X, X) / scale)]
    )
    assert_allclose(found, expected * scale)


def test_a_graph_counts_its_stored_entries():
    X = blobs(80, 2, k=3, spread=0.3)[0]
    distances = cdist(X, X)
    ours, theirs = both(csr_array(distances), metric="precomputed")
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_allclose(ours.probabilities_, theirs.probabilities_)

    distances[0, 2:] = distances[2:, 0] = 0
    with pytest.raises(ValueError, match="fewer than min_samples=5"):
        ours.fit(csr_array(distances))
    ours.set_params(metric_params={"max_distance": 99}).fit(csr_array(distances))
    assert (ours.labels_[0], ours.single_linkage_tree_[-1, 2]) == (-1, 99)


def test_device_arrays_give_device_results_and_host_pickles(gpu_backend):
    device, X = gpu_backend.device, blobs(60, 2, dtype=np.float32)[0]
    rows, expected = device.put(X), HDBSCAN(device="cpu").fit_predict(X)
    model = HDBSCAN(store_centers="both").fit(rows)
    assert model.device_ == device.name
    names = ["labels", "probabilities", "outlier_scores", "centroids", "medoids", "condensed_tree"]
    results = [getattr(model, f"{name}_") for name in names]
    for result in *results, model.predict(rows), model.dbscan_clustering(1):
        assert type(result) is type(rows)

    saved = pickle.dumps(model)
    assert type(rows).__module__.partition(".")[0].encode() not in saved
    assert_array_equal(pickle.loads(saved).predict(X[1:]), expected[1:])


def test_later_edits_change_no_answer():
    X = blobs(100, 2)[0]
    rows = X.copy()
    model = HDBSCAN().fit(rows)
    expected, cut = model.labels_.copy(), model.dbscan_clustering(1)
    rows[:], model.labels_[:], model.single_linkage_tree_[:, 2] = 0, 7, 0
    assert_array_equal(model.dbscan_clustering(1), cut)
    assert_array_equal(model.set_params(min_samples=50, alpha=9).predict(X[1:]), expected[1:])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X: HDBSCAN(1).fit(X), "'min_cluster_size'"),
        (lambda X: HDBSCAN(alpha=0).fit(X), "'alpha'"),
        (lambda X: HDBSCAN(alpha=1e200).fit(X), "'alpha'"),
        (lambda X: HDBSCAN(7).fit(X), r"n_samples=6 .* min_samples \(7\)"),
        (lambda X: HDBSCAN().fit(X * np.nan), "n_samples=0 finite"),
        (lambda X: HDBSCAN().fit(X).dbscan_clustering(np.nan), "'cut_distance'"),
        (lambda X: HDBSCAN(metric="precomputed").fit(X[:5]), "must be square"),
        (lambda X: HDBSCAN(metric="precomputed").fit(-X), "Negative values"),
        (lambda X: HDBSCAN(metric="precomputed").fit(X * np.nan), "contains NaN"),
        (lambda X: HDBSCAN(metric="precomputed").fit(np.triu(X) / 1e20), "must be symmetric"),
        (lambda X: HDBSCAN(metric="precomputed").fit(np.where(np.tri(6), 1, np.inf)), "symmetric"),
        (lambda X: HDBSCAN(2, 1, metric="precomputed").fit(csr_array(np.eye(6))), "6 connected"),
        (lambda X: HDBSCAN(2, metric="precomputed").fit(csr_array(np.eye(6))), "max_distance"),
        (lambda X: HDBSCAN(metric="cosine", algorithm="ball_tree").fit(X), "cosine is not a valid"),
        (lambda X: HDBSCAN(metric="hamming", algorithm="kd_tree").fit(X), "hamming is not a valid"),
        (lambda X: HDBSCAN(algorithm="kd_tree").fit(csr_array(X)), "sparse matrix is not valid"),
        (lambda X: HDBSCAN(metric="precomputed", store_centers="both").fit(X), "store centers"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(np.ones((6, 6)))


@pytest.mark.parametrize(("row", "column"), [(0, 299), (299, 0), (150, 151), (298, 299)])
def test_one_uneven_pair_is_found_anywhere_in_a_matrix(row, column):
    distances = pairwise_distances(blobs(300)[0], metric="manhattan")
    distances[row, column] += 1
    with config_context(working_memory=0.1), pytest.raises(ValueError, match="must be symmetric"):
        HDBSCAN(metric="precomputed").fit(distances)
