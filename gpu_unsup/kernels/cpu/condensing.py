"""The bodies of `kernels/condensing.py`.

A *level* is a merge together with those directly under it that have its height. Its *parts* are the
rows and lower merges that it joins.
"""

import numpy as np

from gpu_unsup.kernels.condensing import Condensed
from gpu_unsup.kernels.cpu.compiling import kernel
from gpu_unsup.kernels.cpu.vectors import item, prefetch, put

# Stabilities tie on lattices, where the order of a sum must not decide.
_TIE = 1 + 1e-11
# What is handed down to each merge and row.
_OWNER, _LEVEL, _DEPTH, _START = range(4)
_AHEAD = 24  # Merges, whose children lie anywhere in memory


@kernel
def _count_large_parts(
    children: np.ndarray,
    heights: np.ndarray,
    sizes: np.ndarray,
    least: int,
    counts: np.ndarray,
    totals: np.ndarray,
) -> None:
    for merge in range(len(heights)):
        count = total = 0
        for side in range(2):
            child = item(children, 2 * merge + side) - len(heights) - 1
            if child >= 0 and item(heights, child) == item(heights, merge):
                count, total = count + item(counts, child), total + item(totals, child)
            elif child >= 0 and item(sizes, child) >= least:
                count, total = count + 1, total + item(sizes, child)
        put(counts, merge, count)
        put(totals, merge, total)


@kernel
def _descend(
    children: np.ndarray,
    heights: np.ndarray,
    sizes: np.ndarray,
    least: int,
    counts: np.ndarray,
    totals: np.ndarray,
    nodes: np.ndarray,
    tops: np.ndarray,
    depths: np.ndarray,
    tree: Condensed,
) -> int:
    """A node's level is the top merge of its own, or of the one at which it dropped out."""
    n, n_clusters = len(heights) + 1, 1
    for merge in range(n - 2, -1, -1):
        at, height = 4 * (n + merge), item(heights, merge)
        owner, level = item(nodes, at + _OWNER), item(nodes, at + _LEVEL)
        if level == merge:
            staying = item(totals, merge) if item(counts, merge) == 1 else 0
            gain = (item(sizes, merge) - staying) * (1 / height - 1 / item(tree.births, owner))
            put(tree.stabilities, owner, item(tree.stabilities, owner) + gain)
            put(tree.ends, owner, height)
            if height > 0:
                put(tree.peaks, owner, height)
        start = item(nodes, at + _START)
        for side in range(2):
            later = item(children, 2 * max(merge - _AHEAD, 0) + side)
            prefetch(nodes, 4 * later)
            prefetch(sizes, max(later - n, 0))
            child = item(children, 2 * merge + side)
            size = item(sizes, child - n) if child >= n else 1
            is_large_part = size >= least and item(heights, child - n) < height
            is_new = is_large_part and item(counts, level) > 1
            put(nodes, 4 * child + _OWNER, n_clusters if is_new else owner)
            put(nodes, 4 * child + _LEVEL, child - n if is_large_part else level)
            put(nodes, 4 * child + _DEPTH, item(nodes, at + _DEPTH) + 1)
            put(nodes, 4 * child + _START, start)
            start += size
            if is_new:
                put(tops, n_clusters, child)
                put(depths, n_clusters, item(nodes, 4 * (n + level) + _DEPTH) + 1)
                put(tree.parents, n_clusters, owner)
                put(tree.sizes, n_clusters, size)
                put(tree.births, n_clusters, height)
                n_clusters += 1
    for cluster in range(n_clusters - 1, 0, -1):
        parent = item(tree.parents, cluster)
        put(tree.peaks, parent, min(item(tree.peaks, parent), item(tree.peaks, cluster)))
    return n_clusters


def condense(children: np.ndarray, heights: np.ndarray, sizes: np.ndarray, least: int) -> Condensed:
    n = len(heights) + 1
    merges = children, heights, sizes, least, *np.empty((2, n - 1), np.int32)
    _count_large_parts(*merges)

    most = 2 * (n // least) + 1
    nodes, tops = np.empty((2 * n - 1, 4), np.int32), np.full(most, 2 * n - 2)
    nodes[-1], depths = (0, n - 2, 0, 0), np.zeros(most, np.int32)
    tree = Condensed(
        parents=np.zeros(most, np.int32),
        sizes=np.full(most, n, np.int32),
        births=np.full(most, np.inf),
        ends=np.empty(most),
        stabilities=np.zeros(most),
        peaks=np.full(most, np.inf),
        owners=np.empty(0, np.int32),
        exits=np.empty(0),
    )
    tops = tops[: _descend(*merges, nodes, tops, depths, tree)]

    order = np.lexsort((nodes[tops, _START], depths[: len(tops)]))
    numbers = np.argsort(order).astype(np.int32)
    return Condensed._make(
        [
            numbers[tree.parents[order]],
            *(column[order] for column in tree[1:-2]),
            np.take(numbers, nodes[:n, _OWNER]),
            np.take(heights, nodes[:n, _LEVEL]),
        ]
    )


@kernel
def _compare(
    parents: np.ndarray, stabilities: np.ndarray, below: np.ndarray, wins: np.ndarray
) -> None:
    for cluster in range(len(parents) - 1, -1, -1):
        own, others = item(stabilities, cluster), item(below, cluster)
        if others > own * _TIE:
            wins[cluster] = False
        parent = item(parents, cluster)
        put(below, parent, item(below, parent) + (own if wins[cluster] else others))


def most_stable(tree: Condensed, eligible: np.ndarray) -> np.ndarray:
    wins = eligible.copy()
    _compare(tree.parents, tree.stabilities, np.zeros(len(wins)), wins)
    return wins


@kernel
def _inherit(parents: np.ndarray, highest: np.ndarray) -> None:
    for cluster in range(len(parents)):
        above = item(highest, item(parents, cluster))
        if above >= 0:
            put(highest, cluster, above)


def highest_marked(parents: np.ndarray, marked: np.ndarray) -> np.ndarray:
    highest = np.where(marked, np.arange(len(marked), dtype=np.int32), -1)
    _inherit(parents, highest)
    return highest
