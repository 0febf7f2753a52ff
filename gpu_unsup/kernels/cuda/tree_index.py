"""The searches of `Index`, through the tree. docs/cuda_index.md describes them."""

import math
from functools import cached_property
from itertools import pairwise

import numpy as np

from gpu_unsup._core.blocks import blocks_within_budget, ceil_div, working_memory
from gpu_unsup._core.device import Array
from gpu_unsup.kernels.cuda.candidates import (
    BYTES_PER_CANDIDATE,
    MOST_BATCH_BYTES,
    Ranking,
    empty_lines,
)
from gpu_unsup.kernels.cuda.launching import threads_for
from gpu_unsup.kernels.cuda.traversal import traverse
from gpu_unsup.kernels.cuda.tree import LEAF, Points, Tree
from gpu_unsup.kernels.space import Space

# Queries too few to make this many warps are each dealt out over parts of the tree.
WANTED_WARPS = 2048
FEWEST_ROWS_PER_PART = 1024
# Between rounds of `connect`, nodes learn whether they are one component.
LEVELS_PER_ROUND = 5
# For fewer neighbours, heaps are quicker than lines of candidates.
FEWEST_COLLECTED = 20
_MOST_PARTS_FORGONE = 4  # Lines have none.
# In so few columns, parts would only repeat a search for neighbours. Smaller groups do instead.
FEW_COLUMNS = 4
SPARE_CANDIDATES = 3 * LEAF
_SAMPLED_LEAVES = 16


class TreeIndex:
    def __init__(self, space: Space) -> None:
        self.space, self._device = space, space.rows.device
        self.tree = Tree(space)

    def nearest(self, queries: Space, k: int, *, skip_own: bool = False) -> tuple[Array, Array]:
        tree, points = self._meet(queries)
        parts = _parts(tree, points, k)
        if tree.d <= FEW_COLUMNS and parts > 1:
            points, parts = tree.spread(points, max(1, LEAF // parts)), 1
        if k < FEWEST_COLLECTED or parts > _MOST_PARTS_FORGONE:
            return self._by_heaps(tree, points, k, skip_own, parts)
        ranking = Ranking(queries, (*tree.points[:2], *points[:2]), k, skip_own)
        room = 3 * ranking.wanted + SPARE_CANDIDATES
        n_leaves, leaf_bytes = points.leaves.shape[0], LEAF * BYTES_PER_CANDIDATE * room
        for start, stop in blocks_within_budget(n_leaves, leaf_bytes, MOST_BATCH_BYTES):
            batch = points.between(start, stop)
            lines = empty_lines(batch.rows.shape[0], room, self._device)
            arguments = ranking.wanted, *tree.tie_breakers[1:], *lines
            traverse("search_candidates", tree, batch, *arguments)
            ranking.trim(lines)
            ranking.settle(lines, batch.rows)
            del lines, arguments

        def by_heaps(left: Space, k: int) -> tuple[Array, Array]:
            tree, points = self._meet(left)
            return self._by_heaps(tree, points, k, False, _parts(tree, points, k))

        return ranking.completed_by(by_heaps)

    def sampled_leaves(self, queries: Space) -> Space:
        """A few groups of neighbouring queries, from all over."""
        rows, device, xp = self._meet(queries)[1].rows, self._device, self._device.xp
        n_leaves = ceil_div(m := rows.shape[0], LEAF)
        count = min(n_leaves, _SAMPLED_LEAVES)
        leaves = (2 * np.arange(count) + 1) * n_leaves // (2 * count)
        positions = np.minimum(leaves[:, None] * LEAF + np.arange(LEAF), m - 1).ravel()
        return queries.take(xp.astype(xp.take(rows, device.put(positions)), xp.int64))

    def share_in_reach(self, sample: Space, limit: float, neighbors: Array | None = None) -> float:
        """The share of the tiles that `sampled_leaves` need, for `limit` or their `neighbors`."""
        tree, points = self._meet(sample, reorder=False)
        farthest = None if neighbors is None else self._device.adopt(neighbors[:, -1])
        work = traverse("count_leaves", tree, points, limit, farthest, parts=_parts(tree, points))
        return work.tiles * LEAF / (sample.rows.shape[0] * ceil_div(tree.n, LEAF))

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

    def lowest_within(
        self, queries: Space, limit: float, labels: Array, among: Array | None = None
    ) -> Array:
        tree, points = self._meet(queries)
        lowest = self._device.full(queries.rows.shape[0], -1, self._device.xp.int32)
        if among is not None:  # In the tree's order, the queries of a warp already lie together.
            points = tree.gather(points.rows[tree.by_position(among)])
        if not points.rows.shape[0]:
            return lowest
        labels = tree.by_position(labels)
        arguments = limit, labels, tree.label_spans(labels), lowest
        traverse("search_labels", tree, points, *arguments, parts=_parts(tree, points))
        return lowest

    @cached_property
    def _float64_tree(self) -> Tree:
        return Tree(self.space.in_float64)

    def _meet(self, queries: Space, *, reorder: bool = True) -> tuple[Tree, Points]:
        tree = self.tree
        if queries is self.space:
            return tree, tree.points
        if tree.launch.element == "float" and queries.rows.dtype != tree.launch.dtype:
            tree = self._float64_tree
        return tree, tree.arrange(queries, reorder=reorder)

    def _empty_lists(self, shape: int | tuple[int, int]) -> tuple[Array, Array]:
        device, xp = self._device, self._device.xp
        return device.empty(shape, xp.float64), device.empty(shape, xp.int64)

    def _by_heaps(
        self, tree: Tree, points: Points, k: int, skip_own: bool, parts: int
    ) -> tuple[Array, Array]:
        m = points.values.shape[0]
        found = self._empty_lists((m * parts, k))
        arguments = k, skip_own, *tree.tie_breakers, *found
        traverse("search_nearest", tree, points, *arguments, parts=parts)
        if parts == 1:
            return found
        merged = self._empty_lists((m, k))
        tree.launch("merge_nearest", threads_for(m), *found, m, parts, k, tree.metric, *merged)
        return merged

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
