"""The kernels of the neighbour index."""

import math
from dataclasses import replace

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from gpu_unsup.kernels.index import build_index
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.selfcheck import Results
from gpu_unsup.kernels.space import space_of

WIDTHS = {"float32": (3, 21), "float64": (3, 21)}
BUILDS_ON = ()
SPARSE_FAMILY = "distances"
# Shifted copies make enough rows for the library sort, and for queries to be dealt out over parts.
_SHIFTS = np.array([0, 0, 0.25, 1, 2, 4, 8], np.float32)
_N_QUERIES = 50
_K, _MANY = 9, 40
_BUCKET_COLUMNS = 3


def results(rows: Rows, X: np.ndarray) -> Results:
    device, xp = rows.device, rows.device.xp
    points, limit, weights, members = _inputs(X)
    points = xp.astype(device.put(points), rows.dtype)
    index = build_index(space_of(Rows(points, device, 10.0), "sqeuclidean"))
    queries = space_of(rows.between(0, _N_QUERIES), "sqeuclidean")

    yield from zip(("distances", "neighbours"), index.nearest(queries, _K), strict=True)
    yield "many neighbours", index.nearest(queries, _MANY)[1]
    yield "weights", index.weigh_within(queries, limit, device.put(weights), math.inf)
    distances, found, offsets = index.list_within(queries, limit)
    yield "listed distances", xp.sort(distances)
    yield "listed rows", xp.sort(found)
    yield "offsets", offsets
    components = index.connect(device.put(members), limit)
    yield "components", components
    yield "lowest labels", index.lowest_within(queries, limit, components)

    if X.shape[1] <= _BUCKET_COLUMNS:  # Twice the points, far apart, are enough for buckets.
        twice = space_of(Rows(xp.concat([points, -points]), device, 10.0), "sqeuclidean")
        index, members = build_index(twice), device.put(np.tile(members, 2))
        yield "counts in buckets", index.weigh_within(twice, limit, None, math.inf)[:_N_QUERIES]
        components = index.connect(members, limit)
        yield "components in buckets", components[: points.shape[0]]
        yield "labels in buckets", index.lowest_within(twice, limit, components)[:_N_QUERIES]

    index = build_index(space_of(Rows(points, device, 10.0), "manhattan"))
    yield "Manhattan neighbours", index.nearest(replace(queries, metric="manhattan"), _K)[1]
    yield "a share", device.put(np.array([0 < index.share_searched(1) <= 1], float))
    for wide in _widened(X):
        space = space_of(Rows(xp.astype(device.put(wide), rows.dtype), device, 10.0), "euclidean")
        yield f"neighbours in {wide.shape[1]} columns", build_index(space).nearest(space, _K)[1]


def expected(X: np.ndarray) -> Results:
    points, limit, weights, members = _inputs(X)
    table = sq_distances(X[:_N_QUERIES], points)
    within, (kept,) = table <= limit, np.nonzero(members)

    yield from nearest_in(table, _K)
    yield "many neighbours", dict(nearest_in(table, _MANY))["neighbours"]
    yield "weights", within @ weights
    yield "listed distances", np.sort(table[within])
    yield "listed rows", np.sort(np.nonzero(within)[1])
    yield "offsets", np.cumulative_sum(within.sum(axis=1), include_initial=True)
    numbers = connected_components(sq_distances(points[kept], points[kept]) <= limit)[1]
    components = np.full(len(points), -1)
    components[kept] = kept[np.unique(numbers, return_index=True)[1][numbers]]
    yield "components", components
    lowest = np.where(within & members, components, len(points)).min(axis=1)
    yield "lowest labels", (lowest := np.where(lowest < len(points), lowest, -1))
    yield "counts in buckets", within.sum(axis=1)
    yield "components in buckets", components
    yield "labels in buckets", lowest

    table = cdist(X[:_N_QUERIES], points, "cityblock")
    yield "Manhattan neighbours", dict(nearest_in(table, _K))["neighbours"]
    yield "a share", np.ones(1)
    for wide in _widened(X):
        found = dict(nearest_in(sq_distances(wide, wide), _K))
        yield f"neighbours in {wide.shape[1]} columns", found["neighbours"]


def sq_distances(queries: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The exact ones of `kernels/space.py`."""
    table = np.zeros((len(queries), len(points)))
    for own, other in zip(queries.T.astype(np.float64), points.T, strict=True):
        table += (own[:, None] - other) ** 2
    return table


def nearest_in(table: np.ndarray, k: int) -> Results:
    neighbors = np.argsort(table, axis=1, stable=True)[:, :k]
    yield "distances", np.take_along_axis(table, neighbors, axis=1)
    yield "neighbours", neighbors


def _widened(X: np.ndarray) -> list[np.ndarray]:
    """A few rows for each of the sieve's wider tiles."""
    return [np.tile(X[:_N_QUERIES], repeats) for repeats in (5, 7)]


def _inputs(X: np.ndarray) -> tuple[np.ndarray, float, np.ndarray, np.ndarray]:
    """Points, a limit that one pair lies exactly on, weights, and members."""
    points, rng = np.concatenate(X + _SHIFTS[:, None, None]), np.random.default_rng(0)
    limit = float(np.sort(sq_distances(X[:1], X)[0])[2])
    return points, limit, rng.random(len(points)), rng.random(len(points)) < 0.3
