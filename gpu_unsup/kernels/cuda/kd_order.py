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
    top, is_short = (n - 1).bit_length(), launch.element == "float"
    for height in range(top, CHUNK_BITS, -3 if width <= _FEW_COLUMNS else -1):
        cuts = device.empty((ceil_div(n, 2**height), 3), xp.int64)
        keys = device.empty(n, xp.int32 if is_short else xp.int64)
        room = 8 * launch.itemsize - 1 - (top - height)
        segments = points, n, width, rows, height, cuts
        launch("choose_cuts", warps_for(cuts.shape[0]), *segments)
        launch(
            "key_rows",
            threads_for(n),
            *segments,
            room,
            *((keys, None) if is_short else (None, keys)),
        )
        rows = xp.take(rows, xp.argsort(keys, stable=True))
    order, chunks = device.empty(n, xp.int32), ceil_div(n, 2**CHUNK_BITS)
    launch("order_chunks", chunks, xp.take(points, rows, axis=0), n, width, order)
    return xp.take(rows, order)
