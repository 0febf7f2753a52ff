"""The neighbour index under every thread order, and on the paths that only large inputs take."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import config_context

from gpu_unsup.kernels.cuda import launching, sieve
from gpu_unsup.kernels.cuda import tree_index as body
from gpu_unsup.kernels.cuda.kd_order import kd_order
from tests.kernels.cuda.test_costs import noise
from tests.kernels.cuda.test_index_costs import space_on
from tests.kernels.index_checks import INDEX_CHECKS, Recipe, Search, check_nearest

RECIPES = [Recipe("lattice", 200, 2, "float32"), Recipe("duplicates", 130, 19)]


def run_checks(device, recipe):
    with device.active():
        for search in recipe.searches(device):
            for check in INDEX_CHECKS.values():
                check(search)


@pytest.mark.parametrize("recipe", RECIPES, ids=str)
def test_searches_in_parts_rounds_and_many_launches(gpu_backend, monkeypatch, recipe):
    monkeypatch.setattr(launching, "STEPS_PER_LAUNCH", {"float": 2**22, "double": 2**20})
    monkeypatch.setattr(body, "FEWEST_ROWS_PER_PART", 32)
    monkeypatch.setattr(body, "LEVELS_PER_ROUND", 1)
    monkeypatch.setattr(sieve, "COLUMNS", ())
    run_checks(gpu_backend.device, recipe)


def check_skimming(device):
    """Leaves in several subtrees of 32, in parts that are smaller than those."""
    X = noise(2200, 2)
    with device.active():
        index = body.TreeIndex(space_on(device, X))
        for queries, space in (X, index.space), (X[:70], space_on(device, X[:70])):
            counts = device.read(index.weigh_within(space, 0.02, None, math.inf))
            assert_array_equal(counts, (cdist(queries, X, "sqeuclidean") <= 0.02).sum(axis=1))


@pytest.mark.parametrize("rows_per_part", [200, 2200])
def test_skimming_misses_no_leaf(gpu_backend, monkeypatch, rows_per_part):
    monkeypatch.setattr(launching, "STEPS_PER_LAUNCH", {"float": 2**21})
    monkeypatch.setattr(body, "FEWEST_ROWS_PER_PART", rows_per_part)
    check_skimming(gpu_backend.device)


@pytest.mark.parametrize("m", [5, 70])
def test_few_narrow_queries_go_in_smaller_groups(gpu_backend, m):
    device, X = gpu_backend.device, noise(4200, 2)
    queries = X[:m] + np.float32(0.1)
    with device.active():
        index, reduced = body.TreeIndex(space_on(device, X)), cdist(queries, X, "sqeuclidean")
        search = Search(device, index, space_on(device, queries), reduced)
        check_nearest(search, ks=[3, body.FEWEST_COLLECTED])


def check_lines(device, recipe):
    with device.active():
        for search in recipe.searches(device):
            check_nearest(search, ks=[body.FEWEST_COLLECTED])


@pytest.mark.parametrize(
    "recipe",
    [
        Recipe("lattice", 300, 1, "float32"),
        Recipe("outliers", 300, 3, "float32", "manhattan"),
        Recipe("duplicates", 200, 19),
    ],
    ids=str,
)
def test_lines_of_candidates_in_batches_and_given_up(gpu_backend, monkeypatch, recipe):
    monkeypatch.setattr(launching, "STEPS_PER_LAUNCH", {"float": 2**22, "double": 2**20})
    monkeypatch.setattr(sieve, "COLUMNS", ())
    with config_context(working_memory=0.2):
        check_lines(gpu_backend.device, recipe)


def test_bits_depend_on_neither_thread_order_nor_card(emulated, monkeypatch):
    """Sums of weights that stop early show any change in what a query meets, or when."""
    device, outcomes = emulated.device, set()
    weights = device.put(np.abs(noise(600, 1, "f8")[:, 0]))
    for device.order, steps in (
        ("forward", 33),
        ("reversed", 17),
        ("shuffled", 19),
        ("concurrent", 21),
    ):
        monkeypatch.setattr(launching, "STEPS_PER_LAUNCH", {"float": 2**steps})
        index = body.TreeIndex(space_on(device, noise(600, 3)))
        totals = index.weigh_within(index.space, 1.0, weights, 20.0)
        found = totals, *index.list_within(index.space, 0.1), index.connect(totals > 15, 0.1)
        outcomes.add(b"".join(device.read(array).tobytes() for array in found))
    assert len(outcomes) == 1


def check_racing_unions(device):
    """A chain has no spare link, so a lost union cuts it."""
    chain = np.random.default_rng(0).permutation(600).astype(np.float32)[:, None]
    with device.active():
        found = body.TreeIndex(space_on(device, chain)).connect(device.put(np.ones(600, bool)), 1.0)
        assert_array_equal(device.read(found), 0)


def test_unions_that_race_lose_no_link(gpu_backend, monkeypatch):
    monkeypatch.setattr(gpu_backend.device, "order", "concurrent", raising=False)
    check_racing_unions(gpu_backend.device)


def check_kd_order(device, dtype="float32", width=4):
    """Under a library sort too, a column separates the halves of every node."""
    X = noise(2500, width, dtype) * np.logspace(-30, 10, 2500, dtype=dtype)[:, None]
    with device.active():
        points = device.put(X)
        rows = device.read(kd_order(launching.Launcher(device, points.dtype), points))
    assert_array_equal(np.sort(rows), np.arange(len(X)))
    for half in 2 ** np.arange(5, 12):
        for middle in range(half, len(X), 2 * half):
            left, right = X[rows[middle - half : middle]], X[rows[middle : middle + half]]
            assert (left.max(axis=0) <= right.min(axis=0)).any()


@pytest.mark.parametrize(("dtype", "width"), [("float32", 4), ("float64", 2)])
def test_the_order_is_a_kd_order(gpu_backend, dtype, width):
    check_kd_order(gpu_backend.device, dtype, width)


def check_close_calls(device, X):
    with device.active():
        index = body.TreeIndex(space_on(device, X))
        search = Search(device, index, index.space, cdist(X, X, "sqeuclidean"))
        check_nearest(search, ks=[2, 9, body.FEWEST_COLLECTED])
        for limit in search.limit(0.01), search.limit(0.04):
            counts = index.weigh_within(index.space, limit, None, math.inf)
            assert_array_equal(device.read(counts), (search.reduced <= limit).sum(axis=1))


def shuffled_values(d):
    """Rows that float32 sums put at different distances from the origin, though none is."""
    rng = np.random.default_rng(0)
    X = rng.permuted(
        np.tile(rng.random(d, np.float32), (100, 1)) * rng.choice([-1, 1], (100, d)), axis=1
    )
    return np.float32(np.r_[X, np.zeros((1, d))])


def far_lines():
    """Rounding moves the far line's rows along the axes by as much as they lie apart."""
    X = np.ones((300, 20), np.float32)
    X[:, 0] = np.arange(300) / 8
    X[:140] += 2**20
    return X


CLOSE_CALLS = {
    "equal_sums": shuffled_values(40),
    "far_lines": far_lines(),
    "underflow": np.r_[noise(150, 2) * np.float32(1e-23), np.ones((1, 2), np.float32)],
}


@pytest.mark.parametrize("name", CLOSE_CALLS)
def test_calls_too_close_for_float32(gpu_backend, name):
    check_close_calls(gpu_backend.device, CLOSE_CALLS[name])
