"""The CPU body of `pool_distances`."""

import numpy as np

from gpu_unsup._core.device import Device
from gpu_unsup._core.pool import for_each, split_rows
from gpu_unsup.kernels.cpu.compiling import kernel
from gpu_unsup.kernels.cpu.vectors import item, put
from gpu_unsup.kernels.merging import Runs


@kernel
def _pool(
    distances: np.ndarray,
    rows: Runs,
    columns: Runs,
    largest: bool,
    start: int,
    stop: int,
    line: np.ndarray,
    out: np.ndarray,
) -> None:
    for run in range(start, stop):
        line[:] = 0
        for row in range(item(rows.offsets, run), item(rows.offsets, run + 1)):
            values, weight = distances[row], item(rows.weights, row)
            for at in range(len(line)):
                old, new = item(line, at), item(values, at)
                put(line, at, max(old, new) if largest else old + weight * new)
        for other in range(out.shape[1]):
            pooled = 0.0
            for at in range(item(columns.offsets, other), item(columns.offsets, other + 1)):
                new = item(line, at)
                pooled = max(pooled, new) if largest else pooled + item(columns.weights, at) * new
            put(out, run * out.shape[1] + other, pooled)


def pool_distances(
    distances: np.ndarray, rows: Runs, columns: Runs, device: Device, largest: bool
) -> np.ndarray:
    out, width = np.empty((len(rows.offsets) - 1, len(columns.offsets) - 1)), distances.shape[1]
    for_each(
        lambda *span: _pool(distances, rows, columns, largest, *span, np.empty(width), out),
        split_rows(len(out), distances.size / len(out) / 2 + 2 * width),
    )
    return out
