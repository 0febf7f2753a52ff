"""Normal numbers follow NumPy's stream."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpu_unsup.kernels.normals import standard_normals


@pytest.mark.parametrize("bits", [np.random.MT19937, np.random.PCG64])
def test_the_numbers_and_the_state_are_numpys_whether_or_not_one_is_left_over(bits):
    ours, numpys = np.random.RandomState(bits(5)), np.random.RandomState(bits(5))
    for count in 2**18, 2**18 + 1, 2**18, 2**18 + 1, 3:
        assert_allclose(standard_normals(ours, count), numpys.standard_normal(count), rtol=1e-9)
        assert ours.random_sample() == numpys.random_sample()
