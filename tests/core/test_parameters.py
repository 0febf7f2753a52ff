"""The rules for numbers."""

import math

import numpy as np
import pytest

from gpu_unsup._core import parameters as allow


@pytest.mark.parametrize("least", [0, -math.inf])
@pytest.mark.parametrize(
    "value", [math.nan, math.inf, -math.inf, np.float32("-inf"), "1", None, 1j]
)
def test_only_finite_real_numbers_hold(least, value):
    assert not allow.real(least).holds(value)


@pytest.mark.parametrize("value", [1, np.int8(1), np.uint64(2**63), 10**400], ids=range(4))
def test_integers_of_any_type_hold_from_the_least_on(value):
    assert allow.integer(1).holds(value)
    assert not allow.integer(int(value) + 1).holds(value)
