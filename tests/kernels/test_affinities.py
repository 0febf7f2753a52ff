"""The stages that embeddings share, against their definitions in float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import brentq
from scipy.sparse import csr_array
from scipy.spatial import KDTree
from scipy.special import softmax
from scipy.stats import entropy

from gpu_unsup._algorithms.embedding.neighbors import given_neighbors
from gpu_unsup._algorithms.embedding.order import local_order
from gpu_unsup._algorithms.embedding.weights import fuzzy_weights, perplexity_weights
from gpu_unsup._core.device import CPU
from gpu_unsup.kernels.affinities import symmetric_graph


def lines(m=11, k=21):
    return np.sort(np.random.default_rng(0).uniform(1, 3, (m, k)))


def gaussian_line(distances, perplexity):
    def weights(log_rate):
        return softmax(-np.exp(log_rate) * distances**2)

    return weights(brentq(lambda x: entropy(weights(x)) - np.log(perplexity), -30, 30))


def check_perplexity(device, unit=1.0):
    distances = lines()
    distances[1, -1], distances[2, :3], distances[3] = 1e6, 0, distances[3] + 1e3
    weights = device.read(perplexity_weights(device.put(distances * unit), 6.5, device))
    assert_allclose(weights, [gaussian_line(line, 6.5) for line in distances], atol=2e-6)
    assert_allclose(np.exp(entropy(weights, axis=1)), 6.5, rtol=1e-5)


@pytest.mark.parametrize("unit", [1, 1e-60, 1e60])
def test_each_line_has_the_perplexity_in_any_unit(backend, unit):
    check_perplexity(backend.device, unit)


def test_a_perplexity_out_of_reach_gives_the_closest_there_is(backend):
    device, distances = backend.device, np.array([[0, 0, 0, 1], [2, 2, 2, 2.0]])
    narrow = device.read(perplexity_weights(device.put(distances), 2, device))
    assert_allclose(narrow, [[1 / 3, 1 / 3, 1 / 3, 0], [1 / 4] * 4], atol=1e-7)
    assert_allclose(device.read(perplexity_weights(device.put(distances), 9, device)), 0.25, 1e-6)


def check_memberships(device, connectivity=1.5):
    distances = lines()
    distances[1, :1], distances[2, :-1], distances[3] = 0, 0, 0
    found = fuzzy_weights(device.put(distances), 22, connectivity, 7.0, device)
    for line, weights, sigma, rho in zip(distances, *map(device.read, found), strict=True):
        steps = np.r_[0, line[line > 0]]
        assert rho == pytest.approx(np.interp(connectivity, np.arange(len(steps)), steps))
        assert_allclose(weights, np.exp(-np.maximum(line - rho, 0) / sigma), atol=1e-6)
        if len(steps) > 2:
            assert weights.sum() == pytest.approx(np.log2(22), rel=1e-5)
        else:
            assert sigma == pytest.approx(1e-3 * (line.sum() / 22 if rho else 7))


@pytest.mark.parametrize("connectivity", [0, 0.5, 1, 2.25])
def test_memberships_sum_to_the_logarithm_or_stop_at_their_floor(backend, connectivity):
    check_memberships(backend.device, connectivity)


@pytest.mark.parametrize(("of_sum", "of_product"), [(0.01, 0), (1, -1), (0, 1)])
@pytest.mark.parametrize("band", [1, 60, 1000])
def test_the_symmetric_graph_is_the_dense_formula(backend, monkeypatch, band, of_sum, of_product):
    monkeypatch.setattr("gpu_unsup.kernels.cuda.affinities._VALUES_PER_BAND", band)
    device, rng, n = backend.device, np.random.default_rng(0), 30
    indices = (np.arange(n)[:, None] + 1 + rng.random((n, n - 1)).argsort()[:, :7]) % n
    weights = rng.uniform(-0.2, 1, indices.shape).clip(0).astype(np.float32)
    W = np.zeros((n, n))
    np.put_along_axis(W, indices, weights, 1)
    expected = csr_array(of_sum * (W + W.T) + of_product * W * W.T)
    inputs = device.put(weights), device.put(indices.astype(np.int32))
    graph = symmetric_graph(*inputs, device, of_sum=of_sum, of_product=of_product)
    assert_allclose(device.read(graph.data), expected.data, rtol=1e-6)
    assert_array_equal(device.read(graph.indices), expected.indices)
    assert_array_equal(device.read(graph.indptr), expected.indptr)


def test_the_local_order_brings_neighbours_together(backend):
    X = np.random.default_rng(0).random((3000, 3))
    indices = KDTree(X).query(X, 11)[1][:, 1:]
    device = backend.device
    order, places = map(device.read, local_order(device.put(indices.astype(np.int32)), device))
    assert_array_equal(order[places], np.arange(3000))
    assert np.median(abs(places[indices] - places[:, None])) < 30


def test_given_lists_lose_their_own_row_wherever_it_is():
    indices, distances = np.array([[1, 0, 2], [2, 0, 1], [2, 1, 0]]), np.array([[0, 0, 5]] * 3)
    distances[1] = 4, 0, 0
    assert given_neighbors(distances, indices, 3, 2, CPU).indices.tolist() == [
        [1, 2],
        [0, 2],
        [1, 0],
    ]
    for bad, cause in [
        ((distances, indices - 1, 3, 2), "integers from 0 to 2"),
        ((distances, indices // 2, 3, 2), "twice"),
        ((distances * np.nan, indices, 3, 2), "finite"),
        ((distances, indices, 4, 2), "one line for each"),
        ((distances, indices, 3, 3), "4 are needed"),
    ]:
        with pytest.raises(ValueError, match=cause):
            given_neighbors(*bad, CPU)
