"""The CUDA bodies of `entries_within` and `least_entries`, from library calls."""

from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.lists import Lists, closest_of
from gpu_unsup.kernels.widening import widened

_FEWEST_GROUPS = 128  # Shorter runs would not fill the warps.


def entries_within(block: Array, radius: float | Array, device: Device) -> Lists:
    xp, (m, n) = device.xp, block.shape
    (entries,) = xp.nonzero(xp.reshape(block <= radius, (-1,)))
    starts = xp.arange(0, (m + 1) * n, n, dtype=xp.int64, device=device.handle)
    distances = widened(xp.take(xp.reshape(block, (-1,)), entries), device)
    return Lists(distances, entries % n, xp.searchsorted(entries, starts))


def least_entries(block: Array, k: int, device: Device) -> tuple[Array, Array]:
    """Columns are dealt into groups. The k-th least of their minima has k values at or below it."""
    xp, (m, n) = device.xp, block.shape
    n_groups = min(n, max(4 * k, _FEWEST_GROUPS))
    dealt = xp.reshape(block[:, : n - n % n_groups], (m, -1, n_groups))
    limits = xp.sort(xp.min(dealt, axis=1), axis=1, stable=False)[:, k - 1 : k]
    return closest_of(entries_within(block, limits, device), k, device)
