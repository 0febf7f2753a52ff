"""Neighbour lists of unequal lengths."""

from typing import NamedTuple

from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.bodies import bodies_for


class Lists(NamedTuple):
    """One line of neighbours for each query, laid out as a CSR matrix is."""

    distances: Array  # float64, never NaN
    indices: Array  # int64, distinct within a line
    offsets: Array  # int64 of shape (m + 1,), from 0


def sorted_lists(lists: Lists, device: Device) -> Lists:
    """Each line in order of distance, and then of index. The host may wait."""
    return bodies_for(device, "lists").sorted_lists(lists, device)


def entries_within(block: Array, radius: float, device: Device) -> Lists:
    """The entries of a matrix that are at most `radius`, which its dtype holds. The host waits."""
    return bodies_for(device, "choosing").entries_within(block, radius, device)


def least_entries(block: Array, k: int, device: Device) -> tuple[Array, Array]:
    """The k least of each line of a matrix with no NaN, as `closest_of`. The host waits."""
    return bodies_for(device, "choosing").least_entries(block, k, device)


def closest_of(lists: Lists, k: int, device: Device) -> tuple[Array, Array]:
    """The distances and indices of the k closest in each line, which must have that many."""
    xp, lists = device.xp, sorted_lists(lists, device)
    entries = lists.offsets[:-1, None] + xp.arange(k, dtype=xp.int64, device=device.handle)
    entries = xp.reshape(entries, (-1,))
    distances, indices = (xp.reshape(xp.take(array, entries), (-1, k)) for array in lists[:2])
    return distances, indices


def line_of_each_entry(offsets: Array, device: Device) -> Array:
    """The int64 number of the line that each entry is in. The host waits."""
    xp = device.xp
    lines = xp.arange(offsets.shape[0] - 1, dtype=xp.int64, device=device.handle)
    return xp.repeat(lines, offsets[1:] - offsets[:-1])


def past_own(
    distances: Array, indices: Array, owners: Array, device: Device
) -> tuple[Array, Array]:
    """From lines of k + 1 neighbours, the first k that are not the line's owner."""
    xp = device.xp
    is_past = xp.cumulative_sum(xp.astype(indices[:, :-1] == owners[:, None], xp.int64), axis=1) > 0
    distances, indices = (xp.where(is_past, a[:, 1:], a[:, :-1]) for a in (distances, indices))
    return distances, indices
