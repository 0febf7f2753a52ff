"""Searches among listed candidates, against SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from gpu_unsup.kernels.listed import closest_listed
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.space import space_of


def check_listed(device, metric="cosine", dtype="f4", d=37):
    rng, n, k = np.random.default_rng(0), 25, 4
    X = rng.normal(size=(n, d)).astype(dtype)
    X[[5, 9]] = X[2]
    lists = rng.random((n, n)).argsort(axis=1)[:, :7]
    lists[2], lists[3, 1:6] = [9, 1, 5, 0, 4, 7, 8], -1
    table = np.full((n, n + 1), np.inf)
    np.put_along_axis(table, lists, np.take_along_axis(cdist(X, X, metric), lists, 1), 1)
    table = table[:, :n].round(13)

    space = space_of(Rows(device.put(X), device, 9.0), metric)
    found = closest_listed(space, device.put(lists), device.put(rng.permutation(n)), k)
    distances, rows = map(device.read, found)
    assert_allclose(distances, np.sort(table)[:, :k], atol=1e-12)
    is_found = np.isfinite(distances)
    assert_array_equal(rows[is_found], np.argsort(table, stable=True)[:, :k][is_found])
    assert_array_equal(distances[2, :2], 0)


@pytest.mark.parametrize(("metric", "dtype", "d"), [("cosine", "f4", 37), ("euclidean", "f8", 64)])
def test_the_closest_of_each_list_are_found(backend, metric, dtype, d):
    check_listed(backend.device, metric, dtype, d)
