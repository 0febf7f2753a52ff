"""Finding equal rows."""

from gpu_unsup._core.device import Array
from gpu_unsup.kernels.cuda.launching import Launcher, threads_for


def earlier_copies(launch: Launcher, values: Array, tags: Array | None) -> Array:
    """How many lower rows have the values and the float64 tag of each, as int32.

    A clash of hashes may hide some, and so may equal values under another tag.
    """
    (n, d), device, xp = values.shape, launch.device, launch.device.xp
    hashes, changes = device.empty(n, xp.uint64), device.empty(n, xp.int32)
    launch("hash_rows", threads_for(n), values, n, d, hashes)
    rows = xp.argsort(hashes, stable=True)
    launch("mark_changes", threads_for(n), values, tags, n, d, rows, changes)
    runs = xp.cumulative_sum(changes, dtype=xp.int32)
    counts = xp.arange(n, device=device.handle) - xp.searchsorted(runs, runs)
    return xp.take(xp.astype(counts, xp.int32), xp.argsort(rows))
