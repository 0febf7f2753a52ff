"""Cutting and joining neighbour lists. The host waits in most of these."""

from collections.abc import Iterable

from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.lists import Lists, line_of_each_entry


def offsets_of(lengths: Array, device: Device) -> Array:
    return device.xp.cumulative_sum(lengths, dtype=device.xp.int64, include_initial=True)


def lengths_of(lists: Lists) -> Array:
    return lists.offsets[1:] - lists.offsets[:-1]


def lists_of(distances: Array, indices: Array, device: Device) -> Lists:
    """From arrays of shape (m, k)."""
    xp, (m, k) = device.xp, indices.shape
    offsets = xp.arange(0, m * k + 1, k, dtype=xp.int64, device=device.handle)
    return Lists(xp.reshape(distances, (-1,)), xp.reshape(indices, (-1,)), offsets)


def chosen_entries(lists: Lists, chosen: Array, device: Device) -> Lists:
    xp = device.xp
    (entries,) = xp.nonzero(chosen)
    offsets = xp.astype(xp.searchsorted(entries, lists.offsets), xp.int64, copy=False)
    return Lists(xp.take(lists.distances, entries), xp.take(lists.indices, entries), offsets)


def without_own(lists: Lists, device: Device) -> Lists:
    """Drop from each line the row of its own number."""
    return chosen_entries(lists, lists.indices != line_of_each_entry(lists.offsets, device), device)


def with_own(lists: Lists, lacking: Array, device: Device) -> Lists:
    """Start each of the `lacking` lines with its own row, at distance 0."""
    xp = device.xp
    offsets = lists.offsets + offsets_of(xp.astype(lacking, xp.int64), device)
    indices = line_of_each_entry(offsets, device)
    entries = xp.arange(indices.shape[0], dtype=xp.int64, device=device.handle)
    is_old = entries != xp.take(xp.where(lacking, offsets[:-1], -1), indices)
    distances = device.full(indices.shape[0], 0, xp.float64)
    distances[is_old], indices[is_old] = lists.distances, lists.indices
    return Lists(distances, indices, offsets)


def joined(parts: Iterable[Lists], device: Device) -> Lists:
    """The lines of all the parts, in order."""
    xp, (first, *others) = device.xp, parts
    if not others:
        return first
    distances, indices, lengths = (
        xp.concat(arrays)
        for arrays in zip(
            *((*part[:2], lengths_of(part)) for part in (first, *others)), strict=True
        )
    )
    return Lists(distances, indices, offsets_of(lengths, device))
