"""Faults in the products with a kernel matrix."""

from functools import partial

import pytest

from gpu_unsup.kernels.cuda import gram
from tests.kernels.test_gram import POLY, RBF, check_product

GAUSSIAN, POWER = partial(check_product, formula=RBF), partial(check_product, formula=POLY)


def in_two_launches(device):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gram, "TERMS_PER_SUM", 16)
        GAUSSIAN(device)


BARRIERS = {}
MASKED_BARRIERS = []
FAULTS = {
    "kernel values past the last point": ("point < n_points ? formula", "true ? formula", POWER),
    "vectors read past the last point": (
        "vectors[min(point, n_points - 1)]",
        "vectors[point]",
        GAUSSIAN,
    ),
    "half of a quad's products lost": (
        "lane_sum(sums.at[i], 1, QUAD)",
        "lane_sum(sums.at[i], 2, QUAD)",
        GAUSSIAN,
    ),
    "an earlier launch's products lost": (
        "WIDTH + i] += sums.at[i]",
        "WIDTH + i] = sums.at[i]",
        in_two_launches,
    ),
}
