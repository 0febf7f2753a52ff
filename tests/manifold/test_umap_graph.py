"""UMAP's graph and the stages after it, against the paper's formulas in float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import brentq
from scipy.sparse import block_diag, csr_array, diags_array
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors

from gpu_unsup import UMAP
from gpu_unsup._algorithms.umap import descent, start
from gpu_unsup._algorithms.umap.graph import on_device

X = np.random.default_rng(0).normal(size=(40, 5))
K = 8


def naive_graph(D, mix=1.0, connectivity=1.0, cutoff=np.inf):
    W = np.zeros_like(D)
    for row, line in enumerate(D):
        nearest = np.argsort(line)[1:K]
        rho = np.interp(connectivity, range(K), [0, *line[nearest]])
        gaps = np.maximum(line[nearest] - rho, 0)
        sigma = brentq(lambda s, g=gaps: np.exp(-g / s).sum() - np.log2(K), 1e-9, 1e3)
        W[row, nearest] = np.exp(-gaps / sigma) * (line[nearest] < cutoff)
    return mix * (W + W.T - W * W.T) + (1 - mix) * W * W.T


def graph_of(rows, y=None, **options):
    return UMAP(K, n_epochs=0, init="random", **options).fit(rows, y).graph_.toarray()


@pytest.mark.parametrize(("mix", "connectivity"), [(1.0, 1.0), (0.3, 1.5)])
def test_the_graph_is_the_papers(backend, mix, connectivity):
    options = {"set_op_mix_ratio": mix, "local_connectivity": connectivity}
    found = graph_of(X, device=backend.option, **options)
    assert_allclose(found, naive_graph(cdist(X, X), mix, connectivity), atol=1e-5)


def test_every_way_of_giving_distances_gives_the_same_graph():
    D, search = cdist(X, X, "minkowski", p=3), NearestNeighbors(n_neighbors=K + 2, p=3).fit(X)
    for found in (
        graph_of(X, metric="minkowski", metric_kwds={"p": 3}),
        graph_of(D, metric="precomputed"),
        graph_of(search.kneighbors_graph(X, mode="distance"), metric="precomputed"),
        graph_of(X, precomputed_knn=search.kneighbors(X)[::-1]),
    ):
        assert_allclose(found, naive_graph(D), atol=1e-5)


def test_far_neighbours_are_cut_off_and_lone_rows_reported():
    with pytest.warns(UserWarning, match="rows have no edge"):
        found = graph_of(X, disconnection_distance=1.5)
    assert_allclose(found, naive_graph(cdist(X, X), cutoff=1.5), atol=1e-5)


def test_labels_weaken_the_edges_between_classes():
    y = np.arange(len(X)) % 4 - 1
    W = naive_graph(cdist(X, X))
    W *= np.exp(-np.where((y < 0) | (y < 0)[:, None], 1, (y != y[:, None]) * 2.5 / 0.7))
    W /= W.max(axis=1, keepdims=True)
    assert_allclose(graph_of(X, y, target_weight=0.3), W + W.T - W * W.T, atol=1e-5)
    assert_array_equal(graph_of(X, np.array(list("abcd"))[y]), graph_of(X, y + 1))


def test_the_curve_has_the_published_defaults_and_follows_the_scale():
    a, b = descent.curve_for(0.1, 1.0)
    assert (a, b) == pytest.approx((1.577, 0.895), abs=1e-3)
    assert descent.curve_for(10.0, 100.0) == pytest.approx((a / 100 ** (2 * b), b))


def test_neighbours_get_slots_in_proportion_to_their_weights(backend):
    rng, device, n = np.random.default_rng(0), backend.device, 30
    W = (rng.random((n, n)) ** 8 * (rng.random((n, n)) < 0.4)).astype("f4")
    W[[0, 7, n - 1]] = 0
    graph, phases = on_device(csr_array(W), device), device.put(rng.random(n))
    partners = device.read(descent.partners_in(graph, phases, device))
    counts = (partners[:, :, None] == np.arange(n)).sum(axis=0)
    W += np.diag(~W.any(axis=1))
    assert np.abs(counts - len(partners) * W / W.sum(axis=1, keepdims=True)).max() < 1


def ring(n, reach):
    steps = np.r_[1 : reach + 1, n - reach : n]
    return csr_array(
        diags_array([1.0] * 4 * reach, offsets=[*steps, *-steps], shape=(n, n)), dtype="f4"
    )


def test_the_spectral_start_makes_a_circle_of_each_ring(backend):
    graph = csr_array(block_diag([ring(240, 20), ring(30, 2), ring(3, 1), csr_array((1, 1))]))
    guide = np.random.default_rng(0).normal(size=(274, 2))
    device = backend.device
    points = start.spectral_start(
        on_device(graph.astype("f4"), device), device.put(guide.T), device
    )
    points = device.read(points).T
    assert np.isfinite(points).all()
    circles = points[:240], points[240:270]
    radii = [np.linalg.norm(circle - circle.mean(axis=0), axis=1) for circle in circles]
    assert all(np.ptp(each) < 0.02 * each.mean() for each in radii)
    gap = np.linalg.norm(circles[0].mean(axis=0) - circles[1].mean(axis=0))
    assert gap > radii[0].max() + radii[1].max()


@pytest.mark.parametrize("most_on_host", [0, 10**6])
def test_the_spectral_start_finds_the_laplacians_eigenvectors(backend, monkeypatch, most_on_host):
    monkeypatch.setattr(start, "_MOST_EDGES_ON_HOST", most_on_host)
    rows = np.random.default_rng(0).random((400, 2)) * [3, 2]
    graph = csr_array(UMAP(n_epochs=0, device="cpu").fit(rows).graph_)
    roots = np.sqrt(graph.sum(axis=1))
    expected = np.linalg.eigh(graph.toarray() / np.outer(roots, roots))[1][:, [-2, -3]]
    device, guide = backend.device, np.zeros((2, 400))
    found = device.read(start.spectral_start(on_device(graph, device), device.put(guide), device))
    assert_allclose(np.abs(found @ expected), np.eye(2), atol=0.03)
