"""Work, launches, host reads and memory of the neighbour index, counted and not timed."""

import math

import numpy as np
import pytest

from gpu_unsup.kernels.cuda import launching
from gpu_unsup.kernels.cuda import tree_index as body
from gpu_unsup.kernels.cuda.catalog import KERNELS, THREADS
from gpu_unsup.kernels.cuda.traversal import BLOCKS_PER_MULTIPROCESSOR, Work, traverse
from gpu_unsup.kernels.cuda.tree import LEAF
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.space import space_of
from tests.kernels.cuda.offline import compile_for, disassemble, innermost_loops
from tests.kernels.cuda.test_compile import FLOAT64
from tests.kernels.cuda.test_costs import measure, noise
from tests.samples import blobs

N = 4500
SQUARE = np.random.default_rng(0).random((N, 2), np.float32)
TEN_NEIGHBOURS = 10 / (N * math.pi)
PLANES = {
    "even": SQUARE,
    "outliers": np.where(np.arange(N)[:, None] % 100, SQUARE, 1e12 * noise(N, 2)),
    "duplicates": np.where(np.arange(N)[:, None] % 3, np.float32(0.5), SQUARE),
    "far_groups": SQUARE + 1e12 * (np.arange(N)[:, None] % 2),
    "strip": SQUARE * np.float32([1e-3, 1e3]),
}


def space_on(device, X):
    return space_of(Rows(device.put(X), device, float(np.abs(X).max())), "euclidean")


@pytest.fixture
def work_of(emulated, monkeypatch):
    """The work of `search(*arguments)` for each group of queries, as on a full card."""
    log = []
    monkeypatch.setattr(body, "WANTED_WARPS", 1)
    monkeypatch.setattr(body, "traverse", lambda *a, **k: log.append(traverse(*a, **k)))

    def run(search, queries, *arguments):
        log.clear()
        search(queries, *arguments)
        m = getattr(queries, "rows", queries).shape[0]
        return Work(*np.sum(log, axis=0) * LEAF / m)

    return run


@pytest.mark.parametrize("kind", PLANES)
def test_in_the_plane_a_group_meets_a_few_of_141_leaves(emulated, work_of, kind):
    space = space_on(emulated.device, PLANES[kind])
    index, everyone = body.TreeIndex(space), emulated.device.put(np.ones(N, bool))
    assert 0 < work_of(index.nearest, space, 5).tiles < 9
    assert work_of(index.weigh_within, space, TEN_NEIGHBOURS, None, math.inf).tiles < 9
    assert work_of(index.connect, everyone, TEN_NEIGHBOURS).tiles < 6


@pytest.mark.parametrize("limit", [0.02, 0.3, 9.0])
def test_a_large_limit_costs_no_more_tiles(emulated, work_of, limit):
    device = emulated.device
    space = space_on(device, SQUARE)
    index, labels = body.TreeIndex(space), device.put((3 * SQUARE[:, 0]).astype(np.int32))
    assert work_of(index.weigh_within, space, limit, None, 10.0).tiles < 2
    assert work_of(index.connect, device.put(np.ones(N, bool)), limit).tiles < 2
    assert work_of(index.lowest_within, space, limit, labels).tiles < 6


def test_nodes_of_equal_rows_exactly_on_the_limit_are_weighed_whole(emulated, work_of):
    space = space_on(emulated.device, np.float32(np.arange(2048) % 4)[:, None])
    assert work_of(body.TreeIndex(space).weigh_within, space, 1.0, None, math.inf).tiles == 0


@pytest.mark.parametrize("distance", [1e10, 1e30])
def test_queries_to_which_all_rows_screen_alike_still_prune(emulated, work_of, distance):
    index = body.TreeIndex(space_on(emulated.device, SQUARE))
    far = (SQUARE[:64] + np.float64(distance)).astype("float32" if distance < 1e15 else "float64")
    assert work_of(index.nearest, space_on(emulated.device, far), 3).tiles < 20


def test_wide_rows_prune_as_far_as_they_have_structure(emulated):
    def share_searched(index):
        sample = index.sampled_leaves(index.space)
        return index.share_in_reach(sample, 0.0, index.nearest(sample, 5)[1])

    clustered, shapeless = blobs(1000, 40, k=8)[0], noise(1000, 40)
    shares = [
        share_searched(body.TreeIndex(space_on(emulated.device, X))) for X in (clustered, shapeless)
    ]
    assert 0 < shares[0] < 0.5 < 0.95 < shares[1] <= 1


@pytest.mark.parametrize(("rows", "factor"), [(slice(None, None, 2), 0), (slice(5, 6), 1e8)])
def test_wide_duplicates_and_outliers_cost_few_exact_distances(emulated, work_of, rows, factor):
    X, steps = noise(500, 24), []
    for scale in 1, factor:
        X[rows] *= scale
        space = space_on(emulated.device, X)
        steps.append(work_of(body.TreeIndex(space).nearest, space, 3).steps)
    assert steps[1] < 1.2 * steps[0]


@pytest.mark.parametrize(("n", "d"), [(N, 2), (1100, 20)])
def test_launches_host_reads_and_memory(emulated, monkeypatch, n, d):
    monkeypatch.setattr(body, "WANTED_WARPS", 1)
    device, built = emulated.device, []
    space, everyone = space_on(device, noise(n, d)), device.put(np.ones(n, bool))
    launches, reads, peak = measure(device, lambda: built.append(body.TreeIndex(space)))
    assert (launches.total(), reads) == (7 + 3 * (d > 16), 0)
    if d == 2:  # The axes of wide rows are found in blocks that obey working_memory.
        assert peak < n * (4 * d + 32)
    for search, expected_launches, expected_reads, result in [
        (lambda: built[0].nearest(space, 4), 9, 1, 16 * 4),
        (lambda: built[0].weigh_within(space, 50.0, None, 5.0), 1, 1, 8),
        (lambda: built[0].connect(everyone, 50.0), 15, 3, 4),
    ]:
        launches, reads, peak = measure(device, search)
        assert (launches.total(), reads) == (expected_launches, expected_reads)
        bookmarks = 40 * THREADS * BLOCKS_PER_MULTIPROCESSOR
        assert peak < n * (result + 48) + bookmarks


def test_a_launch_stops_near_its_budget(emulated, work_of, monkeypatch):
    """The final exact distances are most of this work."""
    monkeypatch.setattr(launching, "STEPS_PER_LAUNCH", {"float": 2**26})
    monkeypatch.setattr(body, "FEWEST_COLLECTED", 201)
    index = body.TreeIndex(space_on(emulated.device, noise(300, 100)))
    queries = space_on(emulated.device, noise(LEAF, 100))
    steps = work_of(index.nearest, queries, 200).steps
    budget = 2**26 / (THREADS * BLOCKS_PER_MULTIPROCESSOR)
    assert 10 < steps / (1.2 * budget) < emulated.device.meter.launches["search_nearest"]


@pytest.mark.parametrize("function", ["search_nearest", "search_components"])
def test_the_tile_is_float32_arithmetic_on_wide_loads(function, tmp_path):
    """The estimates in docs/cuda_index.md rest on this share of the instructions."""
    loops = innermost_loops(disassemble(compile_for(KERNELS[function, "float"], 90), tmp_path))
    (tile,) = [loop for loop in loops if loop.count("FFMA.FTZ") >= 128]
    assert sum(name.startswith(("FFMA", "FADD")) for name in tile) >= 0.9 * len(tile)
    assert {name for name in tile if name.startswith("LD")} == {"LDG.E.128"}
    assert not FLOAT64.search(" ".join(tile))
