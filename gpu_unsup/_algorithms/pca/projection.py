"""From rows to their coordinates along the axes, and back."""

import math

import numpy as np

from gpu_unsup._algorithms.pca.centred import centred
from gpu_unsup._core.device import Array
from gpu_unsup.kernels.blocked import blocks_for, each_block
from gpu_unsup.kernels.rows import Rows


def project(
    rows: Rows, mean: np.ndarray, directions: np.ndarray, variances: np.ndarray | None = None
) -> Array:
    """`(rows - mean) @ directions.T` in the dtype of the rows, which are unchecked.

    `variances` along the directions can show that no score rests on values tiny beside their row.
    """
    # Whitening tiny rows makes directions that float32 cannot hold, so the rows take their size.
    largest = max(directions.max(initial=0), -directions.min(initial=0))
    unit = 2.0 ** -max(math.frexp(largest)[1] - 1, 0)
    matrix = centred(rows, mean, unit)
    columns = rows.device.adopt(rows.device.put(directions).T * unit)
    with np.errstate(invalid="ignore"):
        scores = matrix.scores(columns, variances)
    matrix.check_values()
    return scores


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
