"""The searches of a merging round, against float64 sums over all pairs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from gpu_unsup.kernels.cuda import merging
from gpu_unsup.kernels.merging import GAVE_UP, Runs, nearest_clusters, pool_distances
from gpu_unsup.kernels.rows import Rows


def sample(name):
    rng = np.random.default_rng(0)
    sizes = 2.0 ** rng.integers(0, 12, 150)
    lattice = rng.permutation(np.indices((15, 10)).reshape(2, -1).T)
    if name == "lattice":
        return lattice * 1.0, np.ones(150)
    if name == "near ties":  # Rounding to float32 moves them far more than they differ.
        return 1.1 * lattice + 1e-6 * rng.random((150, 2)) + 2**18, np.ones(150)
    if name == "patchy":  # Large clusters prefer the small ones, which lie in leaves far away.
        return lattice + rng.random((150, 2)), np.where(lattice[:, 0] < 3, 1, 4096.0)
    return rng.normal(size=(150, {"uneven": 3, "wide": 19}[name])) * 1e-30, sizes


def search(device, X, sizes, queries, width):
    """Columns of zeros change no height, but they decide how a GPU searches."""
    X = np.pad(X, [(0, 0), (0, max(0, width - X.shape[1]))])
    centroids = Rows(device.put(X), device, np.abs(X).max())
    found = nearest_clusters(centroids, device.put(sizes), device.put(queries))
    return device.read(found.heights), device.read(found.partners)


def check_nearest(device, name, width=9):
    (X, sizes), queries = sample(name), np.delete(np.arange(150), np.s_[1::9])
    costs = cdist(X, X, "sqeuclidean") * 2 * np.outer(sizes, sizes) / np.add.outer(sizes, sizes)
    np.fill_diagonal(costs, np.inf)
    expected = [np.lexsort([np.arange(150) ^ query, costs[query]])[0] for query in queries]
    heights, partners = search(device, X, sizes, queries, width)
    assert_array_equal(partners, expected)
    assert_allclose(heights**2, costs[queries, expected], rtol=1e-13)


def check_in_several_launches(device):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(merging, "SWEPT_PER_LAUNCH", 40)
        check_nearest(device, "lattice")


def check_giving_up(device):
    """Two specks far apart, within which float32 tells nothing apart."""
    X = np.random.default_rng(0).normal(size=(700, 2)) + 1e12 * (np.arange(700) > 150)[:, None]
    partners = search(device, X, np.ones(700), np.array([0, 200]), 9)[1]
    assert_array_equal(partners, [1 + cdist(X[:1], X[1:]).argmin(), GAVE_UP])


def check_pooling(device, largest=False):
    rng = np.random.default_rng(0)
    distances, offsets = rng.random((9, 140)), ([0, 1, 1, 9], [0, 0, 2, 3, 70, 70, 140])
    weights = rng.random(9), rng.random(140)
    runs = (Runs(*map(device.put, map(np.array, s))) for s in zip(offsets, weights, strict=True))
    pooled = device.read(pool_distances(device.put(distances), *runs, device, largest=largest))
    terms = distances if largest else distances * np.outer(*weights)
    lines = (np.split(line, offsets[1][1:-1], axis=1) for line in np.split(terms, offsets[0][1:-1]))
    join = np.max if largest else np.sum
    assert_allclose(pooled, [[join(part, initial=0) for part in line] for line in lines], 1e-14)


@pytest.mark.parametrize("width", [2, 9])
@pytest.mark.parametrize("name", ["uneven", "wide", "patchy", "lattice", "near ties"])
def test_nearest_clusters(backend, name, width):
    check_nearest(backend.device, name, width)


def test_few_columns_spare_most_pairs(backend):
    X, put = np.random.default_rng(0).random((2000, 2)), backend.device.put
    centroids = Rows(put(X), backend.device, 1.0)
    found = nearest_clusters(centroids, put(np.ones(2000)), put(np.arange(2000)))
    assert found.pairs_measured < 2000**2 / 4
    assert_array_equal(backend.device.read(found.partners), KDTree(X).query(X, 2)[1][:, 1])


def test_a_search_goes_on_across_launches(gpu_backend):
    check_in_several_launches(gpu_backend.device)


def test_a_lane_gives_up_before_its_launch_grows_long(gpu_backend):
    check_giving_up(gpu_backend.device)


@pytest.mark.parametrize("largest", [False, True])
def test_pool_distances(backend, largest):
    check_pooling(backend.device, largest)
