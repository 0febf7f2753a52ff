"""Putting points in a k-d order."""

from gpu_unsup._core.blocks import ceil_div
from gpu_unsup._core.device import Array
from gpu_unsup.kernels.cuda.catalog import constant
from gpu_unsup.kernels.cuda.launching import Launcher, threads_for, warps_for

CHUNK_BITS = constant("kd_order.cu", "CHUNK_BITS")
# In so few columns sorting rivals the search, so a sort cuts eight slabs and not two.
_FEW_COLUMNS = 3


def kd_order(launch: Launcher, points: Array) -> Array:
    """The int32 row at each position."""
    (n, width), device, xp = points.shape, launch.device, launch.device.xp
    rows = xp.arange(n, dtype=xp.int32, device=device.handle)
    top, chunks = (n - 1).bit_length(), ceil_div(n, 2**CHUNK_BITS)
    for height in range(top, CHUNK_BITS, -3 if width <= _FEW_COLUMNS else -1):
        extents = device.full((ceil_div(n, 2**height), width, 2), -(2**63), xp.int64)
        keys, segments = device.empty(n, xp.int64), (points, n, width, rows, height, extents)
        launch("measure_segments", warps_for(chunks), *segments)
        launch("key_rows", threads_for(n), *segments, 63 - (top - height), keys)
        rows = xp.take(rows, xp.argsort(keys, stable=True))
    launch("order_chunks", chunks, points, n, width, rows)
    return rows
