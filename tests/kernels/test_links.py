"""Spanning trees weigh what brute force's do, and linkage matrices are SciPy's."""

import numpy as np
import pytest
import scipy.cluster.hierarchy
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist, squareform
from sklearn.metrics import pairwise_distances

from gpu_unsup import HDBSCAN, config_context
from gpu_unsup._algorithms.hierarchy import spanning
from gpu_unsup._algorithms.hierarchy.boruvka import boruvka
from gpu_unsup._algorithms.hierarchy.spanning import spanning_tree
from gpu_unsup._algorithms.neighbors.search import search_among
from gpu_unsup._core import pool
from gpu_unsup._core.device import CPU
from gpu_unsup._core.intake import take_in
from gpu_unsup._core.metric import resolve_metric
from gpu_unsup.kernels.forest import linkage_matrix
from gpu_unsup.kernels.index import build_index
from gpu_unsup.kernels.links import indexed_components
from gpu_unsup.kernels.placing import placed
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.space import space_of
from tests.kernels.index_checks import KINDS, Recipe
from tests.samples import blobs, documents


def assert_minimum(edges, distances, floors, rtol=0):
    """All minimum trees have the same weights, which are single linkage's heights."""
    table = distances if floors is None else np.maximum(distances, np.maximum.outer(floors, floors))
    tree = coo_array((np.ones(len(table) - 1), edges[:2]), table.shape)
    assert connected_components(tree)[0] == 1
    assert_allclose(edges.weights, table[edges.firsts, edges.seconds], rtol=rtol, atol=rtol)
    heights = scipy.cluster.hierarchy.single(squareform(table, checks=False))[:, 2]
    assert_allclose(np.sort(edges.weights), heights, rtol=rtol, atol=rtol)


def check_links(device, recipe):
    search, _ = recipe.searches(device)
    for floors in None, np.sort(search.reduced, axis=1)[:, min(4, recipe.n - 1)].copy():
        components = indexed_components(
            search.index, floors if floors is None else device.put(floors)
        )
        assert_minimum(boruvka(components, recipe.n, device), search.reduced, floors)


@pytest.mark.parametrize(
    "recipe",
    [
        Recipe("noise", 2, 1),
        Recipe("blobs", 400, 2),
        Recipe("blobs", 300, 60, "float32", "cosine"),
        Recipe("lattice", 300, 3, "float32", "manhattan"),
        Recipe("lattice", 200, 12),
        Recipe("duplicates", 300, 2, "float32"),
        Recipe("duplicates", 200, 20),
        Recipe("outliers", 200, 20, "float32"),
        Recipe("far_groups", 200, 20),
    ],
    ids=str,
)
def test_the_tree_is_a_minimum_one(backend, recipe):
    check_links(backend.device, recipe)


def tree_of(X, metric, option="cpu", floors=None):
    with placed(take_in(X), option, operations_per_value=1, family="links") as rows:
        return spanning_tree(search_among(rows, resolve_metric(metric)), floors)


X = blobs(90, 3)[0]
WITH_BLANKS = X * (np.arange(90) % 9 > 0)[:, None]


@pytest.mark.parametrize(
    ("rows", "metric"),
    [
        (X, "euclidean"),
        (X[:, :2] / 20, "haversine"),
        (WITH_BLANKS, "cosine"),
        (X, "chebyshev"),
        (documents(60, 4000), "cosine"),
        (pairwise_distances(X, metric="manhattan"), "precomputed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_metric_and_layout(backend, rows, metric):
    distances = pairwise_distances(rows, metric=metric)
    for floors in None, np.sort(distances, axis=1)[:, 5]:
        assert_minimum(tree_of(rows, metric, backend.option, floors), distances, floors, 1e-9)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("spare", [1, 10])
def test_scans_find_a_minimum_tree_from_short_lists_and_small_blocks(monkeypatch, kind, spare):
    monkeypatch.setattr(spanning, "_SPARE_NEIGHBORS", spare)
    rng = np.random.default_rng(spare)
    rows = KINDS[kind](blobs(200, 2, k=8)[0], rng)
    distances = cdist(rows, rows, "chebyshev")
    for floors in None, np.sort(distances)[:, 20], rng.choice(distances[0], 200) / 4:
        with config_context(working_memory=0.05):
            assert_minimum(tree_of(rows, "chebyshev", floors=floors), distances, floors, 1e-14)


def test_edges_tie_with_floors_across_blocks():
    distances = cdist(X, X)
    floors = np.sort(distances)[:, 5]
    with config_context(working_memory=0.002):
        edges = tree_of(X, "euclidean", floors=floors)
    assert_minimum(edges, distances, floors, 1e-14)
    is_level = np.isclose(edges.weights[:, None], floors, 1e-13, 0).any(axis=1)
    assert np.isin(edges.weights[is_level], floors).all()


def test_infinite_distances_still_give_a_tree():
    def apart(a, b):
        return abs(a - b).sum() if a[0] // 4 == b[0] // 4 else np.inf

    edges = tree_of(X, apart)
    assert connected_components(coo_array((np.ones(89), edges[:2]), (90, 90)))[0] == 1
    assert np.isinf(edges.weights).sum() == len(np.unique(X[:, 0] // 4)) - 1 > 0


@pytest.mark.parametrize("kind", ["blobs", "lattice", "duplicates"])
def test_core_distances_and_the_tree_take_under_two_scans(kind):
    rows, calls = KINDS[kind](blobs(300, 1, k=12, spread=0.1)[0], np.random.default_rng(0)), []
    with config_context(working_memory=0.5):
        HDBSCAN(metric=lambda a, b: calls.append(0) or abs(a[0] - b[0])).fit(rows)
    assert len(calls) < 1.7 * 300**2


def test_a_graph_keeps_its_stored_zeros_and_must_be_connected():
    graph = csr_array(([0.0, 2.0, 5.0], ([0, 2, 0], [1, 1, 2])), (3, 3))
    assert sorted(tree_of(graph, "precomputed").weights) == [0, 2]
    with pytest.raises(ValueError, match="2 connected components"):
        tree_of(csr_array(([1.0], ([0], [1])), (3, 3)), "precomputed")


def test_the_linkage_matrix_is_scipys():
    assert_array_equal(linkage_matrix(*tree_of(X, "euclidean")), scipy.cluster.hierarchy.single(X))


@pytest.mark.parametrize("kind", ["blobs", "lattice", "duplicates", "far_groups"])
def test_cpu_rounds_prune_and_choose_the_same_ties_on_any_threads(monkeypatch, kind):
    X, trees = KINDS[kind](blobs(20_000, 2)[0], np.random.default_rng(0)), []
    floors = np.random.default_rng(0).integers(3, size=len(X)) / 2
    for n_threads in 1, 4:
        monkeypatch.setattr(pool, "thread_count", lambda count=n_threads: count)
        index = build_index(space_of(Rows(X, CPU, 2e6), "sqeuclidean"))
        trees.append(boruvka(indexed_components(index, None), len(X), CPU))
        assert index.pairs_measured < 1000 * len(X)
        trees[-1] += boruvka(indexed_components(index, floors), len(X), CPU)
    assert_array_equal(*trees)
