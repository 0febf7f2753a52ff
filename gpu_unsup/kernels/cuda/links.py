"""The body of `indexed_components`. See `search_links.cu`."""

import math
from dataclasses import replace

from gpu_unsup._core.device import Array
from gpu_unsup.kernels.cuda.index import Index
from gpu_unsup.kernels.cuda.launching import threads_for
from gpu_unsup.kernels.cuda.sieve import can_sift
from gpu_unsup.kernels.cuda.sieve_nearest import Outsiders, sift_nearest
from gpu_unsup.kernels.cuda.traversal import traverse
from gpu_unsup.kernels.links import Links

# With fewer pairs than this, the sieve's launches would take longer than the tree.
FEWEST_SIFTED_PAIRS = 2**29
_TYPICAL_RANK = 32  # Of a row's nearest outsider


class Components:
    def __init__(self, index: Index, floors: Array | None, *, sifts: bool = False) -> None:
        """With `sifts`, it takes the sieve even where the tree would be quicker."""
        self._tree = tree = index.tree
        n, device, xp = tree.n, tree.device, tree.device.xp
        floors = device.full(n, 0, xp.float64) if floors is None else tree.by_position(floors)
        self._floors = floors, tree.value_spans(floors)

        values, scales, rows, *_ = tree.points
        changes, long_rows = device.empty(n, xp.int32), xp.astype(rows, xp.int64)
        tree.launch("mark_changes", threads_for(n), values, scales, n, tree.d, long_rows, changes)
        self._is_copy = xp.astype((changes == 0) & (floors == xp.roll(floors, 1)), xp.int32)

        self._components, self._count = rows, n
        self._remembered = xp.asarray(floors, copy=True), device.full(n, -1, xp.int32)
        self._index = index
        self._sifts = sifts or (
            n * n >= FEWEST_SIFTED_PAIRS
            and can_sift(index.space, index.space)
            and index.repays_sieve(index.space, _TYPICAL_RANK)
        )

    def shortest_links(self) -> Links:
        tree, components, count = self._tree, self._components, self._count
        n, device, xp, launch = tree.n, tree.device, tree.device.xp, tree.launch
        labels, bests = device.empty(n, xp.int32), device.full(count, math.inf, xp.float64)
        state = *self._remembered, bests
        launch("review_links", threads_for(n), components, self._is_copy, n, labels, *state)
        if self._sifts:
            self._remember_by_sieve(labels, bests)
            launch("review_links", threads_for(n), components, self._is_copy, n, labels, *state)
        arguments = labels, tree.label_spans(labels), self._is_copy, *self._floors, *state
        traverse("search_links", tree, tree.points, *arguments)

        sources, targets, reached = (device.full(count, n, xp.int32) for _ in range(3))
        launch("choose_links", threads_for(n), components, *state, n, sources)
        ends = components, self._remembered[1], tree.points.rows
        launch("report_links", threads_for(count), *ends, count, sources, targets, reached)
        return Links(bests, sources, targets, reached)

    def merge(self, numbers: Array, n_components: int) -> None:
        self._components = self._tree.device.xp.take(numbers, self._components)
        self._count = n_components

    def _remember_by_sieve(self, labels: Array, bests: Array) -> None:
        """Find the link of each position that could match its component's best.

        If one is given up, the tree does this round and all later ones: it chooses other ties, and
        its races would decide who is sifted next.
        """
        tree, xp, (weights, targets) = self._tree, self._tree.device.xp, self._remembered
        is_sought = (labels >= 0) & (targets < 0) & (weights <= xp.take(bests, self._components))
        (sought,) = xp.nonzero(is_sought)  # Host read.
        if not sought.shape[0]:
            return
        space, rows = replace(self._index.space, metric="sqeuclidean"), tree.points.rows
        positions, sides = xp.argsort(rows), (labels, self._floors[0])
        outsiders = Outsiders(*(xp.take(a, at) for at in (sought, positions) for a in sides))
        queries = space.take(xp.astype(xp.take(rows, sought), xp.int64))
        reduced, found = sift_nearest(self._index.sieve, space, queries, 1, False, outsiders).found
        self._sifts = not tree.device.read(xp.any(found < 0))
        if self._sifts:
            weights[is_sought] = reduced[:, 0]
            targets[is_sought] = xp.astype(xp.take(positions, found[:, 0]), xp.int32)
