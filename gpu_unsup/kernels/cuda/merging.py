"""The body of `nearest_clusters`: the index in few columns, and otherwise a screen of all pairs."""

import math

import numpy as np

from gpu_unsup._core.blocks import ceil_div, row_blocks
from gpu_unsup._core.device import Array
from gpu_unsup.kernels.cuda.catalog import TILE_ROWS
from gpu_unsup.kernels.cuda.launching import Launcher
from gpu_unsup.kernels.cuda.traversal import traverse
from gpu_unsup.kernels.cuda.tree import LEAF, Tree
from gpu_unsup.kernels.merging import GAVE_UP, Nearest
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.space import Space

# Lanes that walk through members of their own would be slower than tiles of all pairs.
SCREENS_MEMBERS = False
MOST_INDEXED_COLUMNS = 8
SWEPT_PER_LAUNCH = 2**17
_STEPS_TO_COMPARE = 4
_FEWEST_SETTLES = 64
_SWEPT_PER_SETTLE = 1024
_ROUNDOFF, _LEAST_NORMAL = 2.0**-24, 2.0**-126
_MARGIN = 2.0**-10


def nearest_clusters(centroids: Rows, sizes: Array, queries: Array, members: None) -> Nearest:
    (m, d), device, xp = centroids.shape, centroids.device, centroids.device.xp
    costs, keys = device.full(m, xp.inf, xp.float64), device.full(m, 0, xp.int32)
    search = _walk_tree if d <= MOST_INDEXED_COLUMNS else _screen_all
    pairs = search(centroids, sizes, queries, costs, keys)
    costs, partners = xp.take(costs, queries), xp.take(keys, queries) ^ xp.astype(queries, xp.int32)
    return Nearest(xp.sqrt(xp.abs(costs)), xp.where(costs < 0, GAVE_UP, partners), pairs)


def _walk_tree(centroids: Rows, sizes: Array, queries: Array, costs: Array, keys: Array) -> int:
    tree, xp = Tree(Space(centroids, "euclidean")), centroids.device.xp
    points, rows = tree.points, xp.astype(tree.points.rows, xp.int64)
    if (n_queries := queries.shape[0]) < tree.n:
        # In the tree's order, the queries of a warp lie together.
        places = xp.searchsorted(queries, rows) % n_queries
        points = tree.gather(points.rows[xp.take(queries, places) == rows])
    size_spans = tree.value_spans(tree.by_position(sizes))
    return traverse("search_ward", tree, points, sizes, size_spans, costs, keys).tiles * LEAF**2


def _screen_all(centroids: Rows, sizes: Array, queries: Array, costs: Array, keys: Array) -> int:
    """In float32, with the close calls in float64."""
    (m, d), device, xp = centroids.shape, centroids.device, centroids.device.xp
    launch, n_queries = Launcher(device, xp.float32), queries.shape[0]
    scale = 2.0 ** -math.frexp(centroids.magnitude)[1]
    coarse, shares = (xp.astype(a, xp.float32) for a in (centroids.values * scale, 0.5 / sizes))
    growth = (1 + _MARGIN) * math.exp((d / 16 + 40) * _ROUNDOFF)
    drifts = 8 * _ROUNDOFF**2 * xp.sum(coarse * coarse, axis=1) + 16 * d * _LEAST_NORMAL
    slacks = drifts * (growth * (1 + 1 / _MARGIN))

    others = device.put(np.random.default_rng(0).permutation(m))
    other_shares, listed = xp.take(shares, others), xp.astype(queries, xp.int32)
    groups, batch = launch.tile_spans(min(m, SWEPT_PER_LAUNCH), d + _STEPS_TO_COMPARE)
    swept = groups[0][1]
    most_settles = _FEWEST_SETTLES + swept // _SWEPT_PER_SETTLE
    terms = coarse, centroids.values, sizes, shares, slacks, d, scale**2, growth, most_settles
    for start, stop in row_blocks(n_queries, batch):
        for first, last in row_blocks(m, swept):
            sides = listed[start:stop], stop - start, others[first:last], other_shares[first:last]
            blocks = ceil_div(stop - start, TILE_ROWS)
            launch("screen_ward", blocks, *terms, *sides, last - first, costs, keys)
    return n_queries * m
