"""Changes to CSR rows that keep their principal axes, and make them easier to find."""

from dataclasses import replace

import numpy as np

from gpu_unsup._algorithms.scaling import ColumnMoments
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.used_columns import in_columns
from gpu_unsup.kernels.widening import widened


def without_offsets(rows: Rows, moments: ColumnMoments) -> tuple[Rows, np.ndarray]:
    """Rows whose columns far from 0 are centred, and their mean.

    Allowing for such a mean after a product would cancel. These columns store every row, since one
    zero would add the mean's square to their sum of squares.
    """
    is_far = moments.mean**2 > 2 * moments.weight * moments.variance
    if not is_far.any():
        return rows, moments.mean
    device, csr, offsets = rows.device, rows.values, np.where(is_far, moments.mean, 0.0)
    data = device.xp.take(device.put(-offsets), csr.indices)
    data += widened(csr.data, device)
    return replace(rows, values=csr._replace(data=data)), moments.mean - offsets


def without_empty_columns(rows: Rows) -> tuple[Rows, np.ndarray]:
    """CSR rows with only the columns that store something, and the numbers that those had."""
    used = np.sort(rows.device.read(rows.device.xp.unique_values(rows.values.indices)))
    return in_columns(rows, used)[0], used
