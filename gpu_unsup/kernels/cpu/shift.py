"""The CPU body of `approach`."""

import numpy as np

from gpu_unsup._core.pool import for_each, split_rows
from gpu_unsup.kernels.cpu.compiling import frozen, kernel


@kernel
def _approach(
    before: np.ndarray, goals: np.ndarray, shares: np.ndarray, start: int, stop: int
) -> None:
    for row in range(start, stop):
        old, new, share = before[row], goals[row], shares[row]
        for column in range(len(new) if share != 1 else 0):
            new[column] = (new[column] - old[column]) * share + old[column]


def approach(before: np.ndarray, goals: np.ndarray, shares: np.ndarray) -> None:
    arrays = frozen(before), goals, shares
    for_each(lambda *span: _approach(*arrays, *span), split_rows(*goals.shape))
