"""k-means under metric="cosine", against a naive spherical k-means in float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import silhouette_score
from sklearn.metrics.pairwise import cosine_distances
from sklearn.preprocessing import normalize

import gpu_unsup
from gpu_unsup import KMeans, MiniBatchKMeans, choose_k, k_means
from tests.samples import assert_same_partition, blobs

both = pytest.mark.parametrize("Estimator", [KMeans, MiniBatchKMeans])
layouts = pytest.mark.parametrize("layout", [np.asarray, csr_array], ids=["dense", "csr"])
dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])
STARTS = ["k-means++", "k-means||", "random"]


def sample(n=200, d=5):
    """Overlapping groups with rows of many lengths and some of zeros, and weights."""
    rng = np.random.default_rng(0)
    X = blobs(n, d, spread=6.0)[0] * rng.lognormal(0, 2, (n, 1))
    X[10::17] = 0
    return X, rng.integers(0, 4, n).astype(float)


def naive_sums(X, centers, weights):
    labels = (X @ centers.T).argmax(axis=1)
    return ((np.arange(len(centers))[:, None] == labels) * weights) @ normalize(X)


def naive_fit(X, start, weights, n_iter=300):
    centers = normalize(start)
    for _ in range(n_iter):
        centers = normalize(naive_sums(X, centers, weights))
    return centers


def assert_consistent(model, X, weights, given=None, tolerance=1e-10):
    """All that a model reports follows from its unit centres. `given` stands in for `X`."""
    given, centers = X if given is None else given, model.cluster_centers_.astype(np.float64)
    assert_allclose(np.linalg.norm(centers, axis=1), 1, atol=tolerance)
    assert_array_equal(model.labels_, (X @ centers.T).argmax(axis=1))
    assert_array_equal(model.predict(given), model.labels_)
    distances = cosine_distances(X, centers)
    assert_allclose(model.transform(given), distances, atol=tolerance)
    inertia = pytest.approx(weights @ distances.min(axis=1), rel=tolerance)
    assert model.inertia_ == inertia
    assert -model.score(given, sample_weight=weights) == inertia


@layouts
@dtypes
def test_the_fit_is_the_naive_one_whatever_the_lengths(backend, layout, dtype):
    (X, weights), tolerance = sample(), 1e-6 if dtype == np.float32 else 1e-10
    extreme = 1e30 if dtype == np.float32 else 1e300
    given = layout((X * np.resize([1, extreme, 1 / extreme], (len(X), 1))).astype(dtype))
    model = KMeans(4, init=X[:4] * extreme, tol=0, metric="cosine", device=backend.option)
    model.fit(given, sample_weight=weights)
    assert model.cluster_centers_.dtype == model.transform(given).dtype == dtype
    assert_allclose(model.cluster_centers_, naive_fit(X, X[:4], weights), atol=tolerance)
    assert_consistent(model, X, weights, given, tolerance)


@both
@layouts
@pytest.mark.parametrize("init", [*STARTS, lambda X, k, random_state: 9 * np.eye(k, 5)])
def test_every_start(Estimator, layout, init):
    X, weights = sample()
    model = Estimator(4, init=init, n_init=2, random_state=0, metric="cosine")
    assert_consistent(model.fit(layout(X), sample_weight=weights), X, weights)
    best = KMeans(4, n_init=5, random_state=0, metric="cosine").fit(X, sample_weight=weights)
    assert model.inertia_ < 1.25 * best.inertia_


@layouts
def test_a_stream_points_along_the_sum_of_each_centres_rows(backend, layout):
    X, weights = sample()
    model = MiniBatchKMeans(
        4, init=X[:4], reassignment_ratio=0, metric="cosine", device=backend.option
    )
    centers, sums = normalize(X[:4]), 0
    for batch in np.array_split(np.arange(len(X)), 3):
        model.partial_fit(layout(X[batch]), sample_weight=weights[batch])
        sums = sums + naive_sums(X[batch], centers, weights[batch])
        centers = normalize(sums)
        assert_allclose(model.cluster_centers_, centers, atol=1e-12)
    assert_consistent(model, X[batch], weights[batch])
    assert_allclose(model.partial_fit(layout(0 * X[:9])).cluster_centers_, centers, atol=1e-12)
    assert model.inertia_ == 9


@both
@pytest.mark.parametrize("init", STARTS)
@pytest.mark.filterwarnings("error")
def test_rows_of_zeros_never_become_centres(Estimator, init):
    X = np.r_[np.zeros((300, 3)), np.tile(np.eye(3), (10, 1))]
    options = {"reassignment_ratio": 0.99} if Estimator is MiniBatchKMeans else {}
    model = Estimator(3, init=init, n_init=5, random_state=0, metric="cosine", **options).fit(X)
    assert_consistent(model, X, np.ones(len(X)))


def test_rows_that_cancel_leave_their_centre_where_it_was():
    X, start = np.array([[0.3, 0.1], [-0.9, -0.3]], np.float32), [[0, 5]]
    lloyd = KMeans(1, init=start, metric="cosine").fit(X)
    for model in lloyd, MiniBatchKMeans(1, init=start, metric="cosine").partial_fit(X):
        assert_array_equal(model.cluster_centers_, [[0, 1]])
        assert model.inertia_ == pytest.approx(2)


def test_an_empty_cluster_takes_the_farthest_direction(backend):
    X = np.array([[0, 0], [1, 0], [900, 9], [1e-3, 1e-3]])
    model = KMeans(2, init=[[1, 0], [-1, 0]], metric="cosine", device=backend.option).fit(X)
    assert model.labels_.tolist() == [0, 0, 0, 1]
    assert_allclose(model.cluster_centers_[1], np.sqrt([0.5, 0.5]))


@dtypes
def test_too_few_directions_end_soon_with_a_warning(dtype):
    X = np.r_[np.zeros((1, 3)), np.tile(np.diag([3.0, 7.0, 1.0])[:2], (20, 1))].astype(dtype)
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(2\)"):
        model = KMeans(4, tol=0, random_state=0, metric="cosine").fit(X)
    assert model.n_iter_ < 5
    assert_consistent(model, X, np.ones(len(X)))


@dtypes
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_parallel_rows_do_not_keep_a_fit_going(dtype):
    rng = np.random.default_rng(0)
    X = (np.tile(rng.normal(size=(2, 7)), (100, 1)) * rng.lognormal(size=(200, 1))).astype(dtype)
    model = KMeans(5, random_state=0, metric="cosine").fit(X)
    assert model.n_iter_ < 5
    assert model.inertia_ < 1e-10


def test_tol_is_a_share_of_the_variance_of_the_directions():
    X = sample()[0]
    steps = [naive_fit(X, X[:4], 1, n_iter) for n_iter in range(4)]
    shift = np.square(steps[3] - steps[2]).sum() / normalize(X[X.any(axis=1)]).var(axis=0).mean()
    fits = [KMeans(4, init=X[:4], tol=shift * by, metric="cosine").fit(X) for by in (1.001, 0.999)]
    assert fits[0].n_iter_ == 3 < fits[1].n_iter_


def test_the_estimated_inertia_is_of_cosine_distances():
    X, weights = sample(2000)
    model = MiniBatchKMeans(4, compute_labels=False, random_state=0, metric="cosine")
    estimate = model.fit(X, sample_weight=weights).inertia_
    assert estimate == pytest.approx(-model.score(X, sample_weight=weights), rel=0.1)


def test_the_lengths_of_edited_centres_do_not_count():
    X = sample()[0]
    model = KMeans(4, random_state=0, metric="cosine").fit(X)
    model.cluster_centers_ = model.cluster_centers_ * [[1], [50], [0.1], [3]]
    assert_array_equal(model.predict(X), model.labels_)


@both
@layouts
@dtypes
def test_bad_input(Estimator, layout, dtype):
    X, model = sample()[0].astype(dtype), Estimator(2, metric="cosine")
    with pytest.raises(ValueError, match="no direction to start from"):
        model.fit(layout(X), sample_weight=~X.any(axis=1))
    with pytest.raises(ValueError, match="no direction to start from"):
        model.fit(layout(0 * X))
    with pytest.raises(ValueError, match="Row 1 of init is all zeros"):
        Estimator(2, init=X[9:11], metric="cosine").fit(layout(X))
    with pytest.raises(ValueError, match="'euclidean', 'cosine'"):
        Estimator(2, metric="manhattan").fit(layout(X))
    model.fit(layout(X))
    for value, name in (np.nan, "NaN"), (np.inf, "infinity"):
        X[7, 2] = value
        for method in model.fit, model.predict, model.transform, model.score:
            with pytest.raises(ValueError, match=f"{name}.*row 7, column 2"):
                method(layout(X))


def test_the_function_takes_the_metric():
    X = sample()[0]
    centers = k_means(X, 4, init=X[:4], tol=0, metric="cosine")[0]
    assert_allclose(centers, naive_fit(X, X[:4], 1))


@pytest.mark.parametrize("criterion", [None, "elbow"])
def test_choose_k_follows_the_metric(criterion):
    X, groups = blobs(spread=0.3)
    X *= np.random.default_rng(0).lognormal(0, 2, (len(X), 1))
    model = KMeans(n_init=3, random_state=0, metric="cosine")
    choice = choose_k(model, X, [3, 4, 5], criterion, verbose=False)
    assert_same_partition(choice.best_estimator.labels_, groups)
    inertia = cosine_distances(X, choice.best_estimator.cluster_centers_).min(axis=1).sum()
    expected = inertia if criterion else silhouette_score(X, groups, metric="cosine")
    assert choice.scores[1] == pytest.approx(expected)


def test_a_saved_stream_carries_on(tmp_path):
    X = sample()[0].astype(np.float32)
    model = MiniBatchKMeans(4, random_state=0, metric="cosine").partial_fit(X[:100])
    gpu_unsup.save(model, tmp_path / "model")
    loaded = gpu_unsup.load(tmp_path / "model").partial_fit(X[100:])
    assert_array_equal(loaded.cluster_centers_, model.partial_fit(X[100:]).cluster_centers_)
    assert_array_equal(loaded.transform(X), model.transform(X))
