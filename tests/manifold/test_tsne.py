"""TSNE finds scikit-learn's pictures, reports their true divergence, and places new rows."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from scipy.special import rel_entr
from sklearn.datasets import load_digits
from sklearn.manifold import TSNE as Reference
from sklearn.manifold import trustworthiness
from sklearn.neighbors import kneighbors_graph
from sklearn.utils import estimator_checks

from gpu_unsup import TSNE
from gpu_unsup._algorithms.embedding.weights import perplexity_weights
from gpu_unsup._algorithms.tsne import repulsion
from gpu_unsup._algorithms.tsne.descent import Schedule, descend
from gpu_unsup._algorithms.tsne.embed import affinities
from gpu_unsup._core import pool
from gpu_unsup._core.device import CPU
from gpu_unsup._core.metric import Metric
from gpu_unsup.kernels.mesh import costs_on
from gpu_unsup.kernels.rows import Rows
from tests.kernels.test_affinities import gaussian_line
from tests.kernels.test_forces import pairs


def groups(n=60, seed=0):
    labels = np.arange(n) % 3
    return np.random.default_rng(seed).normal(size=(n, 5)) + 12 * np.eye(5)[labels], labels


def quick(**options):
    return TSNE(**{"perplexity": 5, "max_iter": 350, "random_state": 0, "device": "cpu"} | options)


def assert_groups_kept(points, labels):
    distances = cdist(points, points) + np.diag(np.full(len(points), np.inf))
    assert np.mean(labels[distances.argmin(axis=1)] == labels) >= 0.97


def joint_affinities(X, perplexity, k):
    P, distances = np.zeros((len(X), len(X))), cdist(X, X) + np.diag(np.full(len(X), np.inf))
    for i, line in enumerate(distances):
        nearest = line.argsort(kind="stable")[:k]
        P[i, nearest] = gaussian_line(line[nearest], perplexity)
    return (P + P.T) / (2 * len(X))


def divergence(P, points):
    similarity = pairs(points, points)[2] - np.eye(len(points))
    return rel_entr(P, similarity / similarity.sum()).sum()


@pytest.fixture
def through_a_mesh(monkeypatch):
    """Make a few hundred rows take the routes of many."""
    monkeypatch.setattr(repulsion, "_ALWAYS_EXACT", 0)
    costs = costs_on(CPU)._replace(pair=(1e6,) * 3, near_pair=(20,) * 3)
    costs = costs._replace(period_for=lambda span, d: 2 << (span - 1).bit_length())  # For a GPU too
    monkeypatch.setattr(repulsion, "costs_on", lambda device: costs)


def test_affinities_are_the_definitions(backend):
    device, X = backend.device, groups()[0]
    rows, seed = Rows(device.put(X), device, 20.0), np.random.RandomState(0)
    graph, _, places, _ = affinities(rows, Metric("euclidean", {}), 5, 16, seed)
    P, places = csr_array(tuple(map(device.read, graph[:3]))).toarray(), device.read(places)
    assert_allclose(P[np.ix_(places, places)], joint_affinities(X, 5, 16), atol=3e-8)


def test_weights_do_not_depend_on_each_lines_unit(backend):
    device, line = backend.device, np.linspace(1, 3, 16)
    distances = device.put(np.outer([1e-290, 1e-160, 1e-99, 1, 1e99, 1e160, 1e300], line))
    weights = device.read(perplexity_weights(distances, 5, device))
    assert_allclose(weights, [gaussian_line(line, 5)] * 7, atol=1e-6)


@pytest.mark.parametrize("method", ["exact", "barnes_hut"])
def test_a_slow_descent_follows_scikit_learns(method):
    """At the usual rate it is chaotic, and only the quality can be compared."""
    options = {"learning_rate": 0.002, "early_exaggeration": 2, "max_iter": 270, "angle": 0}
    options |= {"perplexity": 5, "method": method, "init": groups(30, seed=1)[0][:, 3:].astype("f")}
    ours, theirs = TSNE(**options).fit(groups(30)[0]), Reference(**options).fit(groups(30)[0])
    moved = abs(theirs.embedding_ - options["init"]).max()
    assert_allclose(ours.embedding_, theirs.embedding_, atol=0.02 * moved)
    assert ours.kl_divergence_ == pytest.approx(theirs.kl_divergence_, rel=0.01)
    assert (ours.n_iter_, ours.learning_rate_) == (theirs.n_iter_, theirs.learning_rate_)


@pytest.mark.parametrize("init", ["pca", "random"])
def test_the_start_is_scikit_learns(init):
    options = {"perplexity": 5, "init": init, "learning_rate": 1e-30, "random_state": 3}
    X = groups(20)[0] * [3, 2, 1, 1, 1]
    ours, theirs = (kind(max_iter=250, **options).fit_transform(X) for kind in (TSNE, Reference))
    assert_allclose(ours, theirs, atol=1e-9)


@pytest.mark.usefixtures("through_a_mesh")
@pytest.mark.parametrize("d", [2, 3])
def test_digits_through_a_mesh_are_as_good_as_by_all_pairs(d):
    X = load_digits().data[:300] + np.random.default_rng(0).normal(0, 0.01, (300, 64))
    model, exact = (quick(n_components=d, perplexity=10, angle=a).fit(X) for a in (0.5, 0))
    true = divergence(joint_affinities(X, 10, 31), model.embedding_)
    assert model.kl_divergence_ == pytest.approx(true, rel=0.01)
    assert true < 1.15 * exact.kl_divergence_
    assert trustworthiness(X, model.embedding_) > 0.97


@pytest.mark.usefixtures("through_a_mesh")
def test_a_seed_fixes_the_bits_at_any_thread_count(monkeypatch):
    found = []
    monkeypatch.setattr(pool, "_SMALLEST_TASK", 2000)
    for threads in "1", "2":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        found.append(quick(init="random", max_iter=260).fit_transform(groups(200)[0]))
    assert_array_equal(*found)


def test_a_fit_on_each_device_keeps_groups_and_pickles(backend):
    (X, labels), device = groups(15), backend.device
    model = quick(perplexity=3, max_iter=300, learning_rate=5, device=backend.option)
    points = model.fit_transform(device.put(X))
    assert type(points) is type(device.put(X))
    assert (model.device_, points.dtype) == (device.name, device.xp.float32)
    points = device.read(points)
    assert_groups_kept(points, labels)
    assert model.kl_divergence_ == pytest.approx(
        divergence(joint_affinities(X, 3, 10), points), 1e-3
    )
    new = np.r_[X[:2], groups(3, seed=1)[0]]
    placed = device.read(model.transform(device.put(new)))
    assert_array_equal(placed[:2], points[:2])
    on_host = pickle.loads(pickle.dumps(model)).set_params(device="cpu")
    assert_allclose(on_host.transform(new), placed, atol=0.05 * np.ptp(points))


@pytest.mark.usefixtures("through_a_mesh")
def test_on_a_gpu_an_iteration_is_few_launches_and_seldom_waits(emulated):
    device, rows = emulated.device, Rows(groups(15)[0], CPU, 20.0)
    graph, *_ = affinities(rows, Metric("euclidean", {}), 3, 10, np.random.RandomState(0))
    graph = graph._replace(**{name: device.put(getattr(graph, name)) for name in graph._fields[:3]})
    start, schedule = device.put(rows.values[:, 3:].astype("f")), Schedule(1.0, 0.1, 250, 9, 0, 1.0)
    descend(graph, start, 0 * start, schedule, device, lambda: None)
    assert device.meter.launches["spread_points"] == 250
    assert device.meter.launches.total() <= 11 * 250
    assert device.meter.host_reads < 40


@pytest.mark.parametrize("mesh", [False, True])
def test_new_rows_join_their_groups_whatever_their_batch(mesh, request):
    if mesh:
        request.getfixturevalue("through_a_mesh")
    (X, labels), (new, new_labels) = groups(150), groups(30, seed=1)
    X[7] = X[4]
    model = quick(perplexity=15).fit(X)
    before, batch, fitted = model.embedding_.copy(), np.r_[new, X[:9]], X.copy()
    X[:] = 0  # The model has its own copy.
    placed = model.transform(batch)
    assert_array_equal(labels[cdist(placed[:30], before).argmin(axis=1)], new_labels)
    assert cdist(placed[:30], before).min() > 0
    assert_array_equal(placed[30:], before[:9])
    assert_array_equal(model.transform(fitted), before)
    assert_array_equal(np.vstack([model.transform(row[None]) for row in batch[::7]]), placed[::7])
    assert_array_equal(model.embedding_, before)


@pytest.mark.parametrize("layout", [np.asarray, csr_array])
def test_under_cosine_equal_rows_and_rows_of_zeros_find_their_twins(layout):
    X = np.pad(groups()[0], ((0, 0), (0, 200)))
    X[5] = 0
    model = quick(metric="cosine").fit(layout(X))
    assert_array_equal(model.transform(layout(X[:20])), model.embedding_[:20])


@pytest.mark.parametrize("metric", ["yule", "russellrao", "dice", lambda a, b: float(a[0] != b[0])])
def test_rows_share_a_point_if_they_are_equal_and_not_if_they_are_only_at_0(metric):
    X = np.random.default_rng(0).random((60, 20)) < 0.25
    X[9] = X[3]
    model = quick(metric=metric).fit(X)
    assert len(np.unique(model.embedding_, axis=0)) == len(np.unique(X, axis=0)) == 59
    assert_array_equal(model.transform(X[:20]), model.embedding_[:20])


def test_precomputed_distances_and_graphs_give_the_same_picture():
    X, new = groups()[0], groups(9, seed=1)[0]
    direct = quick(init="random").fit(X)
    for given in cdist(X, X), kneighbors_graph(X, 16, mode="distance"):
        model = quick(init="random", metric="precomputed").fit(given)
        assert model.kl_divergence_ == pytest.approx(direct.kl_divergence_, rel=0.3)
        assert_groups_kept(model.embedding_, groups()[1])
        nearest = cdist(model.transform(cdist(new, X)), model.embedding_).argmin(axis=1)
        assert_array_equal(nearest % 3, np.arange(9) % 3)


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (lambda X: X * 1e-60, {}),
        (lambda X: (X * 1e25).astype("f"), {}),
        (lambda X: X + 1e9, {}),
        (lambda X: np.rint(8 * X + 40).astype(np.uint8), {}),
        (lambda X: np.asfortranarray(X)[:, ::-1], {"metric": "chebyshev"}),
        (csr_array, {"method": "exact"}),
        (lambda X: X[:, :1] - X[:, 1:2], {}),
        (lambda X: X, {"n_components": 40}),
    ],
)
def test_units_layouts_and_widths_do_not_matter(change, options):
    X, labels = groups()
    assert_groups_kept(quick(**options).fit_transform(change(X)), labels)


@pytest.mark.parametrize("X", [np.full((50, 4), 2.0), np.eye(2)])
def test_rows_with_no_structure_get_finite_points(X):
    model = quick(perplexity=1.5).fit(X)
    assert np.isfinite([*model.embedding_.ravel(), model.kl_divergence_]).all()


def test_points_that_exaggeration_draws_together_spread_again():
    X = np.random.default_rng(0).normal(size=(600, 40))
    assert quick(perplexity=100, max_iter=500).fit_transform(X).std(axis=0).min() > 0.5


@pytest.mark.parametrize(("init", "noise"), [("pca", 0), ("random", 0), ("pca", 1e-9)])
def test_a_pile_of_equal_rows_does_not_keep_the_others_from_unfolding(init, noise):
    X = load_digits().data[:300]
    pile = X[0] + np.random.default_rng(0).normal(0, noise, (500, 64))
    alone, beside = (
        trustworthiness(X, quick(init=init, perplexity=10, max_iter=600).fit_transform(rows)[:300])
        for rows in (X, np.r_[X, pile])
    )
    assert beside > alone - 0.005


def test_the_stopping_rules():
    X = groups()[0]
    assert quick(min_grad_norm=1e3).fit(X).n_iter_ == 99
    stuck = {"learning_rate": 1e-30, "min_grad_norm": 0, "max_iter": 1000}
    assert quick(n_iter_without_progress=60, init=X[:, :2], **stuck).fit(X).n_iter_ == 399


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"perplexity": 60}, "less than n_samples"),
        ({"perplexity": 0}, "above 0"),
        ({"angle": 1.5}, "from 0 to 1"),
        ({"init": np.zeros((60, 3))}, r"\(60, 2\)"),
        ({"init": np.full((60, 2), np.nan)}, "finite"),
        ({"metric": "precomputed"}, 'init="random"'),
        ({"metric": "precomputed", "init": "random"}, "square"),
        ({"learning_rate": 1e30}, "Lower learning_rate"),
    ],
)
def test_bad_options_are_refused_by_name(options, cause):
    with pytest.raises(ValueError, match=cause):
        quick(**options).fit(groups()[0])


def test_the_parameters_are_scikit_learns():
    assert TSNE().get_params() == Reference().get_params() | {"device": None}


@estimator_checks.parametrize_with_checks([TSNE(perplexity=2, max_iter=250)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_frames_keep_their_names():
    estimator_checks.check_dataframe_column_names_consistency("TSNE", quick())
    estimator_checks.check_set_output_transform_pandas("TSNE", quick(perplexity=2))


def test_the_exact_method_refuses_a_graph():
    model = TSNE(perplexity=1, metric="precomputed", init="random", method="exact")
    with pytest.raises(TypeError, match="sparse graph"):
        model.fit(csr_array(1 - np.eye(5)))


def test_rows_that_are_all_equal_stay_at_their_start():
    assert not TSNE(perplexity=2, init=np.zeros((9, 2))).fit_transform(np.ones((9, 3))).any()
