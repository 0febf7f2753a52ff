"""The CPU body of `sorted_lists`: entries are dealt into buckets by distance, and sorted there."""

import numpy as np

from gpu_unsup._core.device import Device
from gpu_unsup._core.pool import for_each, split_rows
from gpu_unsup.kernels.cpu.compiling import frozen, helper, inlined, kernel
from gpu_unsup.kernels.cpu.vectors import item, put
from gpu_unsup.kernels.lists import Lists

_CYCLES_PER_ENTRY = 40

Line = tuple[np.ndarray, np.ndarray]  # Distances and indices


@inlined
def _shell_sort(distances: np.ndarray, indices: np.ndarray, first: int, end: int, gap: int) -> None:
    while gap:
        for entry in range(first + gap, end):
            distance, index, hole = item(distances, entry), item(indices, entry), entry
            while hole - gap >= first:
                before, other = item(distances, hole - gap), item(indices, hole - gap)
                if before < distance or (before == distance and other < index):
                    break
                put(distances, hole, before)
                put(indices, hole, other)
                hole -= gap
            put(distances, hole, distance)
            put(indices, hole, index)
        gap //= 3


@helper
def arrange(line: Line, out: Line, first: int, last: int, ends: np.ndarray) -> None:
    """Copy a line so that the entries of ranks `first` to `last` are in their sorted places, and
    the others on the right side of them. `ends` is scratch, one longer than the line.
    """
    (distances, indices), n = line, len(line[0])
    least, most = item(distances, 0), item(distances, 0)
    for i in range(n):
        distance = item(distances, i)
        least, most = distance if distance < least else least, distance if distance > most else most
        put(ends, i + 1, 0)
    scale = (n - 1) / (most - least)
    is_spread = 0 < scale < np.inf  # Otherwise all share a bucket.
    put(ends, 0, 0)
    for i in range(n):
        bucket = int((item(distances, i) - least) * scale) if is_spread else 0
        put(ends, bucket + 1, item(ends, bucket + 1) + 1)
    start, stop, total, largest = 0, n, 0, 0
    for bucket in range(1, n + 1):
        size = item(ends, bucket)
        largest = size if size > largest and total < last and total + size > first else largest
        total += size
        put(ends, bucket, total)
        start = total if total <= first else start
        stop = total if last <= total < stop else stop
    for i in range(n):
        bucket = int((item(distances, i) - least) * scale) if is_spread else 0
        place = item(ends, bucket)
        put(out[0], place, item(distances, i))
        put(out[1], place, item(indices, i))
        put(ends, bucket, place + 1)
    gap = 1
    while 9 * gap < largest:  # No entry is farther than that from its place.
        gap = 3 * gap + 1
    _shell_sort(out[0], out[1], start, stop, gap)


@kernel
def _sort_lines(lists: Lists, out: Line, start: int, stop: int, ends: np.ndarray) -> None:
    for number in range(start, stop):
        i, j = lists.offsets[number], lists.offsets[number + 1]
        if i < j:
            line = lists.distances[i:j], lists.indices[i:j]
            arrange(line, (out[0][i:j], out[1][i:j]), 0, j - i, ends)


def sorted_lists(lists: Lists, device: Device) -> Lists:
    given, lengths = Lists(*(frozen(device.put(array)) for array in lists)), np.diff(lists.offsets)
    out = np.empty_like(given.distances), np.empty_like(given.indices)

    def sort(start: int, stop: int) -> None:
        _sort_lines(given, out, start, stop, np.empty(lengths[start:stop].max() + 1, np.int64))

    for_each(sort, split_rows(len(lengths), _CYCLES_PER_ENTRY * (1 + len(out[0]) / len(lengths))))
    return Lists(*out, lists.offsets)
