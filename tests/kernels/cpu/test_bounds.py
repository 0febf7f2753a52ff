"""Bounds and pruning, at sizes where the CPU uses them: they save work and change no label."""

import tracemalloc

import numpy as np
import pytest

from gpu_unsup import config_context
from gpu_unsup._core.device import CPU
from gpu_unsup.kernels.cpu import drift, nearest, seeding
from gpu_unsup.kernels.csr import csr_distances
from gpu_unsup.kernels.means import cluster_means
from gpu_unsup.kernels.nearest import nearest_centers
from tests.kernels import checks, references
from tests.kernels.cases import DTYPES, KINDS, Case, Recipe
from tests.samples import blobs

# One bound with neighbours, one bound alone, and groups.
SHAPES = [(4001, 2, 15), (1500, 9, 11), (900, 30, 110)]


@pytest.fixture
def always_bounded(monkeypatch):
    monkeypatch.setattr(nearest, "_LEAST_CYCLES_FOR_BOUNDS", 0)
    monkeypatch.setattr(nearest, "_LEAST_ROWS_TO_SORT", 0)
    monkeypatch.setattr(drift, "_LEAST_ROWS_FOR_NEIGHBORS", 0)


@pytest.fixture
def screened_shares(monkeypatch):
    """For each call of the kernel: whether it had bounds, and the share of the work it did."""
    shares, label_rows = [], nearest.label_rows

    def record(X, start, stop, screen, drift, labels, bounds, scratch):
        counts = label_rows(X, start, stop, screen, drift, labels, bounds, scratch)
        shares.append((drift.by_group.size > 0, counts[0] / (stop - start) / (bounds.shape[1] - 1)))
        return counts

    monkeypatch.setattr(nearest, "label_rows", record)
    return shares


def clustered(n, d, k):
    X = blobs(n, d, k, spread=1 if d > 3 else 0.3)[0]
    return Case(X, X[:k].copy(), None, False)


@pytest.mark.usefixtures("always_bounded")
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_labels_stay_exact_along_any_path_of_the_centers(kind, shape, dtype):
    case, rng = Recipe(kind, *shape, dtype).make(), np.random.default_rng(0)
    search = nearest_centers(case.rows_on(CPU), len(case.centers), repeated=True)
    centers = case.centers
    for step in 0, 1e-9, 0, 1e-6, 0.03, 0.03, 1e-3, 0.1, 1, 0.01:
        # Some centres move part of the way towards another; the rest stay.
        moves = step * rng.random((len(centers), 1)) * (rng.random((len(centers), 1)) < 0.3)
        centers = centers + moves * (rng.permutation(centers) - centers)
        checks.assert_nearest(search.assign(centers), case, centers)


@pytest.mark.parametrize("shape", [(40_000, 3, 40), (8000, 40, 120)], ids=str)
def test_settled_rows_are_not_screened(screened_shares, shape):
    case = clustered(*shape)
    search = nearest_centers(case.rows_on(CPU), len(case.centers), repeated=True)
    search.assign(case.centers)
    screened_shares.clear()
    search.assign(case.centers + 1e-4)
    assert len(screened_shares) > 0
    assert all(bounded and share < 0.05 for bounded, share in screened_shares)


def test_bounds_that_do_not_pay_are_dropped_and_later_retried(screened_shares):
    case, rng = clustered(8000, 40, 120), np.random.default_rng(0)
    search, used_bounds = nearest_centers(case.rows_on(CPU), 120, repeated=True), []
    for step in range(40):
        centers = case.X[rng.choice(8000, 120, replace=False)] if step < 16 else case.centers
        labels = search.assign(centers)
        used_bounds.append(screened_shares[-1][0])
    assert sum(used_bounds[8:16]) <= 2
    assert used_bounds[-1]
    checks.assert_nearest(labels, case, centers)


@pytest.mark.parametrize("period", [2, 3, 20])
def test_rows_with_a_sentinel_are_seldom_close_calls(monkeypatch, period):
    X = blobs(15 * 600, 6, 12)[0]
    X[::period, 0] = -999_999
    case, counts, label_rows = Case(X, X[:60].copy(), None, False), [], nearest.label_rows
    search = nearest_centers(case.rows_on(CPU), 60)
    search.assign(case.centers)
    monkeypatch.setattr(
        nearest, "label_rows", lambda *given: counts.append(label_rows(*given)) or counts[-1]
    )
    checks.assert_nearest(search.assign(case.centers), case, case.centers)
    assert sum(n_close for _, n_close in counts) < 0.8 * len(X) / period


def test_small_inputs_keep_no_bounds(screened_shares):
    case = clustered(300, 4, 3)
    search = nearest_centers(case.rows_on(CPU), 3, repeated=True)
    for _ in range(3):
        search.assign(case.centers)
    assert screened_shares == [(False, 1.0)] * 3


def test_bounds_shrink_to_fit_the_memory_budget():
    case, held = clustered(2**15, 64, 200), []
    rows, per_number = case.rows_on(CPU), 4 * 2**15
    nearest_centers(rows, 200).assign(case.centers)  # Compiling takes memory too.
    for budget in 100, 6, 2, 1:  # In numbers per row.
        with config_context(working_memory=budget * per_number / 2**20):
            tracemalloc.start()
            search = nearest_centers(rows, 200, repeated=True)
            search.assign(case.centers)
            labels = search.assign(case.centers * 1.001)
            blocks = [trace.size for trace in tracemalloc.take_snapshot().traces]
            tracemalloc.stop()
        held.append(max(blocks) // per_number)
        checks.assert_nearest(labels, case, case.centers * 1.001)
    assert held == [18, 6, 2, 1]  # All groups, fewer, one bound, and then only the labels.


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kind", KINDS)
def test_pruned_seed_search_keeps_its_contract(kind, dtype):
    checks.check_seed_search(CPU, Recipe(kind, 3100, 3, 9, dtype).make(), n_rounds=8)


def test_seed_search_passes_over_rows_that_no_candidate_can_reach():
    X = np.r_[np.linspace(0, 1, 3000), 100][:, None]
    search = seeding.SeedSearch(Case(X, X[:1], None, False).rows_on(CPU), 0, 2, 1)
    X[:3000] = 100  # Were they read again, these rows would add to the gain.
    assert search.gains(np.array([3000])).tolist() == [100**2]


@pytest.mark.parametrize("kind", ["plain", "offset", "outliers", "duplicates"])
def test_sharded_means_keep_their_contract(kind):
    checks.check_means(CPU, Recipe(kind, 140_001, 2, 5, "float64").make())


def test_means_revisit_only_the_rows_that_moved():
    case = clustered(500, 4, 3)
    original, labels = case.X.copy(), references.nearest(case.X, case.centers).astype(np.int32)
    averages = cluster_means(case.rows_on(CPU), 3)
    averages.update(labels)
    labels[7] = (labels[7] + 1) % 3
    case.X[8:] = 0
    expected = references.means(original, np.ones(500), labels, 3)[0]
    np.testing.assert_allclose(averages.update(labels)[0], expected)


def test_a_cancelled_sparse_pair_reads_only_the_rows_own_columns():
    case = Recipe("large_columns", 1, 301, 7, "float64", sparse=True).make()
    expected = references.sq_distances(case.X, case.centers)
    distances = csr_distances(case.rows_on(CPU))
    distances.meet(case.centers)
    case.centers[:, case.X[0] == 0] = np.nan
    np.testing.assert_allclose(distances.block(0, 1), expected.T, rtol=1e-10)
