"""The CPU bodies of `kernels/boxes.py`."""

import numpy as np

from gpu_unsup._core.device import Device
from gpu_unsup.kernels.boxes import Grid


def cells_of(points: np.ndarray, grid: Grid, device: Device) -> np.ndarray:
    homes = np.zeros(len(points), np.int64)
    for axis, (scale, middle), (first, last, stride) in zip(points.T, *grid[:2], strict=True):
        homes += (axis * scale + middle).clip(int(first), int(last)).astype(np.int64) * stride
    return homes


def sorted_by_cell(
    points: np.ndarray, homes: np.ndarray, n_cells: int, device: Device
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    # NumPy sorts short integers by their digits, in linear time.
    rows = np.argsort(homes.astype(np.uint16) if n_cells <= 2**16 else homes, stable=True)
    starts = np.cumulative_sum(np.bincount(homes, minlength=n_cells), include_initial=True)
    return points.take(rows, axis=0), rows, starts
