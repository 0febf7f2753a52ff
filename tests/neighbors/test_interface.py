"""The estimators and graphs work wherever scikit-learn's do, and refuse bad input clearly."""

import pickle
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster, config_context, neighbors
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import gpu_unsup
from gpu_unsup import DBSCAN, KNeighborsTransformer, NearestNeighbors
from gpu_unsup._algorithms.neighbors import approximate
from gpu_unsup._core.device import CPU
from gpu_unsup._core.intake import to_host
from gpu_unsup._core.output import Recipient
from tests.kernels.cuda.offline import require_cupy
from tests.kernels.cuda.signatures import signature_of
from tests.samples import blobs

X, NEW = np.split(blobs(n=90, d=3)[0], [80])


@estimator_checks.parametrize_with_checks(
    [
        NearestNeighbors(),
        NearestNeighbors(metric="precomputed"),
        KNeighborsTransformer(approximate=True),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
    ],
)
def test_scikit_learn_checks_of_frames(check):
    check("KNeighborsTransformer", KNeighborsTransformer())


def assert_same_graph(ours, theirs, ordered=True):
    assert (type(ours), ours.shape, ours.dtype) == (type(theirs), theirs.shape, theirs.dtype)
    if not ordered:
        ours, theirs = ours.sorted_indices(), theirs.sorted_indices()
    assert_array_equal(ours.indptr, theirs.indptr)
    assert_array_equal(ours.indices, theirs.indices)
    assert_allclose(ours.data, theirs.data)


@pytest.mark.parametrize(
    ("mode", "interface"), [("distance", "sparray"), ("connectivity", "spmatrix")]
)
def test_graphs_are_scikit_learns(mode, interface):
    def graphs(library):
        model = library.NearestNeighbors(radius=2).fit(X)
        transformer = library.KNeighborsTransformer(mode=mode, n_neighbors=3)
        yield transformer.fit_transform(X), True
        yield transformer.transform(NEW), True
        for queries in None, X, NEW:
            yield model.kneighbors_graph(queries, mode=mode), True
            graph = model.radius_neighbors_graph(queries, mode=mode, sort_results=True)
            yield graph, mode == "distance"
        for rows, own in (X, False), (X, "auto"), (model, True):
            yield library.kneighbors_graph(rows, 3, mode=mode, include_self=own), True
            yield library.radius_neighbors_graph(rows, 2, mode=mode, include_self=own), False

    with config_context(sparse_interface=interface):
        for (ours, ordered), (theirs, _) in zip(graphs(gpu_unsup), graphs(neighbors), strict=True):
            assert_same_graph(ours, theirs, ordered)


@pytest.mark.parametrize(
    "options",
    [
        {"p": 1},
        {"p": np.inf},
        {"p": 3},
        {"metric": "l2"},
        {"metric_params": {"w": [1, 2, 3]}},
        {"metric": "seuclidean", "metric_params": {"V": [1, 2, 3]}},
    ],
)
def test_metric_parameters_are_scikit_learns(options):
    ours, theirs = (lib.NearestNeighbors(**options).fit(X) for lib in (gpu_unsup, neighbors))
    assert ours.effective_metric_ == theirs.effective_metric_
    assert ours.effective_metric_params_ == theirs.effective_metric_params_
    assert_allclose(ours.kneighbors(NEW), theirs.kneighbors(NEW))


@pytest.mark.parametrize(
    "metric", sorted(set(neighbors.VALID_METRICS["ball_tree"]) - {"haversine"})
)
def test_every_name_that_the_trees_of_scikit_learn_take(metric):
    rows = np.c_[np.ones(40), np.random.default_rng(0).random((40, 9)) < 0.5]
    params = {
        "mahalanobis": {"V": np.eye(10) + 0.5},
        "pyfunc": {"func": lambda a, b: abs(a - b).sum()},
        "seuclidean": {"V": np.arange(1.0, 11)},
    }
    options = {"metric": metric, "metric_params": params.get(metric), "algorithm": "ball_tree"}
    ours, theirs = (lib.NearestNeighbors(**options).fit(rows) for lib in (gpu_unsup, neighbors))
    assert_allclose(ours.kneighbors()[0], theirs.kneighbors()[0])


def test_an_approximate_graph_has_the_recall_that_it_reports(monkeypatch):
    monkeypatch.setattr(approximate, "_LEAST_SAVING", 0)  # So few rows would be searched exactly.
    rows, new = np.split(blobs(n=2010, d=12, k=2)[0], [2000])
    model = KNeighborsTransformer(n_neighbors=8, approximate=True, random_state=0, device="cpu")
    graph, exact = (
        model.fit_transform(rows),
        neighbors.KNeighborsTransformer(n_neighbors=8).fit(rows),
    )
    lines = graph.indices.reshape(2000, 9)
    assert_array_equal(lines[:, 0], np.arange(2000))
    assert_allclose(graph.data, np.linalg.norm(rows[lines] - rows[:, None], axis=2).ravel())
    recall = graph.multiply(exact.transform(rows) > 1e-6).count_nonzero() / (2000 * 8)
    assert 0.95 <= model.recall_ < 1
    assert recall == pytest.approx(model.recall_, abs=0.015)
    assert_same_graph(pickle.loads(pickle.dumps(model)).transform(rows), graph)
    assert_same_graph(model.transform(new), exact.transform(new))


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
def test_approximation_that_cannot_pay_is_exact(backend, mode):
    rows = np.r_[X, np.zeros((2, 3))]
    model = KNeighborsTransformer(mode=mode, metric="cosine", device=backend.option)
    expected = model.fit_transform(rows)
    assert_same_graph(model.set_params(approximate=True).fit_transform(rows), expected)
    assert model.recall_ == 1


def test_a_graph_feeds_dbscan():
    ours = make_pipeline(KNeighborsTransformer(n_neighbors=4), DBSCAN(2, metric="precomputed"))
    theirs = make_pipeline(
        neighbors.KNeighborsTransformer(n_neighbors=4), cluster.DBSCAN(2, metric="precomputed")
    )
    assert_array_equal(ours.fit_predict(X), theirs.fit_predict(X))


@pytest.mark.parametrize("layout", [np.array, scipy.sparse.csr_array])
def test_later_edits_to_the_input_or_a_result_change_nothing(layout):
    rows = layout(X)
    model = NearestNeighbors(metric="chebyshev").fit(rows)
    before = model.kneighbors(NEW)
    rows *= 0
    model.radius_neighbors_graph(radius=np.inf, mode="distance").data[:] = 0
    assert_array_equal(model.kneighbors(NEW), before)


def test_either_device_asks_and_pickles_hold_host_arrays(gpu_backend):
    device, expected = gpu_backend.device, NearestNeighbors(device="cpu").fit(X).kneighbors(NEW)
    rows, new = device.put(X), device.put(NEW)
    model = NearestNeighbors().fit(rows)
    assert model.device_ == device.name
    rows[...] = 0
    assert type(model.kneighbors()[0]) is type(model.radius_neighbors(new)[1][0]) is type(new)
    assert_array_equal(model.kneighbors(NEW), expected)

    saved = pickle.dumps(model)
    assert type(new).__module__.partition(".")[0].encode() not in saved
    loaded = pickle.loads(saved)
    assert_array_equal(loaded.kneighbors(NEW), expected)
    assert_array_equal([device.read(each) for each in loaded.kneighbors(new)], expected)


def test_cupy_gets_cupyx_graphs_which_pickle_as_scipys(emulated, monkeypatch):
    cupy, device = require_cupy(), emulated.device
    from cupyx.scipy.sparse import csr_matrix

    class Graph(SimpleNamespace):
        def get(self):
            signature_of(csr_matrix.get).bind(self)
            return scipy.sparse.csr_matrix(tuple(map(device.read, self.arrays)), self.shape)

    def build(*arguments, **options):
        signature_of(csr_matrix.__init__).bind(None, *arguments, **options)
        return Graph(arrays=arguments[0], **options)

    twin = SimpleNamespace(csr_matrix=build, issparse=lambda value: isinstance(value, Graph))
    monkeypatch.setitem(sys.modules, "cupyx.scipy.sparse", twin)
    arrays = np.array([5.0]), np.array([2]), np.array([0, 0, 1])
    graph = Recipient(cupy, device.handle, device).deliver_sparse(arrays, 3, CPU)
    assert to_host(graph).toarray().tolist() == [[0, 0, 0], [0, 0, 5]]


def fitted(rows=X, **options):
    return NearestNeighbors(**options).fit(rows)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fitted().kneighbors(n_neighbors=80), "n_neighbors < n_samples_fit"),
        (lambda: fitted().kneighbors(X, 81), "n_neighbors <= n_samples_fit"),
        (lambda: fitted().kneighbors(n_neighbors=2.5), "must be an integer"),
        (lambda: fitted().kneighbors(X[:, :2]), "expecting 3 features"),
        (lambda: fitted().kneighbors([[0, np.nan, 0]]), "NaN"),
        (lambda: fitted().kneighbors_graph(mode="weights"), "'mode'"),
        (lambda: fitted().radius_neighbors(radius=-1), "radius must be"),
        (lambda: fitted().radius_neighbors(NEW, [1, 2]), "each of the 10 queries"),
        (lambda: fitted(radius=None).radius_neighbors(), "radius must be"),
        (lambda: fitted().radius_neighbors(X, 1, False, True), "return_distance must be True"),
        (lambda: fitted(metric="nearness"), "Unknown metric"),
        (lambda: fitted(p=0), "'p'"),
        (lambda: fitted(p=None, metric_params={"p": "2"}), "Minkowski's p"),
        (lambda: fitted().kneighbors(n_neighbors=np.uint8(255)), "n_neighbors < n_samples_fit"),
        (lambda: fitted([[48.9, 2.4]], metric="haversine"), "degrees"),
        (lambda: fitted(metric="precomputed"), "must be square"),
        (lambda: fitted(-scipy.sparse.eye_array(9), metric="precomputed"), "Negative values"),
        (lambda: NearestNeighbors().kneighbors(), "not fitted"),
        (lambda: gpu_unsup.kneighbors_graph(fitted(), 2, p=1), "the estimator has 2"),
        (lambda: gpu_unsup.kneighbors_graph(X, 2, include_self="yes"), "'include_self'"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
