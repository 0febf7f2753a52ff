"""The reduction that joins rows into connected components, with a union-find shared by threads.

A parent is always at a lower position than its child. Only a root is linked, atomically; all other
writes replace an ancestor by an ancestor, so races between them are harmless.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from gpu_unsup.kernels.cpu.compiling import helper, kernel
from gpu_unsup.kernels.cpu.emitter import Emitter, intrinsic, lowering
from gpu_unsup.kernels.cpu.steps import Search
from gpu_unsup.kernels.cpu.union_find import root_of
from gpu_unsup.kernels.cpu.vectors import Vector, item, load, put, select, splat
from gpu_unsup.kernels.cpu.within import is_within

OUTSIDER = -1  # The parent of a row that is no member
MIXED, NO_MEMBERS = -1, -2  # For a node that has no delegate


@intrinsic
def _link(_: Any, parents: Any, root: Any, parent: Any) -> Any:
    """Give `root` a parent, unless it has ceased to be a root. Returns whether it did."""

    def emit(e: Emitter) -> Any:
        old, new = e.scalar(1, parents.dtype), e.scalar(2, parents.dtype)
        outcome = e.builder.cmpxchg(e.address(0, e.scalar(1)), old, new, "seq_cst")
        return e.builder.extract_value(outcome, 1)

    return types.boolean(parents, root, parent), lowering(emit)


@helper
def _shared_delegate(parents: np.ndarray, one: Any, other: Any) -> Any:
    """The delegate of two sets together."""
    if one == NO_MEMBERS or other == NO_MEMBERS:
        return max(one, other)
    if one == MIXED or other == MIXED or root_of(parents, one) != root_of(parents, other):
        return MIXED
    return one


class Joining(NamedTuple):
    """A node whose members are known to be connected has one of them as its *delegate*.

    Queries in the delegate's component pass the node by, which keeps a large limit cheap.
    """

    limit: float
    parents: np.ndarray  # int32, by position, and padded
    delegates: np.ndarray  # int32, by node

    def narrow(
        self, search: Search, node: int, first: int, limits: Vector, sketches: np.ndarray
    ) -> Vector:
        delegate = np.int64(item(self.delegates, node))
        if delegate < 0:
            return limits if delegate == MIXED else splat(np.nan, limits)
        # A stale parent only keeps its query in the node, until a pair brings it up to date.
        is_joined = load(self.parents, first, limits) == root_of(self.parents, delegate)
        return select(is_joined, np.nan, limits)

    def admit(self, search: Search, first: int, point: int, reached: Vector) -> Vector:
        parent = item(self.parents, point)
        parents = load(self.parents, first, reached)
        return reached & (parents != parent) & (splat(parent, parents) != OUTSIDER)

    def take(self, search: Search, query: int, point: int, value: float) -> None:
        parents = self.parents
        one, other = root_of(parents, query), root_of(parents, point)
        if one != other and is_within(search, query, point, value, self.limit):
            while one != other and not _link(parents, max(one, other), min(one, other)):
                one, other = root_of(parents, one), root_of(parents, other)
            root_of(parents, query)

    def finish(self, search: Search, start: int, stop: int) -> None:
        """Seek delegates for the leaves that end among these queries, and the nodes above."""
        parents, delegates, tree = self.parents, self.delegates, search.tree
        axes, leaf_rows, n = tree.split_axes, tree.leaf_rows, tree.n_rows
        for leaf in range(start // leaf_rows, (stop + (leaf_rows - 1) * (stop == n)) // leaf_rows):
            node, delegate = len(axes) + leaf, np.int64(NO_MEMBERS)
            if delegates[node] != MIXED:
                continue
            for point in range(leaf * leaf_rows, min((leaf + 1) * leaf_rows, n)):
                if item(parents, point) != OUTSIDER:
                    delegate = _shared_delegate(parents, delegate, point)
            while delegate >= 0 and node:
                delegates[node] = delegate
                delegate = _shared_delegate(parents, delegate, np.int64(delegates[node ^ 1]))
                node //= 2


@kernel
def name_components(parents: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """Give each row the lowest row of its component. A root's own entry collects that first."""
    for point in range(len(rows)):
        row, root = item(rows, point), item(parents, point)
        put(out, row, OUTSIDER if root == OUTSIDER else row)
        if root != OUTSIDER:
            root = item(parents, root)  # Lower positions already point at their roots.
            put(parents, point, root)
            put(out, item(rows, root), min(row, item(out, item(rows, root))))
    for point in range(len(rows)):
        if item(parents, point) != OUTSIDER:
            put(out, item(rows, point), item(out, item(rows, item(parents, point))))
