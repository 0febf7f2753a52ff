"""An order of rows in which neighbours are close, so that reading them hits the cache."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from gpu_unsup._core.device import Array, Device

_LINKS = 4  # For each row


def local_order(indices: Array, device: Device) -> tuple[Array, Array]:
    """For lines of neighbours, nearest first: the row at each place, and the place of each row.

    Every group joins one that it has a link to, until no links are left, and each group that was
    ever formed gets consecutive places. Both results are int32. The work is done on the host.
    """
    n, k = indices.shape
    links = device.read(indices[:, : min(k, _LINKS)])
    sources, targets = np.tile(np.arange(n), links.shape[1]), links.T.ravel()
    # Both ways, or a group that only has links to it would wait its turn, one to a round.
    sources, targets = np.concat([sources, targets]), np.concat([targets, sources])
    levels, n_groups = [np.arange(n)], n
    while len(sources):
        first_link = np.full(n_groups, len(sources) - 1)
        np.minimum.at(first_link, sources, np.arange(len(sources)))
        groups = np.arange(n_groups + 1)
        partners = np.where(sources[first_link] == groups[:-1], targets[first_link], groups[:-1])
        joins = csr_array((np.ones(n_groups), partners, groups), (n_groups, n_groups))
        n_groups, joined = connected_components(joins, directed=False)
        levels.append(joined[levels[-1]])
        sources, targets = joined[sources], joined[targets]
        sources, targets = sources[sources != targets], targets[sources != targets]
    order, places = np.lexsort(levels).astype(np.int32), np.empty(n, np.int32)
    places[order] = np.arange(n)
    return device.put(order), device.put(places)
