"""The equivalence table for mixtures: each primitive, on each backend, against float64."""

import numpy as np
import pytest

from gpu_unsup import config_context
from tests.kernels.mixture_checks import (
    MIXTURE_CHECKS,
    MIXTURE_RECIPES,
    STRUCTURES,
    MixtureRecipe,
    check_precision_factors,
)


@pytest.mark.parametrize("recipe", MIXTURE_RECIPES, ids=str)
@pytest.mark.parametrize("primitive", MIXTURE_CHECKS)
def test_primitive_keeps_its_contract(backend, primitive, recipe):
    with backend.device.active():
        MIXTURE_CHECKS[primitive](backend.device, recipe.make())


@pytest.mark.parametrize("working_memory", [0.002, 1024])
@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("primitive", MIXTURE_CHECKS)
def test_many_rows_within_any_budget(backend, primitive, structure, working_memory):
    case = MixtureRecipe("overlapping", 4500, 3, 4, structure, "float32", False).make()
    with backend.device.active(), config_context(working_memory=working_memory):
        MIXTURE_CHECKS[primitive](backend.device, case)


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize(("n", "d", "k"), [(9, 1000, 2), (9, 2, 4096)])
def test_the_widest_shapes(backend, structure, n, d, k):
    case = MixtureRecipe("overlapping", n, d, k, structure, "float32", False).make()
    with backend.device.active():
        MIXTURE_CHECKS["expect"](backend.device, case)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_distances_that_overflow_give_no_nan(backend, structure):
    case = MixtureRecipe("overlapping", 5, 3, 4, structure, "float64", False).make()
    case.X[2], case.gaussians.factors[...] = 1e99, case.gaussians.factors * 1e99
    with backend.device.active():
        passes, gaussians = case.on(backend.device)
        logs = backend.device.read(passes.evaluate(gaussians, "log_densities"))
        shares = backend.device.read(passes.evaluate(gaussians, "responsibilities"))
    assert -np.inf < logs[2] < -1e299
    np.testing.assert_allclose(shares.sum(axis=1), 1)


@pytest.mark.parametrize(("m", "d"), [(1, 1), (5, 1), (7, 2), (40, 9), (5, 33), (2, 131)])
def test_precision_factors(backend, m, d):
    with backend.device.active():
        check_precision_factors(backend.device, m, d)
