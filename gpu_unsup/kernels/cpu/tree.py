"""Ordering points in space: a k-d tree whose leaves are full.

The tree is a heap. Node 1 is the root, node i has children 2i and 2i + 1, and the leaves fill the
last level from the left, so nodes on the right may be empty. Splits are stable: equal points stay
in the order of their rows.
"""

from typing import Any, NamedTuple

import numpy as np

from gpu_unsup._core.blocks import ceil_div
from gpu_unsup._core.pool import for_each, split_rows, useful_threads
from gpu_unsup.kernels.cpu.compiling import helper, inlined, kernel
from gpu_unsup.kernels.cpu.panels import LIST_SLACK
from gpu_unsup.kernels.cpu.vectors import (
    append_lanes,
    first_lanes,
    fma,
    item,
    lane_numbers,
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


@helper
def _divide(
    keys: np.ndarray, count: int, pivot: float, ties: tuple[int, int], lists: tuple[np.ndarray, ...]
) -> tuple[int, int]:
    """List the keys below the pivot and those above. Returns the lists' lengths.

    Equal keys join the first list before position `ties[0]`, and the second from `ties[1]` on.
    """
    n_low = n_high = 0
    for i in range(0, count, lanes_of(keys)):
        inside = first_lanes(count - i, keys)
        some = load_where(keys, i, inside)
        is_tie = some == pivot
        is_low = (some < pivot) | (is_tie & first_lanes(ties[0] - i, keys))
        is_high = (some > pivot) | (is_tie & (lane_numbers(keys) > ties[1] - i - 1))
        n_low = append_lanes(lists[0], n_low, is_low & inside, i)
        n_high = append_lanes(lists[1], n_high, is_high & inside, i)
    return n_low, n_high


@inlined
def _ranked(
    keys: np.ndarray, rank: int, spare: np.ndarray, lists: tuple[np.ndarray, ...]
) -> tuple[float, int]:
    """The key of that rank, and how many equal ones rank below it."""
    count, seed = len(keys), 1
    while True:
        seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF
        i, third = seed * (count // 3) >> 31, count // 3
        a, b, c = item(keys, i), item(keys, i + third), item(keys, i + 2 * third)
        pivot = max(min(a, b), min(max(a, b), c))
        n_low, n_high = _divide(keys, count, pivot, (0, count), lists)
        if n_low <= rank < count - n_high:
            return pivot, rank - n_low
        listed = lists[0] if rank < n_low else lists[1]
        count, rank = (n_low, rank) if rank < n_low else (n_high, rank - count + n_high)
        for i in range(count):
            put(spare, i, item(keys, item(listed, i)))
        keys = spare


@helper
def _move(
    source: np.ndarray, start: int, listed: np.ndarray, count: int, target: np.ndarray, to: int
) -> None:
    for i in range(count):
        put(target, to + i, item(source, start + item(listed, i)))


@kernel
def _split_nodes(
    root: int,
    depth: int,
    n_levels: int,
    coordinates: np.ndarray,
    rows: np.ndarray,
    room: np.ndarray,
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
            if start >= n:
                break
            axis = _widest_axis(columns, start, stop)
            keys, lists = columns[axis, start:stop], (room[0, start:], room[1, start:])
            pivot, ties_left, last_tie = np.inf, 0, 0
            if middle < stop:
                pivot, ties_left = _ranked(keys, middle - start, moved[0, start:stop], lists)
            split_axes[node], split_values[node] = axis, pivot
            while ties_left:
                ties_left -= item(keys, last_tie) == pivot
                last_tie += 1
            counts = _divide(keys, stop - start, pivot, (last_tie, last_tie), lists)
            for side in range(2):
                listed, to = lists[side], middle if side else start
                _move(rows[level % 2], start, listed, counts[side], rows[1 - level % 2], to)
                for axis in range(n_axes):
                    _move(columns[axis], start, listed, counts[side], moved[axis], to)


def order_in_space(
    points: np.ndarray, leaf_rows: int, dtype: Any
) -> tuple[Tree, np.ndarray, np.ndarray]:
    """A tree with boxes of `dtype`, the row at each position, and the points there (a view)."""
    n, n_axes = points.shape
    height = (ceil_div(n, leaf_rows) - 1).bit_length()
    coordinates, rows = np.empty((2, n_axes, n)), np.empty((2, n), np.int32)
    coordinates[0], rows[0] = points.T, np.arange(n, dtype=np.int32)
    splits = np.empty(2**height, np.int32), np.empty(2**height)
    arguments = coordinates, rows, np.empty((2, n + LIST_SLACK), np.int32), leaf_rows, *splits

    n_threads, depth = useful_threads(n * height * (8 + 2 * n_axes)), 0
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
