"""The CPU index skips the work that it should, and its shortcuts change no answer."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

from gpu_unsup._core import pool
from gpu_unsup._core.device import CPU
from gpu_unsup.kernels.cpu import index, searching
from gpu_unsup.kernels.cpu.emitter import PANEL_BYTES
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.space import space_of
from tests.kernels.index_checks import INDEX_CHECKS, KINDS, Recipe, check_nearest
from tests.samples import blobs

N = 20_000
WIDE = max(1, PANEL_BYTES // 64)  # Wider vectors measure more pairs at a time.


def index_of(X, metric="euclidean"):
    return index.Index(space_of(Rows(X, CPU, float(np.abs(X).max())), metric))


def pairs_per_row(X, search, metric="euclidean"):
    built = index_of(X, metric)
    search(built)
    return built.pairs_measured / len(X)


def nearest(built):
    built.nearest(built.space, 10, skip_own=True)


@pytest.mark.parametrize("kind", ["noise", "lattice", "duplicates", "outliers", "far_groups"])
@pytest.mark.parametrize("d", [2, 60])
def test_awkward_rows_of_few_dimensions_are_pruned(kind, d):
    rng = np.random.default_rng(0)
    X = KINDS[kind](blobs(N, 2)[0], rng)
    if d > 2:
        X = np.einsum("ij,jk->ik", X, rng.normal(size=(2, d)))  # BLAS may part equal rows.
    assert pairs_per_row(X, nearest) < WIDE * N / 25


@pytest.mark.parametrize("limit", [1e-4, 1e-2, 1.0, 100.0])
def test_a_large_limit_costs_no_more(limit):
    X = np.random.default_rng(0).random((N, 2))
    assert pairs_per_row(X, lambda ix: ix.connect(np.ones(N, bool), limit)) < WIDE * 100
    assert pairs_per_row(X, lambda ix: ix.weigh_within(ix.space, limit, None, 10)) < WIDE * 150
    assert pairs_per_row(X, lambda ix: ix.weigh_within(ix.space, limit, None, math.inf)) < N / 10


def test_scattered_queries_are_pruned():
    X = np.random.default_rng(0).random((N, 2))
    queries = space_of(Rows(X[:40] + 1e-3, CPU, 2.0), "euclidean")
    assert pairs_per_row(X, lambda ix: ix.nearest(queries, 5)) * N / 40 < WIDE * 1000


def test_far_queries_build_one_float64_index(monkeypatch):
    monkeypatch.setattr(index, "_WORTH_UNSCREENING", 0)
    X = np.random.default_rng(0).normal(size=(500, 40)).astype(np.float32)
    built, far, lenses, lens = index_of(X), X[:40] + np.float32(1e7), [], index.Lens
    monkeypatch.setattr(index, "Lens", lambda *a, **k: lenses.append(k) or lens(*a, **k))
    for _ in range(2):
        _, found = built.nearest(space_of(Rows(far, CPU, 2e7), "euclidean"), 1)
        assert_array_equal(found[:, 0], cdist(far, X, "sqeuclidean").argmin(axis=1))
    assert lenses == [{"may_screen": False}]


def test_where_nothing_prunes_each_pair_is_measured_once():
    X = np.random.default_rng(0).normal(size=(6000, 64)).astype(np.float32)
    assert 0.5 < pairs_per_row(X, nearest) / len(X) < 0.5 + WIDE * 0.06
    assert index_of(X).share_searched(10) > 0.5


@pytest.mark.parametrize("kind", ["noise", "lattice", "duplicates"])
def test_mirrored_searches_equal_brute_force(monkeypatch, kind):
    monkeypatch.setattr(index, "_FEWEST_MIRRORED", 0)
    monkeypatch.setattr(index, "_WORTH_MIRRORING", -1)
    own, _ = Recipe(kind, 900, 12, "float32").searches(CPU)
    for check in INDEX_CHECKS.values():
        check(own)


@pytest.mark.parametrize("d", [2, 50])
def test_many_tasks_equal_brute_force(monkeypatch, d):
    monkeypatch.setattr(pool, "_SMALLEST_TASK", 1000)
    for search in Recipe("blobs", 900, d).searches(CPU, n_new=300):
        for check in INDEX_CHECKS.values():
            check(search)


def test_weights_add_up_to_the_same_bits_on_any_number_of_threads(monkeypatch):
    X, weights = blobs(N, 3)[0], np.random.default_rng(0).random(N)
    totals = []
    for n_threads in 1, 3:
        monkeypatch.setattr(pool, "thread_count", lambda count=n_threads: count)
        built = index_of(X)
        totals.append(built.weigh_within(built.space, 1.0, weights, math.inf))
    assert_array_equal(*totals)


@pytest.mark.parametrize("kind", ["blobs", "lattice", "duplicates", "outliers"])
@pytest.mark.parametrize(("d", "metric"), [(2, "euclidean"), (20, "cosine"), (20, "manhattan")])
def test_heaps_of_neighbours_equal_brute_force(monkeypatch, kind, d, metric):
    monkeypatch.setattr(index, "_LONGEST_SORTED", 0)
    monkeypatch.setattr(index, "_LONGEST_SCREENED", (0, 0))
    for search in Recipe(kind, 400, d, "float32", metric).searches(CPU):
        check_nearest(search, ks=[1, 30, 250, 399])


def test_over_a_thousand_neighbours_are_pruned():
    X = np.random.default_rng(0).random((N, 2))
    built, new = index_of(X), X[np.argsort(X.sum(axis=1))[:64]]
    _, found = built.nearest(space_of(Rows(new, CPU, 1.0), "euclidean"), 1100)
    assert_array_equal(found, np.argsort(cdist(new, X, "sqeuclidean"), kind="stable")[:, :1100])
    assert built.pairs_measured < len(new) * N / 4


@pytest.mark.parametrize("kind", ["blobs", "lattice", "duplicates", "outliers", "far_groups"])
@pytest.mark.parametrize("d", [2, 9, 40])
def test_chebyshev_equals_brute_force(kind, d):
    for search in Recipe(kind, 300, d, "float64", "chebyshev").searches(CPU):
        for check in INDEX_CHECKS.values():
            check(search)


@pytest.mark.parametrize("metric", ["manhattan", "chebyshev"])
def test_wide_rows_are_pruned_without_a_rotation(metric):
    rng = np.random.default_rng(0)
    X = rng.random((6000, 2)) @ rng.normal(size=(2, 200))
    assert pairs_per_row(X, nearest, metric) < WIDE * 300


@pytest.mark.parametrize("kind", ["blobs", "lattice", "duplicates", "outliers", "far_groups"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_threads_share_the_tree_when_queries_are_few(monkeypatch, kind, metric):
    walks, walk = [], searching.Searcher.walk_branches
    monkeypatch.setattr(searching, "_FEWEST_VALUES_TO_BRANCH", 0)
    monkeypatch.setattr(searching.Searcher, "walk_branches", lambda *a: walks.append(1) or walk(*a))
    monkeypatch.setattr(pool, "thread_count", lambda: 3)
    built = next(iter(Recipe(kind, 1500, 24, "float32", metric).searches(CPU))).index
    queries = built.space.take(np.arange(0, 1500, 37))
    for k in (1, 40):
        expected = built.nearest(queries, k)
        for first in range(0, 39, 3):
            few = np.arange(first, first + 3)
            walks.clear()
            for found, wanted in zip(built.nearest(queries.take(few), k), expected, strict=True):
                assert_array_equal(found, wanted[few])
            assert walks


def test_few_wide_rows_get_few_axes():
    X = np.random.default_rng(0).normal(size=(200, 1024))
    assert index_of(X).points.sketches.shape[1] == 16
