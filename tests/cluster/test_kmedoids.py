"""KMedoids ends where no swap improves it, by float64 brute force on the whole matrix."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import haversine_distances

from gpu_unsup import KMedoids, config_context
from gpu_unsup._algorithms.medoids import costs, search, state
from gpu_unsup._algorithms.medoids.starts import priority_sample
from gpu_unsup._core import pool
from tests.kernels.test_swaps import naive_distances, swapped_losses
from tests.samples import assert_same_partition, blobs, documents


@pytest.fixture
def no_matrix(monkeypatch):
    monkeypatch.setattr(costs, "_MOST_ROWS_STORED", 0)


def true_distances(X, metric):
    X = (X.toarray() if hasattr(X, "toarray") else X).astype(np.float64)
    if metric == "precomputed":
        return X
    return haversine_distances(X) if metric == "haversine" else naive_distances(X, X, metric)


def fit_and_check(X, k, metric="euclidean", weights=None, D=None, **options):
    model = KMedoids(k, metric, **{"random_state": 0, "device": "cpu", **options})
    medoids = model.fit(X, sample_weight=weights).medoid_indices_
    D = true_distances(X, metric) if D is None else D
    weights = np.ones(len(D)) if weights is None else weights
    least = D[:, medoids].min(axis=1)
    assert len(set(medoids)) == k
    assert weights[medoids].all()
    assert model.inertia_ == pytest.approx(weights @ least, rel=1e-9, abs=0)
    assert_allclose(D[np.arange(len(D)), medoids[model.labels_]], least, rtol=1e-9, atol=1e-15)
    assert swapped_losses(D, medoids, weights, weights > 0).min() >= model.inertia_ * (1 - 1e-9)
    return model


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "manhattan", "cosine", "haversine"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tuned_metrics(monkeypatch, metric, dtype):
    monkeypatch.setattr(search, "_FEWEST_CANDIDATES", 256)
    X = blobs(700, 2 if metric == "haversine" else 14, k=6, spread=3, dtype=dtype)[0] / 20
    model = fit_and_check(X, 9, metric)
    expected = true_distances(X, metric)[:, model.medoid_indices_]
    assert_array_equal(model.cluster_centers_, X[model.medoid_indices_], strict=True)
    assert model.transform(X).dtype == dtype
    assert_allclose(model.transform(X), expected, rtol=1e-4, atol=1e-7)
    assert_array_equal(model.predict(X), model.labels_)
    assert model.score(X) == -model.inertia_


@pytest.mark.parametrize(("metric", "working_memory"), [("cosine", 1024), ("euclidean", 1)])
def test_wide_rows_with_and_without_room_for_their_matrix(metric, working_memory):
    with config_context(working_memory=working_memory):
        fit_and_check(blobs(520, 130, spread=20, dtype=np.float32)[0], 6, metric)


@pytest.mark.parametrize("working_memory", [1024, 0.05])
@pytest.mark.parametrize("metric", ["chebyshev", "seuclidean", "mahalanobis"])
def test_other_metrics_with_and_without_room_for_their_matrix(metric, working_memory):
    X = blobs(120, 3)[0]
    D = cdist(X, X, metric, **({"V": X.var(axis=0, ddof=1)} if metric == "seuclidean" else {}))
    if metric == "mahalanobis":
        D = cdist(X, X, metric, VI=np.linalg.inv(np.cov(X.T)))
    with config_context(working_memory=working_memory):
        model = fit_and_check(X, 5, metric, D=D)
    assert_allclose(model.transform(X[:2]), D[:2, model.medoid_indices_])


def test_many_rows_are_labelled_in_parts():
    X = blobs(40_000, 3)[0]
    model = KMedoids(9, "manhattan", random_state=0).fit(X[:200])
    distances = cdist(X, model.cluster_centers_, "cityblock")
    with config_context(working_memory=4):
        assert_array_equal(model.predict(X), distances.argmin(axis=1))
        assert model.score(X) == pytest.approx(-distances.min(axis=1).sum())


def test_a_callable_with_parameters():
    X = blobs(40, 3)[0]
    D = cdist(X, X, "minkowski", p=3) ** 3
    fit_and_check(X, 3, lambda a, b, p: np.sum(abs(a - b) ** p), D=D, metric_params={"p": 3})


@pytest.mark.parametrize(("metric", "working_memory"), [("cosine", 1024), ("manhattan", 0.05)])
def test_sparse_rows(metric, working_memory):
    X = documents(100)
    with config_context(working_memory=working_memory):
        model = fit_and_check(X, 4, metric)
    assert_array_equal(model.predict(X.toarray()), model.labels_)
    assert_allclose(
        model.transform(X), true_distances(X, metric)[:, model.medoid_indices_], 0, 1e-9
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_precomputed_costs_need_not_be_a_metric(dtype):
    D = np.random.default_rng(0).random((300, 300)).astype(dtype) * (1 - np.eye(300, dtype=dtype))
    model = fit_and_check(D, 7, "precomputed")
    assert model.cluster_centers_ is None
    assert_array_equal(model.transform(D[:5]), D[:5, model.medoid_indices_], strict=True)
    assert_array_equal(model.predict(D[:5]), model.labels_[:5])


@pytest.mark.parametrize(
    "case", ["rows", "manhattan", "precomputed", "sparse", "build", "clara", "pam"]
)
def test_each_route_on_a_gpu(gpu_backend, case, no_matrix):
    X = blobs(40, 3, dtype=np.float32)[0]
    X, options = {
        "rows": (X, {"init": "k-medoids++"}),
        "manhattan": (X, {"metric": "manhattan"}),
        "precomputed": (cdist(X, X), {"metric": "precomputed"}),
        "sparse": (documents(30, 20), {}),
        "build": (X, {"init": "build"}),
        "clara": (cdist(X, X), {"metric": "precomputed", "method": "clara", "sample_size": 20}),
        "pam": (X, {"method": "pam"}),
    }[case]
    found, expected = (
        KMedoids(3, random_state=0, device=device, **options).fit(X)
        for device in (gpu_backend.option, "cpu")
    )
    assert found.device_ == gpu_backend.device.name
    assert found.inertia_ == pytest.approx(expected.inertia_)
    assert_same_partition(found.labels_, expected.labels_)


def awkward(rng, n):
    """Rows that strain float32, or whose distances tie."""
    X = rng.normal(size=(n, rng.choice([1, 2, 20])))
    kind = rng.integers(6)
    if kind == 0:
        return np.round(X * 2)
    if kind == 1:
        return X + 1e5
    if kind == 2:
        X[0] = 1e12
    if kind == 3:
        X = X * 1e-3 + 1e3 * rng.integers(3, size=(n, 1))
    return X * rng.choice([1e-25, 1e25]) if kind == 4 else X


@pytest.mark.filterwarnings("ignore:Only . of the")
@pytest.mark.parametrize("seed", range(40))
def test_awkward_rows_and_weights(seed, no_matrix):
    rng = np.random.default_rng(seed)
    n, k = rng.choice([9, 60, 400]), rng.choice([1, 2, 5, 9])
    X = awkward(rng, n).astype(rng.choice([np.float32, np.float64]))
    weights = [None, rng.integers(1, 4, n) * 1.0, 10 ** rng.uniform(-30, 30, n)][seed % 3]
    metric = rng.choice(["euclidean", "sqeuclidean", "manhattan"])
    start = rng.choice(["random", "k-medoids++", "build", "heuristic"])
    fit_and_check(X, k, str(metric), weights, init=str(start), random_state=seed)


def test_a_gain_too_small_for_float32_is_found(no_matrix):
    X = np.array([-1, 0, 1e-8, 2e-8, 1], np.float64)[:, None]
    assert KMedoids(1, init=[1]).fit(X).medoid_indices_.tolist() == [2]


def test_float32_shortlists_few_candidates(monkeypatch):
    tried, make_swaps = [], state.make_swaps
    monkeypatch.setattr(state, "make_swaps", lambda *a: tried.append(len(a[0])) or make_swaps(*a))
    X = np.repeat(blobs(400, 100, k=1, dtype=np.float32)[0] + 1000, 3, axis=0)
    model = KMedoids(4, random_state=0, device="cpu").fit(X)
    tried.clear()
    assert model.set_params(init=model.medoid_indices_).fit(X).n_iter_ == 1
    assert sum(tried) < 10


def test_iris_reaches_the_known_medoids():
    model = fit_and_check(load_iris().data, 3, method="pam", init="build")
    assert sorted(model.medoid_indices_) == [7, 78, 112]


def test_pam_makes_the_best_swap_and_warns_at_max_iter():
    X = blobs(600, 2)[0]
    losses = swapped_losses(cdist(X, X), np.arange(4), np.ones(600))
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        model = KMedoids(4, method="pam", init=np.arange(4), max_iter=1).fit(X)
    assert (model.n_iter_, model.inertia_) == (1, pytest.approx(losses.min()))


def test_the_starts():
    X = blobs(80, 2)[0]
    D, greedy = cdist(X, X), []
    for _ in range(4):
        least = D[:, greedy].min(axis=1, initial=np.inf, keepdims=True)
        greedy.append(np.minimum(D, least).sum(axis=0).argmin())
    for init, expected in ("build", greedy), ("heuristic", D.sum(axis=0).argsort()[:4]):
        assert_array_equal(KMedoids(4, init=init, max_iter=0).fit(X).medoid_indices_, expected)
    X, groups = blobs(200, 8, k=6, spread=0.01)
    start = KMedoids(6, init="k-medoids++", max_iter=0, random_state=0)
    assert_same_partition(start.fit_predict(X), groups)


def test_small_problems_reach_the_best_loss():
    X = blobs(14, 2, k=3)[0]
    D = cdist(X, X)
    best = min(D[:, chosen].min(axis=1).sum() for chosen in combinations(range(14), 3))
    assert KMedoids(3, random_state=0).fit(X).inertia_ == pytest.approx(best)


@pytest.mark.parametrize("seed", range(5))
def test_rare_values_among_copies_get_their_own_medoids(seed, no_matrix):
    groups = np.repeat(np.arange(4), [200, 5, 5, 5])
    model = fit_and_check(10.0 * np.eye(4)[groups], 4, random_state=seed)
    assert model.inertia_ == 0
    assert_same_partition(model.labels_, groups)


def test_too_few_distinct_rows_warn():
    with pytest.warns(ConvergenceWarning, match="Only 2 of the 3"):
        fit_and_check(np.repeat([[0.0], [1.0]], 5, axis=0), 3)


@pytest.mark.parametrize("n", [50, 600])
def test_rows_of_no_weight_or_no_direction_are_not_medoids(n):
    X, weights = blobs(n, 3)[0], np.arange(n) % 3 * 1.0
    fit_and_check(X, 4, weights=weights)
    padded = np.vstack([X, np.zeros((n, 3))])
    model = KMedoids(4, "cosine", random_state=0).fit(padded)
    alone = fit_and_check(X, 4, "cosine", init=model.medoid_indices_, max_iter=1)
    assert model.inertia_ == pytest.approx(alone.inertia_ + n)


@pytest.mark.parametrize("init", ["random", np.array([2999, 5, 77, 0])])
def test_clara_labels_every_row_at_nearly_the_same_loss(init):
    X, groups = blobs(3000, 3)
    model = KMedoids(4, method="clara", sample_size=600, init=init, random_state=0).fit(X)
    assert model.inertia_ == pytest.approx(cdist(X, model.cluster_centers_).min(axis=1).sum())
    assert model.inertia_ < 1.05 * KMedoids(4, random_state=0).fit(X).inertia_
    assert_same_partition(model.labels_, groups)
    if not isinstance(init, str):
        assert_array_equal(model.set_params(max_iter=0).fit(X).medoid_indices_, init)


def test_a_sample_keeps_heavy_rows_and_the_total_weight():
    weights = np.r_[1000.0, 0, np.ones(4000)]
    chosen, shares = priority_sample(weights, 400, np.random.RandomState(0))
    assert (len(set(chosen)), chosen[0], shares[0]) == (400, 0, 1000)
    assert chosen[1] > 1
    assert shares.sum() == pytest.approx(5000, rel=0.15)


def test_threads_do_not_change_the_result(monkeypatch):
    X, found = blobs(2500, 13, k=3, dtype=np.float32)[0], []
    for count in 1, 3:
        monkeypatch.setattr(pool, "thread_count", lambda count=count: count)
        model = KMedoids(30, random_state=0, device="cpu").fit(X)
        found.append((model.medoid_indices_.tolist(), model.inertia_))
    assert found[0] == found[1]
