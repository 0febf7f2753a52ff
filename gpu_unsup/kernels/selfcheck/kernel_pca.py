"""The kernels of KernelPCA."""

import numpy as np

from gpu_unsup.kernels.gram import FUSED, Formula, kernel_matrix, kernel_times
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.selfcheck import Results

WIDTHS = {"float32": (21,), "float64": (21,)}
BUILDS_ON = ("columns",)  # The linear kernels are PCA.
_N_POINTS = 37


def results(rows: Rows, X: np.ndarray) -> Results:
    device = rows.device
    points = rows.unweighted().between(0, _N_POINTS)
    vectors = device.put(np.random.default_rng(0).normal(size=(_N_POINTS, 7)))
    pairs = {"": (rows, points), " in float64": (rows.widened(), points.widened())}
    for precision, pair in pairs.items():  # A float32 fit goes on in float64 where it must.
        for name in FUSED:
            formula = Formula(name, 0.4 / X.shape[1], 3.0, -0.5)
            yield f"{name} products{precision}", kernel_times(formula, *pair, vectors)
            yield f"{name} matrices{precision}", kernel_matrix(formula, *pair)
