"""DBSCAN, in memory that grows with the rows and not with their neighbours.

A row is *core* if the rows within eps of it weigh at least `min_samples`. A row's *root* is the
lowest core row from which steps of at most eps, each leaving a core row, lead to it. Numbering the
roots in order gives scikit-learn's labels, those of border rows included.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from gpu_unsup._algorithms.neighbors.fitted import empty_graph
from gpu_unsup._algorithms.neighbors.indexed import IndexedSearch
from gpu_unsup._algorithms.neighbors.reach import Reach
from gpu_unsup._algorithms.neighbors.scan import Search
from gpu_unsup._core.blocks import blocks_within_budget
from gpu_unsup._core.device import Array
from gpu_unsup._core.metric import Metric
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.space import reduced_limit
from gpu_unsup.kernels.take import take_rows

# Ten weights of 0.1 make 1, in whatever order a device adds them.
_ROUNDING_OF_SUMS = 1e-12


class Clusters(NamedTuple):
    labels: Array  # int32, and -1 for noise
    is_core: Array
    core_rows: Array  # int64, ascending


def find_clusters(
    search: Search, eps: float, min_samples: int, weights: np.ndarray | None
) -> Clusters:
    """`weights` are on the host, and may be negative. The host waits."""
    enough = min_samples * (1 if weights is None else 1 - _ROUNDING_OF_SUMS)
    if isinstance(search, IndexedSearch) and search.serves(search.index.space, eps):
        is_core, roots = _through_index(search, eps, enough, weights)
    else:
        is_core, roots = _through_lists(search, eps, enough, weights)
    device, xp, n = search.device, search.device.xp, roots.shape[0]
    rows = xp.arange(n + 1, dtype=xp.int32, device=device.handle)
    numbers = device.full(n + 1, -1, xp.int32)  # Noise, whose root is -1, finds the last.
    is_root = xp.concat([roots == rows[:n], device.full(1, False, xp.bool)])
    numbers[is_root] = rows[: int(device.read(xp.count_nonzero(is_root)))]
    return Clusters(xp.take(numbers, roots), is_core, xp.nonzero(is_core)[0])


def rows_for_predicting(
    rows: Rows, core: Rows, clusters: Clusters, metric: Metric
) -> tuple[Rows, Array]:
    """Rows that the caller does not own, and their int32 labels: -1 unless they are core."""
    device, xp, n = rows.device, rows.device.xp, rows.shape[0]
    if metric.is_tuned and core.shape[0]:
        return core, xp.take(clusters.labels, clusters.core_rows)
    labels = xp.where(clusters.is_core, clusters.labels, -1)
    if metric.is_precomputed:
        return Rows(empty_graph(n, device), device, 0.0), labels
    # Some metrics estimate their parameters from all the rows. A search needs at least one.
    n_kept = 1 if metric.is_tuned else n
    kept = xp.arange(n_kept, dtype=xp.int64, device=device.handle)
    return take_rows(rows, kept), labels[:n_kept]


def core_distances(search: Search, min_samples: int) -> Array:
    """The least eps at which each row is core, as float64."""
    xp, n = search.device.xp, search.rows.shape[0]
    blocks = blocks_within_budget(n, 16 * min_samples, 2**28)
    if len(blocks) == 1 or min_samples == 1 or search.metric.is_precomputed:
        return xp.asarray(search.nearest(None, min_samples)[0][:, -1], copy=True)
    distances = search.device.empty(n, xp.float64)
    for start, stop in blocks:
        block = xp.arange(start, stop, dtype=xp.int64, device=search.device.handle)
        found, _ = search.nearest(take_rows(search.rows, block), min_samples)
        distances[start:stop] = found[:, -1]
    return distances


def _through_index(
    search: IndexedSearch, eps: float, enough: float, host_weights: np.ndarray | None
) -> tuple[Array, Array]:
    """Count, join the core rows, and look round the border. No list of neighbours is made."""
    device, xp, index, space = search.device, search.device.xp, search.index, search.index.space
    limit = reduced_limit(eps, space.metric)
    weights = None if host_weights is None else device.put(host_weights)
    only_grows = host_weights is None or host_weights.min() >= 0
    totals = index.weigh_within(space, limit, weights, enough if only_grows else math.inf)
    is_core = totals >= enough
    may_border = ~is_core if weights is not None else ~is_core & (totals > 1)
    del totals
    if space.blank is not None:
        is_core, may_border = is_core & ~space.blank, may_border & ~space.blank

    roots = index.connect(is_core, limit)
    roots = xp.maximum(roots, index.lowest_within(space, limit, roots, among=may_border))

    if space.blank is not None:  # A blank row is alone, so only its own weight can make it core.
        alone = space.blank & ((1 if weights is None else weights) >= enough)
        rows = xp.arange(roots.shape[0], dtype=xp.int32, device=device.handle)
        is_core, roots = is_core | alone, xp.where(alone, rows, roots)
    return is_core, roots


def _through_lists(
    search: Search, eps: float, enough: float, weights: np.ndarray | None
) -> tuple[Array, Array]:
    """One pass over the distances. Steps have a direction, since a graph need not be symmetric."""
    device, n = search.device, search.rows.shape[0]
    reach, are_core = Reach(n), []
    for lists in search.stream_within(None, eps):
        indices, offsets = device.read(lists.indices), device.read(lists.offsets)
        lengths = np.diff(offsets)
        lines = csr_matrix((np.ones(len(indices)), indices, offsets), (len(lengths), n))
        are_core.append((lengths if weights is None else lines @ weights) >= enough)
        lines.data[np.repeat(~are_core[-1], lengths)] = 0
        lines.eliminate_zeros()
        reach.add(lines)
    is_core = np.concatenate(are_core)
    return device.put(is_core), device.put(reach.lowest_sources(np.flatnonzero(is_core)))
