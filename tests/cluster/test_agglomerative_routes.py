"""Rounds, chains and the whole matrix give one tree, in bounded time and memory."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, squareform
from sklearn import config_context
from sklearn.metrics import pairwise_distances

from gpu_unsup import linkage
from gpu_unsup._algorithms.hierarchy import agglomerate, chains, clusters, pooled, rounds
from gpu_unsup.kernels.forest import linkage_matrix
from tests.samples import blobs

METHODS = ["ward", "complete", "average"]


def room_for(n_clusters):
    return config_context(working_memory=8 * n_clusters**2 / 2**20)


@pytest.fixture
def pairs_measured(monkeypatch):
    """The distances that each tree has evaluated."""
    counts = []

    def counted(merging, names):
        merges = rounds.merge_all(merging, names)
        counts.append(merging.pairs_measured)
        return merges

    monkeypatch.setattr(agglomerate, "merge_all", counted)
    return counts


def assert_same_tree(tree, expected):
    assert_array_equal(tree[:, [0, 1, 3]], expected[:, [0, 1, 3]])
    assert_allclose(tree[:, 2], expected[:, 2], rtol=1e-9)


def assert_is_greedy(tree, X, method):
    """Whatever the ties: each merge has its true height, and no pair of the time was lower."""
    assert hierarchy.is_valid_linkage(tree)
    distances, groups = cdist(X, X), {row: [row] for row in range(len(X))}

    def height(one, other):
        if method != "ward":
            return (np.max if method == "complete" else np.mean)(distances[np.ix_(one, other)])
        gap = np.linalg.norm(X[one].mean(axis=0) - X[other].mean(axis=0))
        return gap * (2 / (1 / len(one) + 1 / len(other))) ** 0.5

    for node, (first, second, reported, _) in enumerate(tree, len(X)):
        pair = groups.pop(first), groups.pop(second)
        assert reported == pytest.approx(height(*pair))
        assert all(height(a, b) >= reported - 1e-12 for a in pair for b in groups.values())
        groups[node] = pair[0] + pair[1]


@pytest.mark.parametrize(
    ("method", "metric", "d", "dtype"),
    [
        ("ward", "euclidean", 2, np.float64),
        ("ward", "euclidean", 50, np.float32),
        ("average", "euclidean", 20, np.float32),
        ("average", "cosine", 9, np.float64),
        ("average", "sqeuclidean", 3, np.float64),
        ("average", "cityblock", 20, np.float64),
        ("average", "haversine", 2, np.float64),
        ("complete", "euclidean", 2, np.float64),
        ("complete", "cityblock", 3, np.float32),
        ("complete", "mahalanobis", 3, np.float64),
    ],
)
def test_rounds_give_scipys_tree(backend, method, metric, d, dtype):
    n = 40 if backend.name == "emulated" else 400
    X = (blobs(n, d, k=12)[0] / 10).astype(dtype)
    X.setflags(write=False)
    with room_for(n // 2 if backend.name == "emulated" else n // 5):
        tree = linkage(X, method, metric, device=backend.option)
    distances = pairwise_distances(X.astype(np.float64), metric=metric)
    assert_same_tree(tree, hierarchy.linkage(squareform(distances, checks=False), method))


@pytest.mark.parametrize("n_lines", [2, 12])
@pytest.mark.parametrize(
    ("method", "d"), [("ward", 3), ("ward", 17), ("complete", 2), ("average", 5)]
)
def test_chains_give_scipys_tree_with_few_lines(backend, monkeypatch, method, d, n_lines):
    monkeypatch.setattr(rounds, "_merge_in_rounds", lambda _, names, merges: names)
    monkeypatch.setattr(chains, "_MOST_LINES", n_lines)
    n = 36 if backend.name == "emulated" else 200
    X = blobs(n, d)[0]
    with room_for(n * 2 // 3):
        assert_same_tree(linkage(X, method, device=backend.option), hierarchy.linkage(X, method))


@pytest.mark.parametrize("method", ["complete", "average"])
def test_a_gpu_sends_the_host_only_the_last_clusters_heights(gpu_backend, monkeypatch, method):
    sizes, merge = [], chains.merge_by_matrix
    monkeypatch.setattr(chains, "merge_by_matrix", lambda *a: sizes.append(len(a[0])) or merge(*a))
    monkeypatch.setattr(clusters, "FEW", 40)
    monkeypatch.setattr(pooled, "FEW", 40)
    monkeypatch.setattr(rounds, "_COST_OF_A_ROUND", 10)
    X = blobs(60, 3)[0]
    assert_same_tree(linkage(X, method, device=gpu_backend.option), hierarchy.linkage(X, method))
    assert sizes[0] <= 16


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(("method", "most_calls"), [("ward", 0), ("average", 150)])
def test_a_chain_seldom_leaves_compiled_code(monkeypatch, method, most_calls, step):
    """Under quadratic spacing, a round would merge only a few pairs."""
    calls, place = [], chains._place_lines
    monkeypatch.setattr(chains, "_place_lines", lambda *given: calls.append(1) or place(*given))
    X = (np.arange(1500.0)[::step, None] + np.pi) ** 2
    with room_for(700):
        assert_same_tree(linkage(X, method), hierarchy.linkage(X, method))
    assert len(calls) <= most_calls


@pytest.mark.parametrize(
    ("method", "metric"), [("ward", "euclidean"), ("average", "cosine"), ("complete", "cityblock")]
)
def test_sparse_rows(backend, method, metric):
    X = scipy.sparse.csr_array(np.maximum(blobs(30, 12)[0], 0))
    with room_for(20):
        tree = linkage(X, method, metric, device=backend.option)
    assert_same_tree(tree, hierarchy.linkage(X.toarray(), method, metric))


def test_rows_of_zeros_are_at_cosine_distance_one_from_all():
    X = np.vstack([np.abs(blobs(40)[0]), np.zeros((2, 5))])
    with room_for(20):
        heights = linkage(X, "average", "cosine")[:, 2]
    assert_allclose(heights, [*hierarchy.linkage(X[:40], "average", "cosine")[:, 2], 1, 1])


@pytest.mark.parametrize("method", METHODS)
def test_ties_and_duplicates(backend, monkeypatch, method):
    monkeypatch.setattr(clusters, "FEW", 4)
    X = np.random.default_rng(0).integers(0, 6, (50, 2)).astype(np.float64)
    assert_is_greedy(linkage(X, method, device=backend.option), X, method)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("scale", "offset"), [(1e-90, 0), (1e90, 0), (1, 1e12)])
def test_scales_and_offsets(method, scale, offset):
    X = blobs(200, 12)[0] * scale + offset
    with room_for(60):
        assert_same_tree(linkage(X, method), hierarchy.linkage(X, method))


@pytest.mark.parametrize("method", METHODS)
def test_equal_heights_never_put_a_parent_first(method):
    with room_for(20):
        tree = linkage(np.eye(40) / 3, method)
    assert hierarchy.is_valid_linkage(tree)
    assert_allclose(tree[:, 2], 2**0.5 / 3)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", ["geometric", "diagonal"])
def test_a_shared_nearest_neighbour_does_not_make_the_work_cubic(pairs_measured, method, name):
    n = 240
    X = 2.5 ** -np.arange(n)[:, None] if name == "geometric" else np.diag(1 + np.arange(n) / n)
    with room_for(n // 2):
        assert_same_tree(linkage(X, method), hierarchy.linkage(X, method))
    assert pairs_measured[0] < 6 * n * n


@pytest.mark.parametrize("method", METHODS)
def test_duplicates_are_not_measured(pairs_measured, method):
    distinct = blobs(30)[0]
    X = distinct[np.random.default_rng(0).integers(0, 30, 2100)]
    assert_allclose(linkage(X, method)[:, 2], hierarchy.linkage(X, method)[:, 2], atol=1e-9)
    assert pairs_measured[0] <= 30 * 30


def test_merges_are_ordered_by_their_last_bits_and_then_as_given():
    rng, n = np.random.default_rng(0), 500
    heights = rng.choice([-3.0, -0.0, 0.0, 1.0], n) * (1 + 2.0**-52 * rng.integers(0, 9, n))
    tree = linkage_matrix(np.zeros(n, np.int64), 1 + np.arange(n), heights)
    leaves = np.r_[tree[0, 1], tree[1:, 0]]
    assert_array_equal(leaves, 1 + np.argsort(heights, stable=True))


def test_ward_on_a_lattice_measures_few_pairs(pairs_measured):
    with room_for(200):
        linkage(np.indices((100, 200)).reshape(2, -1).T, "ward")
    assert pairs_measured[0] < 1000 * 20_000


@pytest.mark.parametrize("method", METHODS)
def test_memory_and_bits_at_any_thread_count(monkeypatch, method):
    X = blobs(5000, 2)[0]  # Its matrix would take 200 MB.
    with config_context(working_memory=4):
        expected = linkage(X, method)
        monkeypatch.setenv("OMP_NUM_THREADS", "1")
        tracemalloc.start()
        tree = linkage(X, method)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert_array_equal(tree, expected)
    assert peak < 8e6
