"""The neighbours that an embedding is made from."""

from typing import NamedTuple

import numpy as np

from gpu_unsup._algorithms.neighbors.indexed import IndexedSearch
from gpu_unsup._algorithms.neighbors.scan import Search
from gpu_unsup._algorithms.neighbors.search import search_among
from gpu_unsup._core.device import CPU, Array, Device
from gpu_unsup._core.metric import Metric
from gpu_unsup.kernels.lists import past_own
from gpu_unsup.kernels.rows import Rows

# These subtract from 1, which can leave a rounding between equal rows.
_ROUNDING = {"cosine": 1e-14, "correlation": 1e-14}
# The first puts unequal rows at 0, and the second equal rows apart. A callable may do either.
_BLIND_TO_EQUALITY = ("yule", "russellrao")


class Neighbors(NamedTuple):
    distances: Array  # float64 (m, k), ascending in each line
    indices: Array  # int32 (m, k), distinct in each line


def neighbors_among(search: Search, k: int, random_state: np.random.RandomState) -> Neighbors:
    """k other rows for each of the search's own: where that is quicker, only nearly the nearest."""
    if isinstance(search, IndexedSearch):
        distances, indices, _ = search.approximately_nearest(k, random_state)
    else:
        distances, indices = search.nearest(None, k, skip_own=True)
    return _checked(distances, indices, search.device)


def neighbors_of_new(search: Search, queries: Rows | None, k: int) -> tuple[Neighbors, Array]:
    """Each query's k nearest rows, and as int32 the first row that equals it, or else -1."""
    device, xp = search.device, search.device.xp
    found = _checked(*search.nearest(queries, k), device)
    twins = _equal_rows(found, search.rows, queries, search.metric)
    if search.metric.name == "cosine":  # Rows of zeros are at 1 even from each other.
        blank = device.read(_is_blank(search.rows))
        first = int(blank.argmax()) if blank.any() else -1
        twins = xp.where(_is_blank(queries or search.rows), first, twins)
    return found, twins


def first_copies(neighbors: Neighbors, rows: Rows, metric: Metric) -> Array:
    """For each of the rows whose `neighbors` these are, the first that equals it, as int64."""
    device, xp = rows.device, rows.device.xp
    own = xp.arange(rows.shape[0], dtype=xp.int64, device=device.handle)
    twins = _equal_rows(neighbors, rows, None, metric)
    copies = xp.where(twins < 0, own, xp.minimum(twins, own))
    if metric.name == "cosine":
        blank = _is_blank(rows)
        copies = xp.where(blank, xp.min(xp.where(blank, own, rows.shape[0])), copies)
    # A list need not start with the first.
    while device.read(xp.any((lower := xp.take(copies, copies)) < copies)):
        copies = lower
    return copies


def given_neighbors(
    distances: np.ndarray, indices: np.ndarray, n_rows: int, k: int, device: Device
) -> Neighbors:
    """The k nearest other rows in a user's lists, which hold each row itself as well."""
    if indices.shape != distances.shape or indices.ndim != 2 or len(indices) != n_rows:
        raise ValueError(
            f"The given neighbours' indices and distances must both have one line for each of the "
            f"{n_rows:,} rows of X, but have shapes {indices.shape} and {distances.shape}."
        )
    if indices.shape[1] <= k:
        raise ValueError(
            f"The given lists hold {indices.shape[1]} neighbours for each row, and {k + 1} are "
            "needed, the row itself included. Ask for fewer, or search for more."
        )
    closest = np.argsort(distances, axis=1, kind="stable")[:, : k + 1]
    distances, indices = (np.take_along_axis(a, closest, 1) for a in (distances, indices))
    if indices.dtype.kind not in "iu" or indices.min() < 0 or indices.max() >= n_rows:
        raise ValueError(f"The given neighbours must be integers from 0 to {n_rows - 1}.")
    if not np.diff(np.sort(indices), axis=1).all():
        raise ValueError("A line of the given neighbours names the same row twice.")
    distances, indices = past_own(distances, indices, np.arange(n_rows), CPU)
    return _checked(device.put(distances.astype(np.float64)), device.put(indices), device)


def _equal_rows(found: Neighbors, rows: Rows, queries: Rows | None, metric: Metric) -> Array:
    """For each query whose neighbours these are, a row that equals it, or else -1."""
    if callable(metric.name) or metric.name in _BLIND_TO_EQUALITY:
        found = _checked(
            *search_among(rows, Metric("euclidean", {})).nearest(queries, 1), rows.device
        )
    is_equal = found.distances[:, 0] <= _ROUNDING.get(str(metric.name), 0.0)
    return rows.device.xp.where(is_equal, found.indices[:, 0], -1)


def _checked(distances: Array, indices: Array, device: Device) -> Neighbors:
    xp = device.xp
    least, most = device.read(xp.stack([xp.min(distances), xp.max(distances)]))
    if not 0 <= least <= most < np.inf:
        raise ValueError(
            "All distances to neighbours must be finite and not negative, but they range from "
            f"{least:g} to {most:g}. Check the metric given, or the distances."
        )
    return Neighbors(distances, xp.astype(indices, xp.int32))


def _is_blank(rows: Rows) -> Array:
    xp = rows.device.xp
    if not rows.is_sparse:
        return ~xp.any(rows.values != 0, axis=1)
    seen = xp.cumulative_sum(xp.astype(rows.values.data != 0, xp.int64), include_initial=True)
    return xp.diff(xp.take(seen, rows.values.indptr)) == 0
