"""The CPU bodies of `entries_within` and `least_entries`. Each reads its block once."""

import numpy as np

from gpu_unsup._core.device import Device
from gpu_unsup._core.pool import for_each, split_rows
from gpu_unsup.kernels.cpu.compiling import frozen, helper, kernel
from gpu_unsup.kernels.cpu.lists import Line, arrange
from gpu_unsup.kernels.cpu.panels import panel_lanes
from gpu_unsup.kernels.cpu.vectors import any_lane, as_float64, item, lanes_of, load, put
from gpu_unsup.kernels.lists import Lists


@helper
def _gather(
    line: np.ndarray, column: int, limit: float, out: Line, count: int, enough: int
) -> tuple[int, int]:
    """Append the entries up to `limit` from `column` on, until there are enough, or up to a
    vector's worth more. Returns the next column and the new count.
    """
    n, lanes, (distances, indices) = len(line), lanes_of(line), out
    while column < n and count < enough:
        end = min(column + lanes, n)
        if end - column < lanes or any_lane(as_float64(load(line, column, line)) <= limit):
            for at in range(column, end):
                put(distances, count, item(line, at))
                put(indices, count, at)
                count += item(line, at) <= limit
        column = end
    return column, count


@kernel
def _within(block: np.ndarray, radius: float, out: Line, lengths: np.ndarray) -> int:
    count = 0
    for number in range(len(block)):
        lengths[number] = _gather(block[number], 0, radius, out, count, block.size)[1] - count
        count += lengths[number]
    return count


def entries_within(block: np.ndarray, radius: float, device: Device) -> Lists:
    block, lengths = frozen(device.put(block)), np.empty(len(block), np.int64)

    def choose(start: int, stop: int) -> tuple[int, np.ndarray, np.ndarray]:
        out = _new_line(block[start:stop].size)
        count = _within(block[start:stop], float(radius), out, lengths[start:stop])
        return start, out[0][:count].copy(), out[1][:count].copy()

    _, distances, indices = zip(
        *sorted(for_each(choose, split_rows(len(block), block.shape[1]))), strict=True
    )
    offsets = np.cumulative_sum(lengths, include_initial=True)
    return Lists(np.concatenate(distances), np.concatenate(indices), offsets)


@kernel
def _least(block: np.ndarray, heap: Line, spare: Line, ends: np.ndarray, out: Line) -> None:
    """Entries are heaped up, and cut back to the least k whenever there are twice as many."""
    k = out[0].shape[1]
    for number in range(len(block)):
        column, count, limit = 0, 0, np.inf
        while column < block.shape[1]:
            column, count = _gather(block[number], column, limit, heap, count, 2 * k)
            first = k - 1 if column < block.shape[1] else 0
            arrange((heap[0][:count], heap[1][:count]), spare, first, k, ends)
            for i in range(k):
                put(heap[0], i, item(spare[0], i))
                put(heap[1], i, item(spare[1], i))
            count, limit = k, np.nextafter(item(heap[0], k - 1), -np.inf)  # Later ties lose.
        for i in range(k):
            put(out[0], number * k + i, item(heap[0], i))
            put(out[1], number * k + i, item(heap[1], i))


def least_entries(block: np.ndarray, k: int, device: Device) -> Line:
    block, out = frozen(device.put(block)), _new_line((len(block), k))
    room = 2 * k + panel_lanes(block.dtype)

    def choose(i: int, j: int) -> None:
        scratch = _new_line(room), _new_line(room), np.empty(room + 1, np.int64)
        _least(block[i:j], *scratch, (out[0][i:j], out[1][i:j]))

    for_each(choose, split_rows(len(block), block.shape[1] + 200 * k))
    return out


def _new_line(shape: int | tuple[int, int]) -> Line:
    return np.empty(shape), np.empty(shape, np.int64)
