"""The index's buckets: their answers, and when the tree takes over."""

import math
from itertools import product
from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.cluster import DBSCAN as Reference

from gpu_unsup import DBSCAN
from gpu_unsup.kernels.cuda import buckets
from gpu_unsup.kernels.cuda import index as body
from gpu_unsup.kernels.cuda.catalog import KERNELS
from tests.kernels.cuda.test_costs import measure
from tests.kernels.cuda.test_index_costs import space_on
from tests.kernels.cuda.test_sieve import has_tree, search_of
from tests.kernels.index_checks import INDEX_CHECKS, Recipe

SEARCHES = "weigh_within", "connect", "lowest_within"
RECIPES = [
    Recipe("noise", 333, 1, "float32"),
    Recipe("blobs", 333, 2),
    Recipe("noise", 400, 3, "float32", "manhattan"),
    Recipe("globe", 200, 2, "float64", "haversine"),
    Recipe("lattice", 260, 3, "float32"),
    Recipe("lattice", 150, 2, "float64", "manhattan"),
    Recipe("duplicates", 300, 2, "float32"),
    Recipe("outliers", 200, 3, "float32"),
    Recipe("offset", 150, 2, "float32"),
    Recipe("far_groups", 150, 2),
]


however_crowded = patch.object(buckets, "MOST_CANDIDATES", 10**5)


@however_crowded
def check_buckets(device, recipe):
    watched = patch.object(buckets, "Buckets", wraps=buckets.Buckets)
    with patch.object(body, "FEWEST_ROWS_IN_BUCKETS", 0), watched as built, device.active():
        search = next(recipe.searches(device))
        for name in SEARCHES:
            INDEX_CHECKS[name](search)
    assert built.called


@pytest.mark.parametrize("recipe", RECIPES, ids=str)
def test_searches_equal_brute_force(gpu_backend, recipe):
    check_buckets(gpu_backend.device, recipe)


@however_crowded
def check_counts(device, X, limit):
    with device.active():
        expected = (search_of(device, X).reduced <= limit).sum(axis=1)
        counts = buckets.sort_into_buckets(space_on(device, X), limit).count(math.inf)
        assert_array_equal(device.read(counts), expected)


def check_a_line(device, start=-700.0, n=1024):
    """Each row lies exactly on the limit of the next."""
    check_counts(device, start + 1.5 * np.arange(n)[:, None], 2.25)


def test_runs_wrap_round_the_table(gpu_backend):
    check_a_line(gpu_backend.device)


@pytest.mark.parametrize("end", [-1, 1])
def test_far_rows_share_the_outermost_cubes(gpu_backend, end):
    check_a_line(gpu_backend.device, end * 1.5 * (2**30 + 2**10) - 300, 400)


def check_close_calls(device):
    """Float32 cannot tell on which side of the limit these rows' partners lie."""
    rng = np.random.default_rng(0)
    steps = rng.normal(size=(150, 3))
    X = np.r_[np.zeros((1, 3)), steps / np.linalg.norm(steps, axis=1, keepdims=True)]
    check_counts(device, X.astype(np.float32), 1.0)


def test_close_calls_are_settled_exactly(gpu_backend):
    check_close_calls(gpu_backend.device)


@pytest.mark.parametrize("bits", range(10, 31))
def test_cubes_that_touch_never_share_a_bucket(bits):
    source = KERNELS["begin_sets", None].source
    second, third = (
        int(source.split(f"{name}_STRIDE = ")[1][:10], 16) >> 32 - bits | 1
        for name in ("SECOND", "THIRD")
    )
    cubes = product((-1, 0, 1), repeat=3)
    assert len({(x + y * second + z * third) % 2**bits for x, y, z in cubes}) == 27


@pytest.mark.parametrize(
    ("limit", "copies", "by_tree"),
    [(1e-3, 0, False), (0.1, 0, True), (1e-6, 600, True), (0, 0, True)],
)
def test_crowded_rows_are_left_to_the_tree(gpu_backend, limit, copies, by_tree):
    X = np.random.default_rng(0).random((body.FEWEST_ROWS_IN_BUCKETS, 2), np.float32)
    X[:copies] = X[0]
    with gpu_backend.device.active():
        index = body.Index(space_on(gpu_backend.device, X))
        index.weigh_within(index.space, limit, None, 3.0)
    assert has_tree(index) == by_tree


@pytest.mark.parametrize(("d", "eps"), [(1, 6e-4), (2, 0.02), (3, 0.07)])
def test_dbscan_gives_scikit_learns_labels(gpu_backend, d, eps):
    X = np.random.default_rng(d).random((5000, d))
    labels = DBSCAN(eps, min_samples=7, device="cuda").fit(X).labels_
    assert_array_equal(labels, Reference(eps=eps, min_samples=7).fit(X).labels_)
    assert labels.max() > 5


def test_dbscan_takes_few_launches_and_host_reads(emulated, no_self_check):
    X = emulated.device.put(np.random.default_rng(0).random((5000, 2), np.float32))
    launches, reads, peak = measure(emulated.device, lambda: DBSCAN(0.02).fit(X))
    assert (launches.total(), reads) == (8, 4)
    assert peak < 80 * 5000
