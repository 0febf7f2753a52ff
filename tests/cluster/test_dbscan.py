"""DBSCAN gives scikit-learn's labels, numbering and border rows included."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import cluster, config_context
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.utils import estimator_checks

from gpu_unsup import DBSCAN, KMeans, dbscan, k_distances
from gpu_unsup._algorithms.neighbors import reach
from tests.neighbors.cases import NAMES, case
from tests.samples import blobs


@estimator_checks.parametrize_with_checks([DBSCAN()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def assert_is_scikit_learns(model, distances, weights=None):
    expected = cluster.DBSCAN(model.eps, min_samples=model.min_samples, metric="precomputed")
    expected.fit(distances, sample_weight=weights)
    assert_array_equal(model.labels_, expected.labels_, strict=True)
    assert_array_equal(model.core_sample_indices_, expected.core_sample_indices_, strict=True)


def assert_predicts(model, new, distances):
    core = model.core_sample_indices_
    reaching = np.where(distances[:, core] <= model.eps, model.labels_[core], 10**6)
    lowest = reaching.min(axis=1, initial=10**6)
    assert_array_equal(model.predict(new), np.where(lowest < 10**6, lowest, -1), strict=True)


def dense(matrix):
    return matrix.toarray() if scipy.sparse.issparse(matrix) else matrix


@pytest.fixture
def in_many_blocks(monkeypatch):
    monkeypatch.setattr(reach, "_FEWEST_EDGES_TO_SHRINK", 0)
    with config_context(working_memory=0.1):
        yield


@pytest.mark.usefixtures("in_many_blocks")
@pytest.mark.parametrize("name", NAMES)
def test_every_metric_and_layout(backend, name):
    for seed in range(6 if backend.name == "cpu" else 2):
        given, rng = case(name, seed=seed), np.random.default_rng(seed)
        weights = [None, rng.integers(-1, 6, 70), rng.integers(0, 5, 70) / 2][seed % 3]
        model = DBSCAN(given.radius(0.04 + seed / 100), min_samples=4 + seed // 3, **given.options)
        model.set_params(device=backend.option).fit(given.X, sample_weight=weights)
        assert_is_scikit_learns(model, given.own_distances, weights)
        assert type(model.components_) is type(given.X)
        expected = dense(given.X)[model.core_sample_indices_]
        assert_array_equal(dense(model.components_), expected, strict=True)
        assert_predicts(model, given.new, given.new_distances)


@pytest.mark.parametrize(("d", "p"), [(1, 2), (2, 2), (3, 1), (3, np.inf), (8, 2), (50, 2)])
def test_larger_data_from_noise_to_one_cluster(d, p):
    X = blobs(1500, d, k=6, seed=d, dtype=np.float32)[0].round(1)
    distances = cdist(X, X, "minkowski", p=p)
    for share, min_samples in (
        (0.001, 1),
        (0.001, 2),
        (0.004, 9),
        (0.05, 130),
        (0.6, 5),
        (0.01, 2000),
    ):
        eps = max(
            np.quantile(distances, share, method="lower"), 1e-3
        )  # Many pairs are exactly at it.
        model = DBSCAN(eps, min_samples=min_samples, metric="minkowski", p=p).fit(X)
        assert_is_scikit_learns(model, distances)
        assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.usefixtures("in_many_blocks")
@pytest.mark.parametrize("seed", range(8))
def test_one_way_edges_stored_zeros_and_a_missing_diagonal(seed):
    rng = np.random.default_rng(seed)
    near = np.abs(np.subtract.outer(*2 * [rng.permutation(150)])) < 3 + 5 * seed
    graph = scipy.sparse.csr_array(near & (rng.random((150, 150)) < 0.6), dtype=np.float32)
    graph.data[:] = rng.integers(0, 6, graph.nnz) / 10
    full = np.where(np.eye(150), np.float32(0), np.float32(9))
    full[np.repeat(np.arange(150), np.diff(graph.indptr)), graph.indices] = graph.data
    for X in graph, full:
        model = DBSCAN(0.3, min_samples=3 + 4 * seed, metric="precomputed").fit(X)
        assert_is_scikit_learns(model, X)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_largest_float_may_stand_for_no_edge(backend, dtype):
    near = case("euclidean").own_distances <= 1
    X = np.where(near, dtype(0.3), np.finfo(dtype).max)
    model = DBSCAN(0.3, min_samples=4, metric="precomputed", device=backend.option).fit(X)
    assert_array_equal(
        model.labels_,
        cluster.DBSCAN(0.5, min_samples=4, metric="precomputed").fit_predict(1 - near),
    )
    assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize(("d", "metric"), [(2, "euclidean"), (20, "euclidean"), (2, "chebyshev")])
def test_weights_that_add_up_to_min_samples_do_so_in_any_order(backend, d, metric):
    group = np.repeat(np.arange(5), sizes := np.array([6, 7, 10, 13, 10]))
    weights = (1 / sizes * [1, 1, 1, 1, 1 - 1e-9])[group]
    model = DBSCAN(min_samples=1, metric=metric, device=backend.option)
    labels = model.fit_predict(np.outer(group, np.ones(d)), sample_weight=weights)
    assert_array_equal(labels, np.where(group < 4, group, -1))


@pytest.mark.parametrize("eps", [0.3, 1, 1.2])
def test_rows_of_zeros_under_cosine(backend, eps):
    X = np.array([[0, 0], [1, 0.2], [0, 0], [1, 0.3], [-1, -0.1], [0, 0]])
    distances = np.nan_to_num(cdist(X, X, "cosine"), nan=1) * (1 - np.eye(6))
    weights = np.array([1, 1, 3, 1, 1, 1])
    model = DBSCAN(eps, min_samples=2, metric="cosine", device=backend.option)
    assert_is_scikit_learns(model.fit(X, sample_weight=weights), distances, weights)
    assert_predicts(model, np.zeros((1, 2)), np.ones((1, 6)))


@pytest.mark.parametrize("name", [name for name in NAMES if name != "callable"])
def test_k_distances_are_where_rows_become_core(backend, name):
    given = case(name)
    options = {"min_samples": 6, "device": backend.option, **given.options}
    found = k_distances(given.X, **options)
    assert_allclose(found, np.sort(given.own_distances)[:, 5], atol=1e-9, strict=True)
    for eps in found[: 4 if backend.name == "cpu" else 1]:
        for near in eps, np.nextafter(eps, 0) - 1e-14 * (name == "haversine"):
            core, _ = dbscan(given.X, near, **options)
            assert_array_equal(core, np.flatnonzero(found <= near))


@pytest.mark.parametrize("name", ["cosine", "csr"])
def test_k_distances_in_blocks(name):
    given = case(name)
    with config_context(working_memory=0.002):
        found = k_distances(given.X, 6, **given.options)
    assert_allclose(found, np.sort(given.own_distances)[:, 5], atol=1e-9)


def test_predict_keeps_the_scale_that_all_rows_gave():
    X, new = np.split(np.r_[[[90, 0]], blobs(99, 2)[0]], [80])
    model = DBSCAN(0.15, metric="seuclidean").fit(X)
    assert 0 not in model.core_sample_indices_
    assert_predicts(model, new, cdist(new, X, "seuclidean", V=X.var(axis=0, ddof=1)))


def test_two_moons_which_k_means_cannot_separate(backend):
    X, moon = make_moons(300, noise=0.08, random_state=42)
    labels = DBSCAN(0.2, min_samples=5, device=backend.option).fit_predict(X)
    assert_array_equal(labels, cluster.DBSCAN(0.2, min_samples=5).fit_predict(X))
    assert adjusted_rand_score(moon, labels) > 0.95
    assert adjusted_rand_score(moon, KMeans(2, n_init=10, random_state=42).fit_predict(X)) < 0.5


def test_float32_metres_far_from_the_origin(backend):
    street = np.arange(120) // 6
    X = np.c_[np.arange(120) + 6 * street + 500_000, np.full(120, 5_200_000)].astype(np.float32)
    model = DBSCAN(1.5, min_samples=2, algorithm="brute", device=backend.option)
    assert_array_equal(model.fit_predict(X), street)


def test_eps_copied_from_a_measured_distance(backend):
    X = np.outer(np.arange(30), [1.0, 1, 1])
    model = DBSCAN(np.sqrt(3), min_samples=2, device=backend.option)  # Its square is under 3.
    assert not model.fit_predict(X).any()
    assert not model.set_params(metric="precomputed").fit_predict(cdist(X, X)).any()


@pytest.mark.parametrize(("metric", "n"), [("euclidean", 12_000), ("chebyshev", 3_000)])
def test_memory_does_not_grow_with_the_neighbours(metric, n, monkeypatch):
    monkeypatch.setattr(reach, "_FEWEST_EDGES_TO_SHRINK", 0)
    side = np.arange(n) % 2
    X = np.random.default_rng(0).normal(size=(n, 2)) + 100 * side[:, None]
    model = DBSCAN(20, metric=metric, device="cpu").fit(X[:300])
    with config_context(working_memory=8):
        tracemalloc.start()
        model.fit(X)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert_array_equal(model.labels_, side)
    assert peak < 12 * 2**20  # The lists would take 36 MB and 576 MB.


def test_device_arrays_give_device_results_and_host_pickles(gpu_backend):
    device, X = gpu_backend.device, blobs(100, 2, dtype=np.float32)[0]
    rows, expected = device.put(X), cluster.DBSCAN(0.8).fit_predict(X)
    model = DBSCAN(0.8).fit(rows, sample_weight=device.put(np.ones(100)))
    assert model.device_ == device.name
    for result in model.labels_, model.components_, model.predict(rows), k_distances(rows):
        assert type(result) is type(rows)
    assert_array_equal(model.predict(X), expected)

    saved = pickle.dumps(model)
    assert type(rows).__module__.partition(".")[0].encode() not in saved
    loaded = pickle.loads(saved)
    assert_array_equal(loaded.predict(X), expected)
    assert_array_equal(device.read(loaded.predict(rows)), expected)


@pytest.mark.parametrize("metric", ["euclidean", "chebyshev"])
def test_later_edits_change_no_prediction(metric):
    X = blobs(100, 2)[0]
    rows = X.copy()
    model = DBSCAN(0.8, metric=metric).fit(rows)
    expected = model.labels_.copy()
    rows[:], model.labels_[:] = 0, 7
    assert_array_equal(model.set_params(eps=50).predict(X), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X: DBSCAN(0).fit(X), "'eps'"),
        (lambda X: DBSCAN(np.nan).fit(X), "'eps'"),
        (lambda X: DBSCAN(min_samples=0).fit(X), "'min_samples'"),
        (lambda X: DBSCAN().fit(X, sample_weight=-1e70), "at least -1e\\+60"),
        (lambda X: DBSCAN(metric="precomputed").fit(X), "must be square"),
        (lambda X: DBSCAN(metric="precomputed").fit(-X[:2]), "Negative values"),
        (lambda X: DBSCAN(metric="haversine").fit(40 * X), "degrees"),
        (lambda X: k_distances(X, 7), "more than the 6 rows"),
        (lambda X: k_distances(X, 1.5), "'min_samples'"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(np.ones((6, 2)))


def test_a_p_given_twice_is_taken_from_metric_params_with_a_warning():
    model = DBSCAN(1.5, min_samples=2, metric="minkowski", p=2, metric_params={"p": 1})
    with pytest.warns(SyntaxWarning, match="p is found in metric_params"):
        assert model.fit_predict([[0, 0], [1, 1]]).tolist() == [-1, -1]
