"""What must hold of any fit, and what must not change it."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from gpu_unsup import KMeans, MiniBatchKMeans, config_context
from tests.kernels import references
from tests.samples import assert_same_partition, blobs

both = pytest.mark.parametrize("Estimator", [KMeans, MiniBatchKMeans])
dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def assert_consistent(model, X, weights=1.0):
    """Labels and inertia belong to the centres that were reported."""
    distances = references.sq_distances(X, model.cluster_centers_.astype(np.float64))
    assert_array_equal(model.labels_, distances.argmin(axis=1))
    assert_array_equal(model.predict(X), model.labels_)
    assert model.inertia_ == pytest.approx((weights * distances.min(axis=1)).sum(), rel=1e-5, abs=0)


@both
@pytest.mark.parametrize("seed", range(6))
def test_random_problems(backend, Estimator, seed):
    rng = np.random.default_rng(seed)
    n, d, k = rng.integers(30, 300), rng.choice([1, 2, 7, 40]), rng.integers(1, 20)
    X = blobs(n, d, 5, spread=4, seed=seed)[0] + rng.choice([0, 1e4])
    X = (X * 10 ** rng.uniform(-6, 6)).astype([np.float32, np.float64][seed % 2])
    weights = rng.integers(0, 5, n).astype(float)
    model = Estimator(k, max_iter=4, random_state=seed, device=backend.option)
    model.fit(X, sample_weight=weights)
    assert model.cluster_centers_.dtype == model.transform(X).dtype == X.dtype
    assert_consistent(model, X, weights)


def test_inertia_never_rises(backend):
    X = blobs(spread=8)[0]
    fits = (KMeans(7, init=X[:7], max_iter=i, device=backend.option).fit(X) for i in range(1, 7))
    assert np.all(np.diff([model.inertia_ for model in fits]) < 0)


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
def test_integer_weights_equal_repeated_rows_from_a_given_start(backend, layout):
    X, counts = blobs(spread=6)[0], np.random.default_rng(0).integers(0, 4, 300)
    weighted, repeated = (KMeans(5, init=X[:5], tol=0, device=backend.option) for _ in range(2))
    weighted.fit(layout(X), sample_weight=counts)
    repeated.fit(layout(X.repeat(counts, axis=0)))
    assert_array_equal(weighted.labels_.repeat(counts), repeated.labels_)
    assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_)
    assert weighted.inertia_ == pytest.approx(repeated.inertia_)


@both
@pytest.mark.parametrize(
    ("dtype", "exponent"), [("f4", -100), ("f4", -20), ("f4", 100), ("f8", -300), ("f8", 300)]
)
def test_the_unit_of_measurement_changes_nothing(backend, Estimator, dtype, exponent):
    X, unit = blobs(spread=3, dtype=dtype)[0], 2.0**exponent
    plain, scaled = (
        Estimator(4, max_iter=5, random_state=0, device=backend.option).fit(rows)
        for rows in (X, X * unit)
    )
    assert_array_equal(scaled.labels_, plain.labels_)
    assert scaled.inertia_ / unit**2 == pytest.approx(plain.inertia_, rel=1e-5)
    assert_allclose(scaled.transform(X * unit) / unit, plain.transform(X), rtol=1e-5)
    assert scaled.transform(X * unit).dtype == X.dtype


@both
def test_float32_map_coordinates(backend, Estimator):
    rng, site = np.random.default_rng(0), np.arange(600) % 3
    X = np.array([[51.5, -120.1], [51.504, -120.1], [51.5, -120.104]])[site]
    X = (X + rng.normal(0, 2e-4, X.shape)).astype(np.float32)
    model = Estimator(3, n_init=3, max_iter=5, random_state=0, device=backend.option).fit(X)
    assert_same_partition(model.labels_, site)
    assert_consistent(model, X)


def test_tight_float32_clusters_far_apart(backend):
    X, groups = blobs(400, 64, 2, spread=1e-3, dtype=np.float32)
    model = KMeans(2, random_state=0, device=backend.option).fit(X)
    assert_same_partition(model.labels_, groups)
    assert_consistent(model, X)


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
def test_a_timestamp_column_changes_nothing(backend, layout):
    X = blobs(spread=3)[0]
    plain, shifted = (
        KMeans(4, random_state=0, device=backend.option).fit(layout(rows))
        for rows in (X, X + np.array([1.7e9, 0, 0, 0, 0]))
    )
    assert_array_equal(shifted.labels_, plain.labels_)
    assert shifted.inertia_ == pytest.approx(plain.inertia_, rel=1e-6)


@dtypes
@pytest.mark.parametrize("outlier", [1e12, 9e36])
def test_a_far_outlier_spoils_no_other_cluster(backend, dtype, outlier):
    X, groups = blobs(k=3, dtype=dtype)
    start = [X[groups == group][-1] for group in range(3)] + [np.full(5, -1e3)]
    X[0], groups[0] = outlier, 3
    model = KMeans(4, init=np.array(start), tol=0, device=backend.option).fit(X)
    assert_same_partition(model.labels_, groups)
    expected = references.means(X, np.ones(len(X)), model.labels_, 4)[0]
    assert_allclose(model.cluster_centers_, expected, rtol=1e-5)


@dtypes
def test_fewer_distinct_rows_than_clusters(backend, dtype):
    X = np.tile(np.array([[0.1, 7], [3, 0.3], [9, 9]], dtype), (30, 1))
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(3\)"):
        model = KMeans(5, random_state=0, device=backend.option).fit(X)
    assert_array_equal(model.cluster_centers_[model.labels_], X)
    assert model.inertia_ == 0
    assert model.n_iter_ <= 3


def test_as_many_clusters_as_rows(backend):
    X = blobs(9)[0]
    model = KMeans(9, random_state=0, device=backend.option).fit(X)
    assert_array_equal(model.cluster_centers_[model.labels_], X)


def test_an_empty_cluster_never_takes_a_row_without_weight(backend):
    X, weights = np.array([[0.0], [1], [10], [11], [500]]), [1, 1, 1, 1, 0]
    model = KMeans(2, init=[[5], [-1e6]], device=backend.option).fit(X, sample_weight=weights)
    assert sorted(model.cluster_centers_.ravel()) == [0.5, 10.5]


def test_minibatch_finds_weight_that_its_sample_would_miss():
    X, weights = blobs(5000)[0], np.zeros(5000)
    weights[[17, 4000]] = 1
    model = MiniBatchKMeans(2, batch_size=8, random_state=0).fit(X, sample_weight=weights)
    assert model.inertia_ == 0


def test_minibatch_keeps_rows_that_are_tiny_beside_its_start():
    X = blobs(k=1)[0]
    model = MiniBatchKMeans(1, init=np.full((1, 5), 1e30)).partial_fit(X)
    assert_allclose(model.cluster_centers_[0], X.mean(axis=0))


def test_a_long_float32_stream_keeps_learning():
    model, first = MiniBatchKMeans(1), np.full((20_000, 1), 100, np.float32)
    model.partial_fit(first)
    for _ in range(200):  # Each moves the mean by less than float32 resolves.
        model.partial_fit(first[:1] + np.float32(0.0625))
    assert model.cluster_centers_[0, 0] == np.float32(100 + 0.0625 * 200 / 20_200)


@pytest.mark.parametrize("working_memory", [0.01, 0.09, 0.15])
def test_the_memory_budget_changes_no_bit(working_memory):
    X = blobs(8000, 32, 20, spread=8, dtype=np.float32)[0]
    expected = KMeans(130, random_state=0, device="cpu").fit(X)
    with config_context(working_memory=working_memory):
        model = KMeans(130, random_state=0, device="cpu").fit(X)
    assert_array_equal(model.cluster_centers_, expected.cluster_centers_)


def test_sparse_rows_are_never_densified():
    rng, n, d = np.random.default_rng(0), 200_000, 1_000_000  # 1.6 TB if they were.
    groups = np.arange(n) % 2
    columns = np.c_[groups, rng.integers(2, d, n)].ravel()
    X = scipy.sparse.csr_array((np.tile([5.0, 1], n), columns, np.arange(0, 2 * n + 1, 2)), (n, d))
    assert_same_partition(KMeans(2, random_state=0, device="cpu").fit(X).labels_, groups)
