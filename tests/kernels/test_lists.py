"""Choosing and sorting entries, against NumPy's stable sort."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpu_unsup.kernels.lists import Lists, entries_within, least_entries, sorted_lists

LINES = {
    "even": lambda rng, shape: rng.random(shape),
    "tied": lambda rng, shape: rng.integers(0, 4, shape),
    "equal": lambda rng, shape: np.zeros(shape),
    "falling": lambda rng, shape: np.sort(rng.random(shape))[:, ::-1],
    "skewed": lambda rng, shape: 10 ** rng.uniform(-44, 38, shape),
    "infinite": lambda rng, shape: np.where(rng.random(shape) < 0.7, np.inf, rng.random(shape)),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", LINES)
def test_entries_of_a_block(backend, kind, dtype):
    device, rng = backend.device, np.random.default_rng(0)
    for n in 1, 16, 301:
        block = LINES[kind](rng, (5, n)).astype(dtype)
        for k in {1, min(n, 7), n // 2 + 1, n}:
            distances, indices = map(device.read, least_entries(device.put(block), k, device))
            assert_array_equal(indices, np.argsort(block, kind="stable")[:, :k])
            assert_array_equal(distances, np.sort(block)[:, :k])
        for radius in -1.0, float(block[2, n // 2]), np.inf:
            found = Lists(*map(device.read, entries_within(device.put(block), radius, device)))
            lines, columns = np.nonzero(block <= radius)
            assert_array_equal(found.indices, columns)
            assert_array_equal(found.distances, block[lines, columns])
            assert_array_equal(np.diff(found.offsets), np.bincount(lines, minlength=5))


@pytest.mark.parametrize("kind", LINES)
def test_long_and_empty_lines_are_sorted(backend, kind):
    device, rng, lengths = backend.device, np.random.default_rng(0), [0, 1, 2000, 0, 2, 37, 0]
    distances = LINES[kind](rng, (1, sum(lengths)))[0].astype(np.float64)
    given = Lists(distances, rng.permutation(len(distances)), np.cumsum([0, *lengths]))
    found = sorted_lists(Lists(*map(device.put, given)), device)
    order = np.lexsort((given.indices, distances, np.repeat(range(len(lengths)), lengths)))
    assert_array_equal(device.read(found.distances), distances[order])
    assert_array_equal(device.read(found.indices), given.indices[order])
