"""Ordering points in space: a k-d tree whose leaves are full.

The tree is a heap. Node 1 is the root, node i has children 2i and 2i + 1, and the leaves fill the
last level from the left, so nodes on the right may be empty. Splits are stable: equal points stay
in the order of their rows.
"""

from typing import Any, NamedTuple

import numpy as np

from gpu_unsup._core.blocks import ceil_div
from gpu_unsup.kernels.cpu.compiling import inlined, kernel
from gpu_unsup.kernels.cpu.pool import for_each, split_rows, threads_for
from gpu_unsup.kernels.cpu.vectors import (
    first_lanes,
    fma,
    item,
    lanes_of,
    load_where,
    put,
    select,
    splat,
    total,
)

_LARGEST_SUBTREE = 2**17  # Rows that one task orders down to the leaves.


class Tree(NamedTuple):
    boxes: np.ndarray  # (nodes, 2, axes): the lowest and highest coordinates
    split_axes: np.ndarray  # int32, by inner node
    split_values: np.ndarray  # No coordinate on the left is above it, and none on the right below
    leaf_rows: int
    n_rows: int

    @property
    def first_leaf(self) -> int:
        return len(self.split_axes)

    def fold(self, values: np.ndarray, join: np.ufunc, empty: Any) -> np.ndarray:
        """For each node, `join` over its points' `values`, whose last axis is in tree order."""
        leaves = join.reduceat(values, np.arange(0, self.n_rows, self.leaf_rows), axis=-1).T
        level = self.first_leaf
        nodes = np.full((2 * level, *leaves.shape[1:]), empty, values.dtype)
        nodes[level : level + len(leaves)] = leaves
        while level > 1:
            children = nodes[level : 2 * level]
            join(children[::2], children[1::2], out=nodes[level // 2 : level])
            level //= 2
        return nodes


@inlined
def _widest_axis(columns: np.ndarray, start: int, stop: int) -> int:
    widest, most = 0, -1.0
    for axis in range(columns.shape[0]):
        at = axis * columns.shape[1]
        linear = square = splat(0, columns)
        for i in range(start, stop, lanes_of(columns)):
            inside = first_lanes(stop - i, columns)
            gaps = select(
                inside, load_where(columns, at + i, inside) - item(columns, at + start), 0
            )
            linear, square = linear + gaps, fma(gaps, gaps, square)
        spread = total(square) - total(linear) * total(linear) / (stop - start)
        if spread > most:
            widest, most = axis, spread
    return widest


@inlined
def _ranked(keys: np.ndarray, rank: int, spare: np.ndarray) -> tuple[float, int]:
    """The key of that rank, and how many equal ones rank below it. No branch depends on a key."""
    count, seed = len(keys), 1
    while True:
        seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF
        i, third = seed * (count // 3) >> 31, count // 3
        a, b, c = item(keys, i), item(keys, i + third), item(keys, i + 2 * third)
        pivot = max(min(a, b), min(max(a, b), c))
        below = above = splat(0, keys)
        for i in range(0, count, lanes_of(keys)):
            inside = first_lanes(count - i, keys)
            some, ones = load_where(keys, i, inside), select(inside, splat(1, keys), 0)
            below, above = (
                below + select(some < pivot, ones, 0),
                above + select(some > pivot, ones, 0),
            )
        n_below, n_not_above = int(total(below)), count - int(total(above))
        if n_below <= rank < n_not_above:
            return pivot, rank - n_below
        side, kept = (1.0 if rank < n_below else -1.0), 0
        for i in range(count):
            key = item(keys, i)
            put(spare, kept, key)
            kept += key * side < pivot * side
        keys, count, rank = spare, kept, (rank if side > 0 else rank - n_not_above)


@kernel
def _split_nodes(
    root: int,
    depth: int,
    n_levels: int,
    coordinates: np.ndarray,
    rows: np.ndarray,
    places: np.ndarray,
    leaf_rows: int,
    split_axes: np.ndarray,
    split_values: np.ndarray,
) -> None:
    """Split `n_levels` from `root` down. Each level moves its points to the other of two copies."""
    n_axes, n = coordinates.shape[1:]
    for level in range(depth, depth + n_levels):
        span = leaf_rows * len(split_axes) >> level
        columns, moved = coordinates[level % 2], coordinates[1 - level % 2]
        for node in range(root << level - depth, root + 1 << level - depth):
            start = (node - (1 << level)) * span
            middle, stop = start + span // 2, min(start + span, n)
            axis, pivot, ties_left = 0, np.inf, 0
            if middle < stop:
                axis = _widest_axis(columns, start, stop)
                keys = columns[axis, start:stop]
                pivot, ties_left = _ranked(keys, middle - start, moved[0, start:stop])
            split_axes[node], split_values[node] = axis, pivot

            left, right = start, middle
            for i in range(start, stop):
                key = item(columns, axis * n + i)
                ties_left -= key == pivot
                goes_left = (key < pivot) | ((key == pivot) & (ties_left >= 0))
                place = right + ((left - right) & -np.int64(goes_left))
                left, right = left + goes_left, right + 1 - goes_left
                put(places, i, place)
                put(rows, (1 - level % 2) * n + place, item(rows, level % 2 * n + i))
            for at in range(0, n_axes * n, n):
                for i in range(start, stop):
                    put(moved, at + item(places, i), item(columns, at + i))


def order_in_space(
    points: np.ndarray, leaf_rows: int, dtype: Any
) -> tuple[Tree, np.ndarray, np.ndarray]:
    """A tree with boxes of `dtype`, the row at each position, and the points there (a view)."""
    n, n_axes = points.shape
    height = (ceil_div(n, leaf_rows) - 1).bit_length()
    coordinates, rows = np.empty((2, n_axes, n)), np.empty((2, n), np.int32)
    coordinates[0], rows[0] = points.T, np.arange(n, dtype=np.int32)
    splits = np.empty(2**height, np.int32), np.empty(2**height)
    arguments = coordinates, rows, np.empty(n, np.int32), leaf_rows, *splits

    n_threads, depth = threads_for(n * height * (8 + 2 * n_axes)), 0
    largest = min(_LARGEST_SUBTREE, n / (4 * n_threads)) if n_threads > 1 else _LARGEST_SUBTREE
    while depth < height:
        span = leaf_rows << height - depth
        n_levels = 1 if span > largest else height - depth
        tasks = [(2**depth + i, depth, n_levels) for i in range(ceil_div(n, span))]
        for_each(lambda *task: _split_nodes(*task, *arguments), tasks)
        depth += n_levels

    ordered = coordinates[height % 2]
    tree = Tree(np.empty((2 << height, 2, n_axes), dtype), *splits, leaf_rows, n)
    tree.boxes[:, 0] = tree.fold(ordered, np.minimum, np.inf)
    tree.boxes[:, 1] = tree.fold(ordered, np.maximum, -np.inf)
    return tree, rows[height % 2].copy(), ordered.T


@kernel
def _descend(
    points: np.ndarray, start: int, stop: int, axes: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    out[start:stop] = 1
    for first in range(start, stop, 16):  # Several descents at a time hide each other's waits.
        while out[first] < len(axes):
            for row in range(first, min(first + 16, stop)):
                node = item(out, row)
                coordinate = item(points, row * points.shape[1] + item(axes, node))
                put(out, row, 2 * node + (coordinate > item(values, node)))


def home_leaves(tree: Tree, points: np.ndarray) -> np.ndarray:
    """The leaf into which each of the points falls."""
    points, out = np.array(points, np.float64, order="C"), np.empty(len(points), np.int32)
    splits = tree.split_axes, tree.split_values
    for_each(lambda *span: _descend(points, *span, *splits, out), split_rows(len(points), 60))
    return out
