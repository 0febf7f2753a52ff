"""The bodies that spare a few rows the set-up that many repay."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster

from gpu_unsup import KMeans, MiniBatchKMeans
from gpu_unsup._core.device import CPU
from gpu_unsup.kernels import means
from gpu_unsup.kernels.cpu import means as summed
from gpu_unsup.kernels.cpu import nearest, running, screen
from gpu_unsup.kernels.distances import sq_distances_to_assigned
from gpu_unsup.kernels.nearest import nearest_centers, nearest_with_costs
from gpu_unsup.kernels.shift import read_shift
from tests.kernels import references
from tests.kernels.cases import RECIPES, Recipe
from tests.kernels.checks import assert_nearest

X = np.random.default_rng(0).normal(size=(600, 40))


@pytest.mark.parametrize("recipe", RECIPES, ids=str)
def test_labels_and_costs_together_are_those_found_apart(recipe):
    case = recipe.make()
    rows = case.rows_on(CPU)
    labels, costs = nearest_with_costs(rows, case.centers)
    assert_nearest(labels, case, case.centers)
    assert_array_equal(labels, nearest_centers(rows, recipe.k).assign(case.centers))
    assert_array_equal(costs, sq_distances_to_assigned(rows, case.centers, labels))


@pytest.mark.parametrize("most_rows", [0, 2**14])
@pytest.mark.parametrize("kind", ["plain", "offset", "far_groups", "duplicates", "tiny", "huge"])
def test_running_means_end_as_the_means_of_all_batches(kind, most_rows, monkeypatch):
    monkeypatch.setattr(means, "_MOST_ROWS_JOINED", most_rows)
    case = Recipe(kind, 140, 67, 21, "float64").make()
    labels = references.nearest(case.X, case.centers).astype(np.int32)
    found, counts = np.full(case.centers.shape, 1e99), np.zeros(21)
    for some in np.array_split(np.arange(140), 5):
        batch = case._replace(X=case.X[some], weights=case.weights[some]).rows_on(CPU)
        found, counts = means.running_means(batch, labels[some], found, counts)
    expected, weights, extents = references.means(case.X, case.weights, labels, 21)
    assert_allclose(counts, weights)
    allowed = 1e-15 * abs(expected) + 1e-10 * extents[:, None]
    assert (abs(found - expected) <= allowed)[weights > 0].all()
    assert (found[weights == 0] == 1e99).all()


def test_running_means_have_the_same_bits_on_any_threads(monkeypatch):
    case = Recipe("plain", 140, 67, 21, "float32").make()
    given = case.rows_on(CPU), np.arange(140, dtype=np.int32) % 21, case.centers, np.arange(21.0)
    expected = means.running_means(*given)
    monkeypatch.setattr(running, "useful_threads", lambda _: 4)
    for found, alone in zip(means.running_means(*given), expected, strict=True):
        assert_array_equal(found, alone)


def test_small_steps_set_up_neither_a_screen_nor_accounts(monkeypatch):
    monkeypatch.delattr(nearest, "NearestCenters")
    monkeypatch.delattr(summed, "ClusterMeans")
    ours, theirs = (
        kind(5, init=X[:5], reassignment_ratio=0)
        for kind in (MiniBatchKMeans, cluster.MiniBatchKMeans)
    )
    for batch in np.array_split(X, 10):
        assert_array_equal(ours.partial_fit(batch).labels_, theirs.partial_fit(batch).labels_)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_)


def test_centers_with_few_rows_each_are_not_sorted_into_groups(monkeypatch):
    monkeypatch.delattr(nearest, "nearby_groups")
    expected = cluster.KMeans(100, init=X[:100]).fit(X).labels_
    assert_array_equal(KMeans(100, init=X[:100]).fit(X).labels_, expected)


def test_a_pass_of_one_task_prepares_its_centers_once(monkeypatch):
    case, calls, fill = (
        Recipe("twin_centers", 140, 67, 21, "float32").make(),
        [],
        screen._fill_points,
    )
    monkeypatch.setattr(screen, "_fill_points", lambda *given: calls.append(fill(*given)))
    search = nearest_centers(case.rows_on(CPU), 21)
    assert_nearest(search.assign(case.centers), case, case.centers)
    assert search._direct
    assert len(calls) == 1


def test_the_shift_of_wide_centers_counts_every_block():
    before, after = np.random.default_rng(0).normal(size=(2, 3, 25_000))
    assert_allclose(read_shift(before, after, CPU)[0], np.linalg.norm(after - before) ** 2)
