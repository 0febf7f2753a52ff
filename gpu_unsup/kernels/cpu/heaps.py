"""Heaps of (distance, row) with the last in that order on top, in flat arrays from `at` on."""

import numpy as np

from gpu_unsup.kernels.cpu.compiling import helper
from gpu_unsup.kernels.cpu.vectors import item, put

NO_ROW = 2**31 - 1


@helper
def precedes(value: float, row: int, other_value: float, other_row: int) -> bool:
    return (value < other_value) | ((value == other_value) & (row < other_row))


@helper
def sink(
    values: np.ndarray, rows: np.ndarray, at: int, size: int, hole: int, value: float, row: int
) -> None:
    """Put an entry at `hole`, or below it if it precedes the entries there."""
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        left, right = at + child, at + min(child + 1, size - 1)
        child += precedes(
            item(values, left), item(rows, left), item(values, right), item(rows, right)
        )
        if not precedes(value, row, item(values, at + child), item(rows, at + child)):
            break
        put(values, at + hole, item(values, at + child))
        put(rows, at + hole, item(rows, at + child))
        hole = child
    put(values, at + hole, value)
    put(rows, at + hole, row)


@helper
def sort_heap(values: np.ndarray, rows: np.ndarray, at: int, size: int, is_heap: bool) -> None:
    """Sort the entries, which need not be a heap any more."""
    hole = 0 if is_heap else size // 2
    while size > 1:
        if hole:
            hole -= 1
            value, row = item(values, at + hole), item(rows, at + hole)
        else:
            size -= 1
            value, row = item(values, at + size), item(rows, at + size)
            put(values, at + size, item(values, at))
            put(rows, at + size, item(rows, at))
        sink(values, rows, at, size, hole, value, row)
