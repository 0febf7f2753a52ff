"""The sieve of the neighbour index: its batches, its giving up, and when it is chosen."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import config_context

from gpu_unsup.kernels.cuda import index as body
from gpu_unsup.kernels.cuda import launching, sieve_nearest, sieve_within
from tests.kernels.cuda.test_costs import measure, noise
from tests.kernels.cuda.test_index_costs import space_on
from tests.kernels.index_checks import INDEX_CHECKS, Search, check_nearest


def search_of(device, X, queries=None):
    index = body.Index(space_on(device, X))
    space = index.space if queries is None else space_on(device, queries)
    reduced = cdist(X if queries is None else queries, X, "sqeuclidean")
    return Search(device, index, space, reduced)


def has_tree(index):
    return "_by_tree" in vars(index)


def tight_groups(n, apart=1e3):
    """Half precision can hardly tell the rows of a group apart."""
    return noise(n, 20) + np.float32(apart) * (np.arange(n)[:, None] % 2).astype("f")


def check_sifting(device, name, X):
    with device.active():
        search = search_of(device, X)
        check_nearest(search, ks=[3]) if name == "nearest" else INDEX_CHECKS[name](search)


@pytest.mark.parametrize(("own", "new"), [("f4", None), ("f4", "f8"), ("f8", "f4")])
def test_searches_in_batches_and_many_launches(gpu_backend, monkeypatch, own, new):
    monkeypatch.setattr(launching, "STEPS_PER_LAUNCH", {"float": 2**21, "double": 2**19})
    X = noise(200, 33, "f8")
    with gpu_backend.device.active(), config_context(working_memory=0.23):
        queries = new and X[150:].astype(new)
        search = search_of(gpu_backend.device, X[:161].astype(own), queries)
        for name in "nearest", "list_within", "connect", "lowest_within":
            INDEX_CHECKS[name](search)
        assert not has_tree(search.index)
        INDEX_CHECKS["weigh_within"](search)  # With weights, it takes the tree.


@pytest.mark.parametrize("d", [64, 65, 128, 129])
def test_each_width_of_tile(gpu_backend, d):
    check_sifting(gpu_backend.device, "nearest", noise(140, d))


def test_the_tree_answers_what_the_sieve_gives_up(gpu_backend, monkeypatch):
    monkeypatch.setattr(sieve_nearest, "SPARE_CANDIDATES", 60)
    monkeypatch.setattr(sieve_within, "MOST_DOUBTFUL", 100)
    X = np.r_[tight_groups(180), 500 + 300 * noise(20, 20)]
    for check in INDEX_CHECKS.values():
        with gpu_backend.device.active():
            check(search := search_of(gpu_backend.device, X))
        assert has_tree(search.index)


def check_stale_padding(device):
    """What unwritten memory holds in the row that pads a batch of three makes products overflow."""
    sizes = np.linspace(9e14, 1e15, 70) * (-1) ** np.arange(70)
    X, xp, empty = np.outer(sizes, np.ones(300)).astype("f"), device.xp, device.empty

    def stale(shape, dtype):
        array = empty(shape, dtype)
        if dtype in (xp.uint32, xp.float32):
            array[...] = 0x7BFF7BFF if dtype == xp.uint32 else 1  # The first is the largest halves.
        return array

    with device.active(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(device, "empty", stale)
        _, index, queries, reduced = search_of(device, X, X[:5])
        with config_context(working_memory=25_000 / 2**20):
            counts = index.weigh_within(queries, 4e29, None, math.inf)
        assert_array_equal(device.read(counts), (reduced <= 4e29).sum(axis=1))
    assert not has_tree(index)


def test_padding_meets_no_row(gpu_backend):
    check_stale_padding(gpu_backend.device)


def test_lists_have_one_order_on_either_route(gpu_backend, monkeypatch):
    device, outcomes = gpu_backend.device, []
    for most in sieve_within.MOST_DOUBTFUL, 1:
        monkeypatch.setattr(sieve_within, "MOST_DOUBTFUL", most)
        with device.active():
            index = body.Index(space_on(device, noise(100, 9)))
            outcomes.append([device.read(a).tobytes() for a in index.list_within(index.space, 9.0)])
        assert has_tree(index) == (most == 1)
    assert outcomes[0] == outcomes[1]


@pytest.mark.parametrize(("d", "builds"), [(9, True), (20, False)])
def test_short_searches_together_repay_a_tree_in_few_columns(emulated, monkeypatch, d, builds):
    monkeypatch.setattr(body, "LEAST_TREE_WORK", 0)
    monkeypatch.setattr(body, "FEWEST_TREE_QUERIES", 20)
    search = search_of(emulated.device, noise(100, d), noise(8, d))
    for is_built in False, False, builds:
        check_nearest(search, ks=[3])
        assert has_tree(search.index) == is_built


def test_races_show_in_no_result(emulated):
    device, outcomes = emulated.device, set()
    for device.order in "forward", "reversed", "concurrent":
        index = body.Index(space_on(device, noise(200, 9)))
        counts = index.weigh_within(index.space, 8.0, None, 5.0)
        found = counts, *index.list_within(index.space, 6.0), index.connect(counts > 4, 5.0)
        outcomes.add(b"".join(device.read(array).tobytes() for array in found))
    assert len(outcomes) == 1


@pytest.mark.parametrize(
    ("spread", "search", "kernel"),
    [
        (0, lambda index: index.nearest(index.space, 3), "sift_short"),
        (0, lambda index: index.nearest(index.space, 1, skip_own=True), "sift_short"),
        (9, lambda index: index.nearest(index.space, 3), "search_nearest"),
        (0, lambda index: index.weigh_within(index.space, 15.0, None, math.inf), "sift_pairs"),
        (9, lambda index: index.weigh_within(index.space, 15.0, None, math.inf), "search_weights"),
        (0, lambda index: index.weigh_within(index.space, 60.0, None, 5.0), "search_weights"),
    ],
)
def test_the_tree_is_chosen_where_it_prunes_or_most_pairs_are_close(
    emulated, monkeypatch, spread, search, kernel
):
    for name in "LEAST_TREE_WORK", "FEWEST_TREE_QUERIES", "FEWEST_PAIRS_SAMPLED":
        monkeypatch.setattr(body, name, 0)
    monkeypatch.setattr(body, "QUERIES_IN_A_LONG_WALK", 0)
    monkeypatch.setattr(body, "SIEVE_SPEED", 3)
    X = noise(256, 20) + np.float32(spread) * (np.arange(256)[:, None] % 8).astype("f")
    index = body.Index(space_on(emulated.device, X))
    launches = measure(emulated.device, lambda: search(index))[0]
    assert launches[kernel]
    assert any(name.startswith("search") for name in launches) == kernel.startswith("search")


def test_rounds_grow_and_memory_is_bounded(emulated):
    device, (n, d), m = emulated.device, (4096, 8), 100
    index, queries = body.Index(space_on(device, noise(n, d))), space_on(device, noise(m, d))
    index.nearest(space_on(device, noise(1, d)), 1)
    with config_context(working_memory=0.4):
        launches, reads, peak = measure(device, lambda: index.nearest(queries, 5))
    assert (launches["sift_short"], launches["settle_candidates"], reads) == (3 * 3, 3, 1)
    assert peak < 0.4 * 2**20 + m * (16 * 5 + 16)
