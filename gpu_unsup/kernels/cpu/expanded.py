"""The CPU body of `distances_between`: whether the expanded square will do."""

import numpy as np

from gpu_unsup._core.blocks import ceil_div
from gpu_unsup.kernels.cpu.distances import CANCELLED, distances_to_all
from gpu_unsup.kernels.cpu.metric import MANHATTAN
from gpu_unsup.kernels.rows import Rows

_FEWEST_COLUMNS, _FEWEST_POINTS, _SAMPLED = 64, 256, 24
_MOST_SHARE_REPEATED = 1 / 16


def distances_between(rows: Rows, centers: np.ndarray, metric: int) -> np.ndarray:
    """Float32 has no digits to spare."""
    expands = (
        metric != MANHATTAN
        and rows.dtype == np.float64
        and rows.shape[1] >= _FEWEST_COLUMNS
        and min(rows.shape[0], len(centers)) >= _FEWEST_POINTS
        and _seldom_cancels(rows.values, centers[1:])
    )
    return distances_to_all(rows, centers, metric, expands=expands)


def _seldom_cancels(first: np.ndarray, second: np.ndarray) -> bool:
    left, right = (points[:: ceil_div(len(points), _SAMPLED)] for points in (first, second))
    squares = np.add.outer(np.square(left).sum(axis=1), np.square(right).sum(axis=1))
    reduced = squares - 2 * np.einsum("ik,jk->ij", left, right)
    return bool(np.mean(reduced <= CANCELLED * squares) <= _MOST_SHARE_REPEATED)
