"""The equivalence table: every primitive, on every backend, against its float64 reference."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpu_unsup import config_context
from gpu_unsup.kernels.means import cluster_means
from gpu_unsup.kernels.rows import largest_magnitude
from tests.kernels.cases import DTYPES, RECIPES, Case, Recipe
from tests.kernels.checks import CHECKS


@pytest.mark.parametrize("recipe", RECIPES, ids=str)
@pytest.mark.parametrize("primitive", CHECKS)
def test_primitive_keeps_its_contract(backend, primitive, recipe):
    with backend.device.active():
        CHECKS[primitive](backend.device, recipe.make())


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("primitive", CHECKS)
def test_primitive_needs_no_working_memory(backend, primitive, sparse):
    with backend.device.active(), config_context(working_memory=0.002):
        CHECKS[primitive](backend.device, Recipe("offset", 75, 40, 9, "float32", sparse).make())


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("position", [0, 1234, -1])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_magnitude_shows_a_single_non_finite_value(backend, dtype, position, bad):
    values = np.ones(5003, dtype)
    values[position] = bad
    result = largest_magnitude(backend.device.put(values), backend.device)
    np.testing.assert_equal(result, abs(bad))


def test_means_forget_a_huge_weight_that_passed_through(backend):
    device, X = backend.device, np.random.default_rng(0).normal(size=(50, 3))
    weights, labels = np.r_[1e30, np.full(49, 0.1)], np.zeros(50, np.int32)
    averages = cluster_means(Case(X, X[:2], weights, False).rows_on(device), 2)
    averages.update(device.put(labels.copy()))
    labels[0] = 1
    means, totals, _ = map(device.read, averages.update(device.put(labels)))
    assert_allclose(means, [X[1:].mean(axis=0), X[0]], rtol=1e-12)
    assert_allclose(totals, [4.9, 1e30], rtol=1e-12)
