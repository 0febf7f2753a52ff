"""Lists of the least (distance, row) pairs so far, in order, in flat arrays from `at` on.

Up to about a thousand entries, shifting whole vectors is quicker than a heap's chain of branches.
"""

import numpy as np

from gpu_unsup.kernels.cpu.compiling import helper
from gpu_unsup.kernels.cpu.panels import panel_lanes
from gpu_unsup.kernels.cpu.vectors import count_lanes, item, load, put, store

NO_ROW = 2**31 - 1
_STEP = panel_lanes(np.int32)


def empty_shortlists(n_lists: int, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Distances, rows and lengths. Each list has room for the entries that it pushes out."""
    shape = n_lists, size + _STEP
    return np.full(shape, np.inf), np.full(shape, NO_ROW, np.int32), np.zeros(n_lists, np.int64)


@helper
def _precedes(value: float, row: int, other_value: float, other_row: int) -> bool:
    return value < other_value or (value == other_value and row < other_row)


@helper
def insert(
    values: np.ndarray, rows: np.ndarray, at: int, size: int, value: float, row: int
) -> None:
    """Add an entry to the first `size`, and push out the last of them, which may be that one."""
    place, span, end = at, size, at + size
    while span > _STEP:
        half = span // 2
        place += half & -int(item(values, place + half - 1) < value)
        span -= half
    place += count_lanes(load(values, place, rows) < value)
    while place < end and item(values, place) == value and item(rows, place) < row:
        place += 1
    if place < end:
        moving = place + (end - 1 - place) // _STEP * _STEP
        while moving >= place:
            store(values, moving + 1, load(values, moving, rows))
            store(rows, moving + 1, load(rows, moving, rows))
            moving -= _STEP
        put(values, place, value)
        put(rows, place, row)


@helper
def restore_order(values: np.ndarray, rows: np.ndarray, at: int, size: int) -> None:
    """Sort a list whose distances have changed a little."""
    for last in range(at + 1, at + size):
        value, row, place = item(values, last), item(rows, last), last
        while place > at and _precedes(value, row, item(values, place - 1), item(rows, place - 1)):
            put(values, place, item(values, place - 1))
            put(rows, place, item(rows, place - 1))
            place -= 1
        put(values, place, value)
        put(rows, place, row)
