"""UMAP's descent."""

import numpy as np

from gpu_unsup.kernels.layout import Epoch, Forces, moved
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.selfcheck import Results

WIDTHS = {"float32": (2, 9), "float64": (2,), "csr float32": (2,), "csr float64": (2,)}
BUILDS_ON = ("affinities", "cells", "columns")


def results(rows: Rows, X: np.ndarray) -> Results:
    rng, device, n = np.random.default_rng(0), rows.device, len(X)
    positions = (10 * X - 15).astype(np.float32)
    partners, slots, offsets = (
        device.put(rng.integers(stop, size=shape, dtype=np.int32))
        for stop, shape in [(n, (3, n)), (3, (2, 2)), (n - 64, (2, 3))]
    )
    # Apart from the vertices, since close pushes would magnify the roundings.
    epoch = Epoch(slots, offsets, device.put(positions.T + 11), 64, 0.5)
    arguments = device.put(positions), device.put(positions - 11), partners
    yield "positions", moved(*arguments, epoch, Forces(1.5, 0.9, 20.0), device)
