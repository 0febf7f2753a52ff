"""Boruvka's search and the search in cells: repeatability, and counts of their work."""

import numpy as np
import pytest
from sklearn import config_context

from gpu_unsup._algorithms.hierarchy.boruvka import boruvka
from gpu_unsup.kernels.cuda import cells, launching, links, sieve_nearest
from gpu_unsup.kernels.cuda.catalog import THREADS
from gpu_unsup.kernels.cuda.index import Index
from gpu_unsup.kernels.cuda.traversal import BLOCKS_PER_MULTIPROCESSOR, Work, traverse
from gpu_unsup.kernels.cuda.tree import LEAF
from gpu_unsup.kernels.forest import follow_links
from tests.kernels.cuda.test_costs import measure, noise
from tests.kernels.cuda.test_index_costs import PLANES, SQUARE, N, space_on
from tests.kernels.index_checks import Recipe
from tests.kernels.test_cells import check_cells
from tests.kernels.test_links import check_links

BOOKMARKS = 40 * THREADS * BLOCKS_PER_MULTIPROCESSOR


@pytest.fixture
def work(monkeypatch):
    """Of each search so far."""
    log = []
    for body in links, cells:
        monkeypatch.setattr(body, "traverse", lambda *arguments: log.append(traverse(*arguments)))
    return log


def tree_of(device, X, floors=None):
    floors = floors if floors is None else device.put(floors)
    return boruvka(links.Components(Index(space_on(device, X)), floors), len(X), device)


def test_work_in_many_launches_and_batches(gpu_backend, monkeypatch):
    monkeypatch.setattr(launching, "STEPS_PER_LAUNCH", {"float": 2**19, "double": 2**19})
    with gpu_backend.device.active(), config_context(working_memory=0.004):
        check_links(gpu_backend.device, Recipe("lattice", 130, 3, "float32"))
        check_cells(gpu_backend.device, Recipe("duplicates", 130, 19, "float32"), 5)


@pytest.fixture
def _always_sifts(monkeypatch):
    monkeypatch.setattr(links, "FEWEST_SIFTED_PAIRS", 0)
    monkeypatch.setattr(Index, "repays_sieve", lambda *_: True)


@pytest.mark.usefixtures("_always_sifts")
@pytest.mark.parametrize(
    "recipe",
    [
        Recipe("blobs", 150, 40, "float32", "cosine"),
        Recipe("lattice", 130, 12),
        Recipe("duplicates", 130, 20, "float32"),
    ],
    ids=str,
)
def test_the_sieve_leaves_the_tree_no_link_to_find(gpu_backend, work, recipe):
    with gpu_backend.device.active(), config_context(working_memory=0.2):
        check_links(gpu_backend.device, recipe)
    assert not any(done.tiles for done in work)


@pytest.mark.usefixtures("_always_sifts")
def test_the_tree_finds_the_links_that_the_sieve_gives_up(gpu_backend, work, monkeypatch):
    monkeypatch.setattr(sieve_nearest, "SPARE_CANDIDATES", 60)
    with gpu_backend.device.active():
        check_links(gpu_backend.device, Recipe("far_groups", 200, 20))
    assert any(done.tiles for done in work)


def tied_rows():
    """Corners of a cube, with four levels of floors."""
    rng = np.random.default_rng(0)
    return np.float32(rng.integers(0, 2, (600, 12))), rng.integers(0, 4, 600) ** 2 * 2.0


def test_the_same_ties_are_chosen_in_every_order(emulated, monkeypatch):
    """Short launches make the warps take turns, and so change what each has heard of the rest."""
    device, trees = emulated.device, set()
    for device.order, steps in (
        ("forward", 33),
        ("reversed", 19),
        ("shuffled", 21),
        ("concurrent", 33),
    ):
        monkeypatch.setattr(launching, "STEPS_PER_LAUNCH", {"float": 2**steps})
        trees.add(np.array(tree_of(device, *tied_rows())).tobytes())
    assert len(trees) == 1


def check_remembered_targets(device):
    """Races decide who remembers a target, so it must be the one that a new search would find."""
    X, floors = tied_rows()
    index, floors = Index(space_on(device, X)), device.put(floors)
    kept, labels = links.Components(index, floors), np.arange(len(X), dtype=np.int32)
    while (count := int(labels.max()) + 1) > 1:
        new = links.Components(index, floors)
        new.merge(device.put(labels), count)
        reached, _ = (device.read(each.shortest_links().reached) for each in (kept, new))
        first, second = (device.read(each._remembered[1]) for each in (kept, new))
        assert ((first == second) | (first < 0) | (second < 0)).all()
        numbers = follow_links(reached)[1]
        labels = numbers[labels]
        kept.merge(device.put(numbers), int(labels.max()) + 1)


def test_remembering_changes_no_target(emulated):
    check_remembered_targets(emulated.device)


@pytest.mark.parametrize(
    ("X", "floors"),
    [
        *((X, None) for X in PLANES.values()),
        (np.round(SQUARE * 30), None),
        (SQUARE, np.full(N, 9.0)),
        (SQUARE, np.where(np.arange(N) % 50, 9.0, 0)),
    ],
    ids=[*PLANES, "lattice", "equal_floors", "few_low_floors"],
)
def test_all_rounds_in_the_plane_cost_a_group_a_few_tiles(emulated, work, X, floors):
    tree_of(emulated.device, X, floors)
    assert 0 < Work(*np.sum(work, axis=0)).tiles * LEAF / N < 32


def test_a_round_is_a_few_launches_and_one_host_read(emulated):
    components = links.Components(Index(space_on(emulated.device, SQUARE)), None)
    launches, reads, peak = measure(emulated.device, components.shortest_links)
    assert (launches.total(), reads) == (7, 1)
    assert peak < 32 * N + BOOKMARKS


def test_cells_fill_their_tiles_within_the_budget(emulated, work):
    device, (n, d, n_cells, p, k) = emulated.device, (1200, 40, 6, 3, 2)
    X = noise(n, d)
    probes = np.argsort(X[:, :n_cells], axis=1)[:, :p].astype(np.int32)
    pairs = np.bincount(probes[:, 0])[probes].sum()
    index, probes = Index(space_on(device, X)), device.put(probes)
    assert index.tree.n == n  # It is built on first use.
    with config_context(working_memory=X.nbytes / 3 / 2**20):
        launches, reads, peak = measure(
            device, lambda: cells.nearest_in_cells(index, probes, n_cells, k, False)
        )
    assert 0.7 < pairs / (sum(done.tiles for done in work) * LEAF**2) <= 1
    assert launches["search_cells"] == reads == 3 * p
    assert peak < 4 / 3 * X.nbytes + n * (16 * k + 48) + BOOKMARKS
