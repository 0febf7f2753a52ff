"""An order of rows in which neighbours are close, so that reading them hits the cache."""

from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.connected import joined_by_first_links

_LINKS = 4  # For each row


def local_order(indices: Array, device: Device) -> tuple[Array, Array]:
    """For lines of neighbours, nearest first: the row at each place, and the place of each row.

    Every group joins one that it has a link to, until no links are left, and each group that was
    ever formed gets consecutive places. Both results are int32. The host waits.
    """
    xp, (n, k) = device.xp, indices.shape
    own = xp.arange(n, dtype=xp.int32, device=device.handle)
    links = [indices[:, rank] for rank in range(min(k, _LINKS))]
    # Both ways, or a group that only has links to it would wait its turn, one to a round.
    sources, targets = xp.concat([own] * len(links) + links), xp.concat(links + [own] * len(links))
    levels, n_groups = [], n
    while sources.shape[0]:
        n_groups, joined = joined_by_first_links(sources, targets, n_groups, device)
        levels.append(joined)
        sources, targets = xp.take(joined, sources), xp.take(joined, targets)
        (left,) = xp.nonzero(sources != targets)
        sources, targets = xp.take(sources, left), xp.take(targets, left)
    places = own[:n_groups]
    for joined in reversed(levels):
        order = xp.astype(xp.argsort(xp.take(places, joined), stable=True), xp.int32)
        places = xp.astype(xp.argsort(order, stable=False), xp.int32)
    return order, places
