"""The body of `Index`. docs/cuda_index.md describes it."""

import math
from functools import cached_property
from itertools import pairwise

import numpy as np

from gpu_unsup._core.blocks import ceil_div, working_memory
from gpu_unsup._core.device import Array
from gpu_unsup.kernels.cuda.launching import threads_for
from gpu_unsup.kernels.cuda.traversal import Work, traverse
from gpu_unsup.kernels.cuda.tree import LEAF, Points, Tree, in_float64
from gpu_unsup.kernels.space import Space

# Queries too few to make this many warps are each dealt out over parts of the tree.
WANTED_WARPS = 2048
FEWEST_ROWS_PER_PART = 1024
# Between rounds of `connect`, nodes learn whether they are one component.
LEVELS_PER_ROUND = 5
_SAMPLED_LEAVES = 16


class Index:
    def __init__(self, space: Space) -> None:
        self.space, self._device = space, space.rows.device
        self.tree = Tree(space)

    def nearest(self, queries: Space, k: int, *, skip_own: bool = False) -> tuple[Array, Array]:
        tree, points = self._meet(queries)
        m, parts = queries.rows.shape[0], _parts(tree, points, k)
        found, _ = self._nearest(tree, points, k, skip_own, parts)
        if parts == 1:
            return found
        merged = self._empty_lists((m, k))
        tree.launch("merge_nearest", threads_for(m), *found, m, parts, k, tree.metric, *merged)
        return merged

    def share_searched(self, k: int) -> float:
        tree, device, xp = self.tree, self._device, self._device.xp
        n_leaves = ceil_div(tree.n, LEAF)
        count = min(n_leaves, _SAMPLED_LEAVES)
        leaves = (2 * np.arange(count) + 1) * n_leaves // (2 * count)
        positions = np.minimum(leaves[:, None] * LEAF + np.arange(LEAF), tree.n - 1).ravel()
        rows = xp.astype(xp.take(tree.points.rows, device.put(positions)), xp.int64)
        sample = tree.arrange(self.space.take(rows), reorder=False)
        return self._nearest(tree, sample, k, False, 1)[1].tiles / (count * n_leaves)

    def weigh_within(
        self, queries: Space, limit: float, weights: Array | None, enough: float
    ) -> Array:
        totals = self._weigh(*self._meet(queries), limit, weights, enough)
        return totals[:, 0] if totals.shape[1] == 1 else self._device.xp.sum(totals, axis=1)

    def list_within(self, queries: Space, limit: float) -> tuple[Array, Array, Array]:
        (tree, points), xp = self._meet(queries), self._device.xp
        counts = xp.astype(self._weigh(tree, points, limit, None, math.inf), xp.int64)
        offsets = xp.cumulative_sum(xp.reshape(counts, (-1,)), include_initial=True)
        found, parts = self._empty_lists(int(self._device.read(offsets[-1]))), counts.shape[1]
        traverse("search_lists", tree, points, limit, offsets, *found, parts=parts)
        return *found, self._device.adopt(offsets[::parts])

    def connect(self, members: Array, limit: float) -> Array:
        tree, device, xp = self.tree, self._device, self._device.xp
        parents = xp.arange(tree.n, dtype=xp.int32, device=device.handle)
        labels = xp.where(tree.by_position(members), parents, -1)
        lowest = device.empty(tree.n, xp.int32)
        heights = [*range(0, tree.levels, LEVELS_PER_ROUND), tree.levels]
        for first, stop in pairwise([0, *(1 << height for height in heights)]):
            arguments = limit, parents, labels, tree.label_spans(labels)
            traverse("search_components", tree, tree.points, *arguments, visits=range(first, stop))
            result = lowest if stop == 1 << tree.levels else None
            sets = parents, tree.points.rows, tree.n
            tree.launch("label_components", threads_for(tree.n), *sets, labels, result)
        return lowest

    def lowest_within(self, queries: Space, limit: float, labels: Array) -> Array:
        tree, points = self._meet(queries)
        labels = tree.by_position(labels)
        lowest = self._device.full(queries.rows.shape[0], -1, self._device.xp.int32)
        arguments = limit, labels, tree.label_spans(labels), lowest
        traverse("search_labels", tree, points, *arguments, parts=_parts(tree, points))
        return lowest

    @cached_property
    def _float64_tree(self) -> Tree:
        return Tree(in_float64(self.space))

    def _meet(self, queries: Space) -> tuple[Tree, Points]:
        tree = self.tree
        if queries is self.space:
            return tree, tree.points
        if tree.launch.element == "float" and queries.rows.dtype != tree.launch.dtype:
            tree = self._float64_tree
        return tree, tree.arrange(queries)

    def _empty_lists(self, shape: int | tuple[int, int]) -> tuple[Array, Array]:
        device, xp = self._device, self._device.xp
        return device.empty(shape, xp.float64), device.empty(shape, xp.int64)

    def _nearest(
        self, tree: Tree, points: Points, k: int, skip_own: bool, parts: int
    ) -> tuple[tuple[Array, Array], Work]:
        found = self._empty_lists((points.rows.shape[0] * parts, k))
        arguments = k, skip_own, *tree.tie_breakers, *found
        return found, traverse("search_nearest", tree, points, *arguments, parts=parts)

    def _weigh(
        self, tree: Tree, points: Points, limit: float, weights: Array | None, enough: float
    ) -> Array:
        """The totals of each query in each part."""
        node_weights, parts = None, _parts(tree, points)
        if weights is not None:
            weights = tree.by_position(weights)
            node_weights = tree.node_weights(weights)
        totals = self._device.empty((points.rows.shape[0], parts), self._device.xp.float64)
        arguments = limit, weights, node_weights, enough, totals
        traverse("search_weights", tree, points, *arguments, parts=parts)
        return totals


def _parts(tree: Tree, queries: Points, k: int = 1) -> int:
    """A power of two. It follows from shapes alone, because it orders the sums of weights."""
    m = queries.rows.shape[0]
    most = min(
        WANTED_WARPS // ceil_div(m, LEAF),
        tree.n // max(FEWEST_ROWS_PER_PART, 32 * k),
        working_memory() // (16 * m * k),
    )
    return 1 << max(0, most.bit_length() - 1)
