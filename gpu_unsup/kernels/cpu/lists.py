"""The CPU body of `sorted_lists`."""

import numpy as np

from gpu_unsup._core.device import Device
from gpu_unsup._core.pool import for_each, split_rows
from gpu_unsup.kernels.cpu.compiling import frozen, kernel
from gpu_unsup.kernels.lists import Lists

_CYCLES_PER_ENTRY = 100


@kernel
def _sort_lines(
    distances: np.ndarray, indices: np.ndarray, offsets: np.ndarray, start: int, stop: int
) -> None:
    """Shell's sort, which needs no scratch and is quick on short and on nearly sorted lines."""
    for line in range(start, stop):
        first, end = offsets[line], offsets[line + 1]
        gap = 1
        while 9 * gap < end - first:
            gap = 3 * gap + 1
        while gap:
            for entry in range(first + gap, end):
                distance, index, hole = distances[entry], indices[entry], entry
                while hole - gap >= first:
                    before = distances[hole - gap]
                    if before < distance or (before == distance and indices[hole - gap] < index):
                        break
                    distances[hole], indices[hole] = before, indices[hole - gap]
                    hole -= gap
                distances[hole], indices[hole] = distance, index
            gap //= 3


def sorted_lists(lists: Lists, device: Device) -> Lists:
    distances, indices, offsets = lists.distances.copy(), lists.indices.copy(), lists.offsets
    n_lines = len(offsets) - 1
    spans = split_rows(n_lines, _CYCLES_PER_ENTRY * (1 + len(indices) / n_lines))
    for_each(lambda *span: _sort_lines(distances, indices, frozen(offsets), *span), spans)
    return Lists(distances, indices, offsets)
