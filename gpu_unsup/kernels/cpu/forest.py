"""The bodies of `kernels/forest.py`."""

import numpy as np

from gpu_unsup.kernels.cpu.compiling import kernel
from gpu_unsup.kernels.cpu.union_find import root_of
from gpu_unsup.kernels.cpu.vectors import item, prefetch, put

_AHEAD = 8  # Merges. Rows come in no order, so nearly every one would wait for memory.


@kernel
def _follow(
    reached: np.ndarray, parents: np.ndarray, kept: np.ndarray, numbers: np.ndarray
) -> None:
    count = 0
    for component in range(len(reached)):
        # Only its own link gives a component a parent, so it is still a root.
        root = root_of(parents, item(reached, component))
        put(parents, component, root)
        put(numbers, component, count)
        kept[component] = root != component
        count += root == component
    for component in range(len(reached)):
        put(numbers, component, item(numbers, root_of(parents, item(parents, component))))


def follow_links(reached: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    kept, numbers = np.empty(len(reached), bool), np.empty(len(reached), np.int32)
    _follow(np.array(reached), np.arange(len(reached), dtype=np.int32), kept, numbers)
    return kept, numbers


@kernel
def _merge(
    firsts: np.ndarray,
    seconds: np.ndarray,
    parents: np.ndarray,
    clusters: np.ndarray,
    out: np.ndarray,
) -> None:
    """`clusters` has each root's cluster number and size."""
    last = len(firsts) - 1
    for merge in range(len(firsts)):
        for rows in (firsts, seconds):
            prefetch(parents, item(rows, min(merge + 2 * _AHEAD, last)))
            above = item(parents, item(rows, min(merge + _AHEAD, last)))
            prefetch(parents, above)
            prefetch(clusters, 2 * above)
        one, other = root_of(parents, item(firsts, merge)), root_of(parents, item(seconds, merge))
        if clusters[one, 1] < clusters[other, 1]:
            one, other = other, one
        put(parents, other, one)
        out[merge, 0] = min(clusters[one, 0], clusters[other, 0])
        out[merge, 1] = max(clusters[one, 0], clusters[other, 0])
        clusters[one, 0] = len(parents) + merge
        clusters[one, 1] += clusters[other, 1]
        out[merge, 3] = clusters[one, 1]


def stable_order(heights: np.ndarray) -> np.ndarray:
    """NumPy's stable sort is quick only if little is left to do. So leading bits go first."""
    positions = (1 << len(heights).bit_length()) - 1
    keys = np.add(heights, 0.0, dtype=np.float64).view(np.int64)  # Both zeros get one key.
    keys &= ~positions
    keys |= np.arange(len(keys))
    keys.sort()
    keys &= positions
    return np.take(keys, np.argsort(np.take(heights, keys), stable=True))


def linkage_matrix(firsts: np.ndarray, seconds: np.ndarray, heights: np.ndarray) -> np.ndarray:
    if np.any(heights[1:] < heights[:-1]):
        order = stable_order(heights)
        firsts, seconds, heights = (np.take(each, order) for each in (firsts, seconds, heights))
    n = len(heights) + 1
    out, clusters = np.empty((n - 1, 4)), np.ones((n, 2), np.uint32)
    out[:, 2], clusters[:, 0] = heights, np.arange(n)
    pairs = (np.ascontiguousarray(rows, np.int32) for rows in (firsts, seconds))
    _merge(*pairs, np.arange(n, dtype=np.int32), clusters, out)
    return out
