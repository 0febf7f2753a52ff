"""Connected components, against the closure of a dense matrix."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

from gpu_unsup._algorithms.umap.graph import on_device
from gpu_unsup.kernels.connected import components_of, joined_by_first_links


def assert_components(device, found, adjacent):
    reach = adjacent | adjacent.T | np.eye(len(adjacent), dtype=bool)
    for _ in range(len(adjacent).bit_length()):
        reach = reach.astype("f") @ reach > 0
    lowest, labels = np.unique(reach.argmax(axis=1), return_inverse=True)
    assert (found[0], found[1].dtype) == (len(lowest), device.xp.int32)
    assert_array_equal(device.read(found[1]), labels)


def check_graph(device, degree=1.2, n=300):
    adjacent = np.random.default_rng(0).random((n, n)) < degree / n / 2
    graph = on_device(csr_array(adjacent | adjacent.T, dtype="f"), device)
    assert_components(device, components_of(graph, device), adjacent)


@pytest.mark.parametrize("degree", [0, 1.2, 20])
def test_the_components_of_a_graph(backend, degree):
    check_graph(backend.device, degree)


def check_first_links(device, m=500, n=300):
    sources, targets = np.random.default_rng(m).integers(n, size=(2, m), dtype=np.int32)
    adjacent, firsts = np.zeros((n, n), bool), np.unique(sources, return_index=True)[1]
    adjacent[sources[firsts], targets[firsts]] = True
    found = joined_by_first_links(device.put(sources), device.put(targets), n, device)
    assert_components(device, found, adjacent)


@pytest.mark.parametrize("m", [1, 500, 3000])
def test_only_each_vertexs_first_link_joins(backend, m):
    check_first_links(backend.device, m)
