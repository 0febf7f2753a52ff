"""What must hold of any mixture, on data that is hard for floating point."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from gpu_unsup import GaussianMixture
from gpu_unsup._algorithms.mixture import em
from gpu_unsup._core import pool
from tests.samples import COVARIANCE_TYPES, assert_same_partition, blobs

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
types = pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)


def fitted(backend, X, k, covariance_type, sample_weight=None, **options):
    options = {"random_state": 0, "device": backend.option, **options}
    model = GaussianMixture(k, covariance_type=covariance_type, **options)
    return model.fit(X, sample_weight=sample_weight)


def full_covariances(model):
    k, d = model.means_.shape
    covariances = model.covariances_.astype(np.float64)
    if model.covariance_type in ("diag", "spherical"):
        covariances = covariances.reshape(k, 1, -1) * np.eye(d)
    return np.broadcast_to(covariances, (k, d, d))


@pytest.fixture
def working_dtypes(monkeypatch):
    """Whether each set of passes that EM asked for was in float64."""
    asked, mixture_passes = [], em.mixture_passes

    def record(rows, precise, **options):
        asked.append("float64" if precise else "float32")
        return mixture_passes(rows, precise=precise, **options)

    monkeypatch.setattr(em, "mixture_passes", record)
    return asked


@types
@pytest.mark.parametrize("seed", range(4))
def test_random_problems(backend, covariance_type, seed):
    rng, dtype = np.random.default_rng(seed), [np.float32, np.float64][seed % 2]
    d, k = rng.choice([1, 2, 5, 18]), rng.integers(1, 5)
    X = blobs(250, d, 3, spread=6, seed=seed, dtype=dtype)[0]
    model = fitted(backend, X, k, covariance_type, init_params="k-means++", tol=0, max_iter=6)
    assert np.all(np.diff(model.lower_bounds_) > -1e-5)

    parts = zip(model.weights_, model.means_, full_covariances(model), strict=True)
    joints = np.stack([np.log(w) + multivariate_normal(m, c).logpdf(X) for w, m, c in parts], 1)
    logs, shares = model.score_samples(X), model.predict_proba(X)
    assert logs.dtype == shares.dtype == model.means_.dtype == model.sample()[0].dtype == dtype
    assert_allclose(logs, logsumexp(joints, axis=1), rtol=1e-4)
    assert_allclose(shares.sum(axis=1), 1, rtol=1e-6)
    assert_array_equal(model.predict(X), shares.argmax(axis=1))


@types
def test_integer_weights_equal_repeated_rows_from_a_given_start(backend, covariance_type):
    X, counts = blobs(150, 3, spread=5)[0], np.random.default_rng(0).integers(0, 4, 150)
    source = fitted(backend, X, 3, covariance_type, max_iter=0)
    start = {
        f"{name}_init": getattr(source, f"{name}_") for name in ("weights", "means", "precisions")
    }
    repeats = X.repeat(counts, axis=0)
    weighted = fitted(backend, X, 3, covariance_type, counts, **start)
    repeated = fitted(backend, repeats, 3, covariance_type, **start)
    for name in "weights_", "means_", "covariances_", "lower_bounds_":
        assert_allclose(getattr(weighted, name), getattr(repeated, name), rtol=1e-10)
    for method in "score", "bic", "aic":
        expected = getattr(repeated, method)(repeats)
        assert getattr(weighted, method)(X, sample_weight=counts) == pytest.approx(expected)


@pytest.mark.parametrize("start", ["kmeans", "k-means++", "random", "random_from_data"])
@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_rows_without_weight_play_no_part(backend, start, unit):
    X, groups = blobs(200, 2, 2, dtype=np.float32)
    model = fitted(backend, X, 2, "full", unit * (groups == 0), init_params=start, max_iter=3)
    assert_allclose(model.weights_ @ model.means_, X[groups == 0].mean(axis=0), rtol=1e-5)
    assert model.weights_.min() > 0.005


@types
def test_ordinary_float32_data_stays_in_float32(backend, covariance_type, working_dtypes):
    X = blobs(400, 6, 3, spread=3, dtype=np.float32)[0]
    single = fitted(backend, X, 3, covariance_type, max_iter=5, tol=0)
    assert working_dtypes == ["float32"]
    double = fitted(backend, X.astype(np.float64), 3, covariance_type, max_iter=5, tol=0)
    assert_allclose(single.covariances_, double.covariances_, atol=1e-4)


@pytest.mark.parametrize("covariance_type", ["full", "tied"])
def test_float32_with_a_total_column_carries_on_in_float64(
    backend, covariance_type, working_dtypes
):
    groups = np.arange(400) % 2
    parts = np.random.default_rng(0).integers(0, 500, (400, 3)) + 4000 * groups[:, None]
    X = np.column_stack([parts, parts.sum(axis=1)])
    single = fitted(backend, X.astype(np.float32), 2, covariance_type)
    assert working_dtypes == ["float32", "float64"]
    assert_same_partition(single.predict(X.astype(np.float32)), groups)
    expected = fitted(backend, X, 2, covariance_type).score_samples(X)
    assert_allclose(single.score_samples(X.astype(np.float32)), expected, rtol=1e-5)


@types
@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 2.0**14), (np.float64, 2.0**30)])
def test_moving_the_origin_changes_nothing(backend, covariance_type, dtype, offset):
    X = (np.rint(blobs(200, 3, 3, spread=3)[0] * 64) / 64).astype(dtype)
    near, far = (fitted(backend, rows, 3, covariance_type) for rows in (X, X + offset))
    assert near.n_iter_ == far.n_iter_
    assert_allclose(far.covariances_, near.covariances_, atol=1e-4)
    assert_allclose(far.score_samples(X + offset), near.score_samples(X), rtol=1e-5)


@pytest.mark.parametrize("start", ["k-means++", "random_from_data"])
def test_a_tied_start_far_from_the_origin(backend, start):
    X = blobs(200, 3, 2)[0] + 1e10
    model = fitted(backend, X, 2, "tied", init_params=start, max_iter=2)
    assert np.isfinite(model.lower_bounds_).all()
    assert_allclose(model.weights_ @ model.means_, X.mean(axis=0), rtol=1e-14)


@types
@pytest.mark.parametrize(
    ("dtype", "exponent"), [("f4", -25), ("f4", 45), ("f8", -150), ("f8", 150)]
)
def test_the_unit_of_measurement_changes_nothing(backend, covariance_type, dtype, exponent):
    X, unit = blobs(200, 3, 3, spread=3, dtype=dtype)[0], 2.0**exponent
    plain, scaled = (
        fitted(backend, rows, 3, covariance_type, reg_covar=0) for rows in (X, X * unit)
    )
    assert_allclose(scaled.predict_proba(X * unit), plain.predict_proba(X), atol=1e-4)


@types
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_start_far_from_the_data_costs_no_precision(backend, covariance_type, dtype):
    X = blobs(200, 3, 1, dtype=dtype)[0]
    far = fitted(backend, X, 1, covariance_type, means_init=np.full((1, 3), 1e12), max_iter=1)
    expected = fitted(backend, X, 1, covariance_type)
    assert_allclose(far.means_, expected.means_, rtol=1e-5)
    assert_allclose(far.covariances_, expected.covariances_, atol=1e-5)


@types
def test_a_far_outlier_spoils_no_other_component(backend, covariance_type):
    X, groups = blobs(200, 3, 2, dtype=np.float32)
    X[0], groups[0] = 1e9, 2
    model = fitted(backend, X, 3, covariance_type)
    labels = model.predict(X)
    assert_same_partition(labels, groups)
    assert_allclose(model.means_[labels[1]], X[labels == labels[1]].mean(axis=0), rtol=1e-5)


@types
def test_a_far_new_row_gets_a_finite_answer(backend, covariance_type):
    X = blobs(100, 3, 2, spread=0.01, dtype=np.float32)[0]
    model, far = fitted(backend, X, 2, covariance_type), np.full((1, 3), 1e14, np.float32)
    assert model.score_samples(far) == pytest.approx(model.score_samples(far.astype(float)), 1e-5)
    assert model.predict_proba(far).sum() == pytest.approx(1)


def test_a_fading_component_keeps_its_small_responsibilities(backend):
    X = np.random.default_rng(0).normal(size=(300, 1)).astype(np.float32)
    start = {"weights_init": [0.5, 0.5], "means_init": [[0], [9]], "precisions_init": [1, 1]}
    model = fitted(backend, X, 2, "spherical", max_iter=1, **start)
    shares = 1 / (1 + np.exp(40.5 - 9 * X[:, 0].astype(float)))
    assert model.weights_[1] == pytest.approx(shares.mean(), rel=1e-4)


@types
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_equal_rows_have_reg_covar_for_their_variance(backend, covariance_type, dtype):
    X = np.tile(np.array([[0.1, 37.3], [5e3, 1 / 7]], dtype), (40, 1))
    model = fitted(backend, X, 2, covariance_type)
    assert_allclose(full_covariances(model), [1e-6 * np.eye(2)] * 2, atol=1e-12)


@types
def test_samples_follow_the_mixture(covariance_type):
    X = blobs(500, 2, 2)[0] @ [[1, 2], [0, 1]] * [1e-4, 1e6]
    model = GaussianMixture(2, covariance_type=covariance_type, reg_covar=0, random_state=0).fit(X)
    rows, components = model.sample(40_000)
    assert_allclose(np.bincount(components) / 40_000, model.weights_, atol=0.01)
    for j, covariance in enumerate(full_covariances(model)):
        scales = np.sqrt(np.diag(covariance))
        own = (rows[components == j] - model.means_[j]) / scales
        assert_allclose(own.T @ own / len(own), covariance / np.outer(scales, scales), atol=0.04)


@pytest.mark.parametrize(
    ("covariance_type", "n", "d", "k"),
    [
        ("full", 40_000, 5, 6),
        ("full", 1500, 150, 3),
        ("tied", 9000, 20, 9),
        ("diag", 3000, 30, 200),
    ],
)
def test_the_thread_count_changes_no_bit(monkeypatch, covariance_type, n, d, k):
    X, results = blobs(n, d, spread=9, dtype=np.float32)[0], set()
    for n_threads in 1, 2, 7:
        monkeypatch.setattr(pool, "thread_count", lambda n=n_threads: n)
        options = {"covariance_type": covariance_type, "max_iter": 3, "random_state": 0}
        model = GaussianMixture(k, device="cpu", **options).fit(X)
        results.add((model.precisions_.tobytes(), model.means_.tobytes(), model.lower_bound_))
    assert len(results) == 1


@pytest.mark.parametrize("start", ["kmeans", "random"])
def test_nothing_the_size_of_rows_by_components_is_stored(start):
    X = blobs(120_000, 2, dtype=np.float32)[0]
    model = GaussianMixture(
        500, covariance_type="diag", init_params=start, max_iter=1, device="cpu"
    )
    model.fit(X[:1000])  # Compiling takes memory too.
    tracemalloc.start()
    model.fit(X).predict(X), model.score_samples(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 120_000 * 500 * 4 / 4
