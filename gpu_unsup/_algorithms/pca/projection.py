"""From rows to their coordinates along the axes, and back."""

import math

import numpy as np

from gpu_unsup._algorithms.pca.centred import centred
from gpu_unsup._core.device import Array
from gpu_unsup.kernels.blocked import blocks_for, each_block
from gpu_unsup.kernels.csr_products import csr_multiplier
from gpu_unsup.kernels.placing import measured
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.used_columns import in_columns, used_columns

_COST_TO_RENUMBER = 4  # A stored value, in entries of the directions that are copied.


def project(
    rows: Rows, mean: np.ndarray, directions: np.ndarray, variances: np.ndarray | None = None
) -> Array:
    """`(rows - mean) @ directions.T` in the dtype of the rows, which are unchecked.

    `variances` along the directions can show that no score rests on values tiny beside their row.
    """
    if rows.is_sparse:
        return _project_sparse(measured(rows), mean, directions)
    # Whitening tiny rows makes directions that float32 cannot hold, so the rows take their size.
    largest = max(directions.max(initial=0), -directions.min(initial=0))
    unit = 2.0 ** -max(math.frexp(largest)[1] - 1, 0)
    matrix = centred(rows, mean, unit)
    columns = rows.device.adopt(rows.device.put(directions).T * unit)
    with np.errstate(invalid="ignore"):
        scores = matrix.scores(columns, variances)
    matrix.check_values()
    return scores


def _project_sparse(rows: Rows, mean: np.ndarray, directions: np.ndarray) -> Array:
    device, columns, indices = rows.device, directions.T, rows.values.indices
    if 0 < _COST_TO_RENUMBER * indices.shape[0] < columns.size:
        used = used_columns(device.read(indices), len(mean))
        rows, columns = in_columns(rows, used)[0], columns[used]
    scores = csr_multiplier(rows.values, device)(device.put(columns))
    scores -= device.put(directions @ mean)
    return device.adopt(device.xp.astype(scores, rows.dtype, copy=False))


def restore(scores: Rows, mean: np.ndarray, directions: np.ndarray) -> Array:
    """`scores @ directions + mean`, for dense scores and in their dtype."""
    device, xp, n, d = scores.device, scores.device.xp, scores.shape[0], len(mean)
    axes = xp.astype(device.put(np.vstack([directions, mean])), scores.dtype)
    out = device.empty((n, d), scores.dtype)

    def fill(start: int, stop: int) -> None:
        ones = device.full((stop - start, 1), 1.0, scores.dtype)  # For the mean: it saves a pass.
        out[start:stop, :] = xp.concat([scores.values[start:stop, :], ones], axis=1) @ axes

    each_block(device, fill, blocks_for(device, n, 8 * d, least_rows=128))
    return out
