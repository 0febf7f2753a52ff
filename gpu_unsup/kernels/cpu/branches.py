"""The closest rows of queries too few to share among threads, which share the tree instead."""

from collections.abc import Callable

import numpy as np

from gpu_unsup.kernels.cpu.searching import Searcher
from gpu_unsup.kernels.cpu.top_k import Closest


def keep_in_branches(searcher: Searcher, own: Callable[[], Closest]) -> int:
    """`own()` is the calling thread's reduction. Returns the work done, in pairs."""
    used: dict[int, Closest] = {}
    work = searcher.walk_branches(lambda: used.setdefault(id(own()), own()))
    searcher.finish(_merged(*used.values()))
    return work


def _merged(first: Closest, *others: Closest) -> Closest:
    """The first, with the least entries of all. No two have met the same point."""
    if others:
        parts, size = (first, *others), first.size
        values = np.hstack([part.values[:, :size] for part in parts])
        rows = np.hstack([part.rows[:, :size] for part in parts])
        order = np.lexsort((rows, values))[:, :size]
        first.values[:, :size] = np.take_along_axis(values, order, axis=1)
        first.rows[:, :size] = np.take_along_axis(rows, order, axis=1)
        first.lengths[:] = np.minimum(sum(part.lengths for part in parts), size)
    return first
