"""The body of `Index`: each search goes through the quickest of tree, sieve and buckets.

All give the exact answer. Each is built when it is first needed.
"""

import math
from functools import cached_property

from gpu_unsup._core.blocks import ceil_div, round_up
from gpu_unsup._core.device import Array
from gpu_unsup.kernels.cuda.buckets import Buckets, sort_into_buckets
from gpu_unsup.kernels.cuda.catalog import SLAB
from gpu_unsup.kernels.cuda.sieve import Sieve, can_sift
from gpu_unsup.kernels.cuda.sieve_nearest import sift_nearest
from gpu_unsup.kernels.cuda.sieve_within import Within
from gpu_unsup.kernels.cuda.tree import BOX_WIDTH, Tree
from gpu_unsup.kernels.cuda.tree_index import TreeIndex
from gpu_unsup.kernels.index import MOST_NEIGHBORS
from gpu_unsup.kernels.lists import line_of_each_entry
from gpu_unsup.kernels.space import Space

# Work is in columns of pairs, as the tree's tiles do them.
SIEVE_SPEED = 16
_SLOWNESS_IN_CELLS = 2  # Their tiles are not full, and their heaps are busier.
_COLUMNS_PER_PAIR = 32  # What a pair costs besides its own, on either route
# Less work than this, or fewer queries, would not repay a tree.
LEAST_TREE_WORK = 2**37
FEWEST_TREE_QUERIES = 8192
# Among wide rows some group meets most leaves, and its warp takes as long as the card for so many.
QUERIES_IN_A_LONG_WALK = 2**14
# The sieve meets each pair within a limit, while the tree may take whole nodes or stop early.
_MOST_DENSITY_PER_COLUMN = 1 / 1024
FEWEST_PAIRS_SAMPLED = 2**28
_SAMPLED_QUERIES = 256
FEWEST_ROWS_IN_BUCKETS = 4096  # A smaller tree is about as quick to build.


class Index:
    most_neighbors = MOST_NEIGHBORS
    overhead = 2**38

    def __init__(self, space: Space) -> None:
        self.space, self._device = space, space.rows.device
        self._n, self._d = space.rows.shape
        self._sieve_work = (round_up(self._d, SLAB) + _COLUMNS_PER_PAIR) / SIEVE_SPEED
        self._n_asked = 0  # It steers only the route, so a race on it is harmless.
        self._buckets: tuple[float, Buckets | None] = -1.0, None  # For the last limit.

    @property
    def tree(self) -> Tree:
        return self._by_tree.tree

    def nearest(self, queries: Space, k: int, *, skip_own: bool = False) -> tuple[Array, Array]:
        is_short = self._is_short(queries)
        if not (can_sift(queries, self.space) and (is_short or self.repays_sieve(queries, k))):
            return self._by_tree.nearest(queries, k, skip_own=skip_own)
        ranking = sift_nearest(self.sieve, *self._alike(queries), k, skip_own)
        return ranking.completed_by(lambda left, k: self._by_tree.nearest(left, k))

    def repays_sieve(self, queries: Space, k: int) -> bool:
        """Whether it finds k neighbours more quickly than the tree, once both are built."""
        by_tree, by_sieve = self._works(queries, k)
        return by_sieve < by_tree

    def share_searched(self, k: int) -> float:
        space = self.space
        if not can_sift(space, space):
            sample = self._by_tree.sampled_leaves(space)
            return self._by_tree.share_in_reach(sample, 0.0, self._by_tree.nearest(sample, k)[1])
        work = self._sieve_work if self._is_short(space) else min(self._works(space, k))
        return min(work / (_SLOWNESS_IN_CELLS * self._d), 1.0)

    def weigh_within(
        self, queries: Space, limit: float, weights: Array | None, enough: float
    ) -> Array:
        # Buckets and the sieve meet rows in any order, so their sums of weights would not repeat.
        if weights is None and (buckets := self._buckets_for(queries, limit)):
            return buckets.count(enough)
        within = self._within(queries, limit) if weights is None else None
        if within and (counts := within.count(enough)) is not None:
            return counts
        return self._by_tree.weigh_within(queries, limit, weights, enough)

    def list_within(self, queries: Space, limit: float) -> tuple[Array, Array, Array]:
        within = self._within(queries, limit)
        if within and (lists := within.lists()):
            return lists
        distances, rows, offsets = self._by_tree.list_within(queries, limit)
        if not can_sift(queries, self.space):
            return distances, rows, offsets
        # In the sieve's order, because the card and earlier searches may decide the route.
        xp = self._device.xp
        order = xp.argsort(line_of_each_entry(offsets, self._device) * self._n + rows)
        return xp.take(distances, order), xp.take(rows, order), offsets

    def connect(self, members: Array, limit: float) -> Array:
        if buckets := self._buckets_for(self.space, limit):
            return buckets.connect(members)
        within = self._within(self.space, limit)
        if within and (lowest := within.connect(members)) is not None:
            return lowest
        return self._by_tree.connect(members, limit)

    def lowest_within(
        self, queries: Space, limit: float, labels: Array, among: Array | None = None
    ) -> Array:
        if buckets := self._buckets_for(queries, limit):
            return buckets.lowest(labels, among)
        within = self._within(queries, limit)
        if within and (lowest := within.lowest(labels, among)) is not None:
            return lowest
        return self._by_tree.lowest_within(queries, limit, labels, among)

    @cached_property
    def _by_tree(self) -> TreeIndex:
        return TreeIndex(self.space)

    @cached_property
    def sieve(self) -> Sieve:
        return Sieve(self.space)

    def _buckets_for(self, queries: Space, limit: float) -> Buckets | None:
        if queries is not self.space or self._n < FEWEST_ROWS_IN_BUCKETS:
            return None
        if (kept := self._buckets)[0] != limit:
            kept = self._buckets = limit, sort_into_buckets(self.space, limit)
        return kept[1]

    def _alike(self, queries: Space) -> tuple[Space, Space]:
        """The index's space and the queries, in one dtype."""
        if queries.rows.dtype == self.space.rows.dtype:
            return self.space, queries
        if queries.rows.dtype == self._device.xp.float32:
            return self.space, queries.in_float64
        return self.space.in_float64, queries

    def _is_short(self, queries: Space) -> bool:
        """Whether a search would not repay the tree. In few columns, earlier ones help to."""
        m = queries.rows.shape[0]
        self._n_asked += m
        is_few = (self._n_asked if self._d <= BOX_WIDTH else m) < FEWEST_TREE_QUERIES
        return is_few or m * self._n * self._sieve_work < LEAST_TREE_WORK

    def _works(self, queries: Space, k: int) -> tuple[float, float]:
        """For one pair in a search for k neighbours: through the tree, and through the sieve."""
        sample, k = self._by_tree.sampled_leaves(queries), min(k + 1, self._n)  # One may be itself.
        ranking = sift_nearest(self.sieve, *self._alike(sample), k)
        share_left = float(self._device.read(ranking.found[1][:, 0] < 0).mean())
        neighbors = ranking.completed_by(self._by_tree.nearest)[1]
        by_tree = self._tree_work(self._by_tree.share_in_reach(sample, 0.0, neighbors), queries)
        return by_tree, self._sieve_work + share_left * by_tree

    def _tree_work(self, share: float, queries: Space) -> float:
        if self._d > BOX_WIDTH:
            share += QUERIES_IN_A_LONG_WALK / queries.rows.shape[0]
        return share * (self._d + _COLUMNS_PER_PAIR)

    def _within(self, queries: Space, limit: float) -> Within | None:
        """The sieve's search, unless the tree's should be quicker."""
        if not can_sift(queries, self.space):
            return None
        if not self._is_short(queries):
            share = self._by_tree.share_in_reach(self._by_tree.sampled_leaves(queries), limit)
            if self._tree_work(share, queries) < self._sieve_work:
                return None
        (space, queries), m, device = self._alike(queries), queries.rows.shape[0], self._device
        if m * self._n >= FEWEST_PAIRS_SAMPLED:
            step, xp = ceil_div(m, _SAMPLED_QUERIES) | 1, device.xp
            sample = queries.take(xp.arange(0, m, step, dtype=xp.int64, device=device.handle))
            counts = Within(self.sieve, space, sample, limit).count(math.inf)
            most = self._n * (self._d + _COLUMNS_PER_PAIR) * _MOST_DENSITY_PER_COLUMN
            if counts is None or device.read(counts).mean() > most:
                return None
        return Within(self.sieve, space, queries, limit)
