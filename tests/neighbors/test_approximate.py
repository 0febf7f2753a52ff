"""The approximate graph keeps its word on recall."""

from unittest.mock import Mock, patch

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.neighbors import NearestNeighbors

from gpu_unsup._algorithms.neighbors import approximate
from gpu_unsup._algorithms.neighbors.rough_centers import rough_centers
from gpu_unsup._core.device import CPU
from gpu_unsup.kernels.cpu import cells
from gpu_unsup.kernels.index import build_index
from gpu_unsup.kernels.listed import closest_listed
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.space import space_of


def curved(n, d, dimensions=12):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, dimensions)) @ rng.normal(size=(dimensions, d))
    return np.tanh(X / 3).astype(np.float32)


def graph_of(X, k, device=CPU, metric="euclidean", seed=0, recall=approximate._RECALL):
    index = build_index(space_of(Rows(device.put(X), device, float(np.abs(X).max())), metric))
    with patch.object(approximate, "_RECALL", recall):
        graph = approximate.approximate_neighbors(index, k, np.random.RandomState(seed))
    return device.read(graph.distances), device.read(graph.indices), graph.recall


def true_recall(X, indices, metric="euclidean"):
    exact = NearestNeighbors(metric=metric).fit(X.astype(float)).kneighbors(None, indices.shape[1])
    return (indices[:, :, None] == exact[1][:, None, :]).any(axis=2).mean()


@pytest.fixture
def _always_repays(monkeypatch):
    monkeypatch.setattr(approximate, "_LEAST_SAVING", 0)


@pytest.mark.usefixtures("_always_repays")
@pytest.mark.parametrize(("d", "metric"), [(40, "euclidean"), (270, "cosine"), (20, "manhattan")])
@pytest.mark.parametrize("wanted", [0.7, 0.95])
def test_recall_is_reached_and_truly_reported(d, metric, wanted):
    X = curved(2000, d)
    _, indices, reported = graph_of(X, 10, metric=metric, recall=wanted)
    recall = true_recall(X, indices, metric)
    assert wanted <= recall < 1
    assert reported == pytest.approx(recall, abs=0.03)


@pytest.mark.usefixtures("_always_repays")
def test_every_backend_gives_other_rows_at_their_true_distances(backend):
    X = curved(300, 20)
    X[:3] *= 50  # Far rows get cells of their own, which hold too few neighbours.
    distances, indices, _ = graph_of(X, 8, backend.device, recall=0.3)
    assert 0.3 <= true_recall(X, indices) < 1
    assert (indices != np.arange(len(X))[:, None]).all()
    assert (np.diff(distances) >= 0).all()
    assert_allclose(distances, np.linalg.norm(X.astype(float)[indices] - X[:, None], axis=2))


@pytest.mark.parametrize(("offset", "outlier"), [(0, 0), (1e5, 0), (0, 1e7)])
def test_rough_centers_are_nearly_as_good_as_those_of_k_means(backend, offset, outlier):
    X, device = curved(400, 6, dimensions=3) + np.float32(offset), backend.device
    X[np.random.RandomState(0).permutation(400)[0]] += outlier  # It starts the first centre.
    rows = Rows(device.put(X), device, float(np.abs(X).max()))
    centers, shares = rough_centers(rows, 10, np.random.RandomState(0))
    squares = cdist(X, device.read(centers), "sqeuclidean")
    converged = KMeans(10, random_state=0).fit(X.astype(float))
    assert squares.min(axis=1).sum() < 1.25 * converged.inertia_
    assert_allclose(shares, np.bincount(squares.argmin(axis=1), minlength=10) / 400, atol=0.03)


@pytest.fixture
def shortlisting(monkeypatch, _always_repays):
    """Narrow rows get an outline, at no cost. Gives a spy on the ranking of short lists."""
    monkeypatch.setattr(approximate, "_OUTLINE_AXES", 9)
    monkeypatch.setattr(approximate, "_WORK_PER_NEIGHBOR", 0)
    monkeypatch.setattr(approximate, "_WORK_PER_LISTED", 0)
    monkeypatch.setattr(approximate, "closest_listed", spy := Mock(wraps=closest_listed))
    return spy


def test_wide_rows_may_be_shortlisted_in_their_outline(backend, shortlisting):
    X = curved(150, 40, dimensions=8)
    distances, indices, _ = graph_of(X, 4, backend.device, recall=0.9)
    assert shortlisting.called
    assert true_recall(X, indices) >= 0.9
    assert_allclose(distances, np.linalg.norm(X.astype(float)[indices] - X[:, None], axis=2))


def test_an_outline_that_does_not_show_the_neighbours_is_not_used(shortlisting):
    rng = np.random.default_rng(0)
    X = np.hstack([rng.normal(0, 100, (20, 9)).repeat(100, axis=0), curved(2000, 40)])
    assert true_recall(X, graph_of(X, 4)[1]) >= 0.95
    assert not shortlisting.called


def test_more_copies_than_a_list_holds_still_lead_to_the_first(shortlisting, monkeypatch):
    outline, rng = approximate._outline, np.random.default_rng(0)

    def rounded_unevenly(space):  # As a matrix product may round equal rows
        rows = outline(space)
        rows.values[...] += rng.normal(0, 1e-2, rows.shape)
        return rows

    monkeypatch.setattr(approximate, "_outline", rounded_unevenly)
    which = np.r_[np.arange(3000), np.zeros(40, int)]
    distances, indices, _ = graph_of(curved(3000, 40, dimensions=6)[which], 4, recall=0.9)
    assert shortlisting.called
    assert not distances[3000:].any()
    assert (indices[3000:, 0] < np.arange(3000, 3040)).all()


@pytest.mark.usefixtures("_always_repays")
def test_a_seed_fixes_the_graph_however_the_work_is_cut(monkeypatch):
    X = curved(2000, 40)
    first = graph_of(X, 10)[1]
    monkeypatch.setattr(cells, "_MOST_QUERIES", 64)
    monkeypatch.setattr(cells, "_STEPS_PER_CALL", 2**17)
    assert_array_equal(graph_of(X, 10)[1], first)
    assert not np.array_equal(graph_of(X, 10, seed=1)[1], first)


@pytest.mark.parametrize("shape", [(300, 100), (20_000, 2), (5000, 30)])
def test_the_search_is_exact_where_that_is_about_as_cheap(shape):
    X = np.random.default_rng(0).normal(size=shape)
    _, indices, reported = graph_of(X, 5)
    assert reported == true_recall(X, indices) == 1


def test_large_wide_rows_with_structure_are_searched_approximately():
    assert 0.95 <= graph_of(curved(30_000, 200), 10)[2] < 1
