"""A minimum spanning tree where no index helps: from lists of neighbours, and half of all pairs."""

from collections.abc import Callable

import numpy as np

from gpu_unsup._algorithms.distances.host import HostDistances, fitted_metric
from gpu_unsup._algorithms.distances.tuned import TunedDistances
from gpu_unsup._algorithms.hierarchy.boruvka import Edges
from gpu_unsup._algorithms.neighbors.scan import Search
from gpu_unsup._core.device import Array
from gpu_unsup.kernels.blocked import blocks_for
from gpu_unsup.kernels.forest import follow_links
from gpu_unsup.kernels.take import take_rows

_LEAST_SHARE_OUTSIDE = 0.8  # Of the rows measured to. Preparing a shorter list is not free.
_FEWEST_LINES = 32  # In a block, to repay the host's work on its minima.


def scanned_tree(
    search: Search, floors: np.ndarray, distances: np.ndarray, neighbors: np.ndarray
) -> Edges:
    """The last two hold each row's nearest few, in order and on the host."""
    found, components = _certain_edges(floors, distances, neighbors)
    found.append(_joining_edges(search, floors, components))
    return Edges._make(map(np.concatenate, zip(*found, strict=True)))


def _certain_edges(
    floors: np.ndarray, distances: np.ndarray, neighbors: np.ndarray
) -> tuple[list[Edges], np.ndarray]:
    """Boruvka's rounds, in which a component rests if an unlisted link could be its lightest."""
    weights = np.maximum(np.maximum(distances, floors[:, None]), floors[neighbors])
    unlisted, rows = np.maximum(distances[:, -1], floors), np.arange(len(floors))
    found: list[Edges] = []
    components = rows.astype(np.int32)
    while True:
        weights[components[neighbors] == components[:, None]] = np.inf
        best = weights.argmin(axis=1)
        lightest = weights[rows, best]
        is_unsure = lightest > unlisted
        order = np.lexsort((is_unsure, np.minimum(lightest, unlisted), components))
        sources = order[np.flatnonzero(np.diff(components[order], prepend=-1))]
        targets = np.where(is_unsure[sources], sources, neighbors[sources, best[sources]])
        kept, numbers = follow_links(components[targets])
        if not kept.any():
            return found, components
        found.append(Edges(sources[kept], targets[kept], lightest[sources[kept]]))
        components = numbers[components]


def _joining_edges(search: Search, floors: np.ndarray, components: np.ndarray) -> Edges:
    """Prim's algorithm, a component at a time. The host waits for each."""
    device, xp, order = search.device, search.device.xp, np.argsort(components, kind="stable")
    sizes = np.bincount(components)
    offsets = np.cumulative_sum(sizes, include_initial=True)
    members, own_floors = device.put(order), device.put(floors[order])
    # Each component's lightest link into the tree, which starts as component 0.
    links = Edges(np.full(len(sizes), order[0]), order[offsets[:-1]], np.full(len(sizes), np.inf))
    is_outside, newest, n_outside, targets = np.ones(len(sizes), bool), 0, len(order), order
    for _ in range(len(sizes) - 1):
        is_outside[newest], n_outside = False, n_outside - sizes[newest]
        if targets is order or n_outside < _LEAST_SHARE_OUTSIDE * len(targets):
            targets = targets[is_outside[components[targets]]]
            homes, far_floors = components[targets], floors[targets]
            measure = _measurer(search, members, device.put(targets))
        blocks = blocks_for(device, int(sizes[newest]), 8 * len(targets), _FEWEST_LINES)
        for start, stop in np.add(blocks, offsets[newest]).tolist():
            block = xp.maximum(measure(start, stop), own_floors[start:stop, None])
            weights = np.maximum(device.read(xp.min(block, axis=0)), far_floors)
            (better,) = np.nonzero((weights < links.weights[homes]) & is_outside[homes])
            if len(better):
                np.minimum.at(links.weights, homes[better], weights[better])
                better = better[weights[better] == links.weights[homes[better]]]
                better = better[np.diff(homes[better], prepend=-1) > 0]
                lines = device.read(xp.argmin(xp.take(block, device.put(better), axis=1), axis=0))
                links.firsts[homes[better]] = order[start + lines]
                links.seconds[homes[better]] = targets[better]
        (outside,) = np.nonzero(is_outside)
        newest = outside[links.weights[outside].argmin()]
    return Edges._make(column[1:] for column in links)


def _measurer(search: Search, order: Array, targets: Array) -> Callable[[int, int], Array]:
    """What gives the distances from the rows `order[start:stop]` to `targets`."""
    xp, rows, metric = search.device.xp, search.rows, search.metric
    if metric.is_precomputed:
        return lambda i, j: xp.take(xp.take(rows.values, order[i:j], axis=0), targets, axis=1)
    kind = TunedDistances if metric.is_tuned else HostDistances
    return kind(take_rows(rows, order), take_rows(rows, targets), fitted_metric(metric, rows)).block
