"""The bodies of `sq_distances_to_assigned` and `distances_to_all`."""

from gpu_unsup._core.blocks import ceil_div, round_up
from gpu_unsup._core.device import Array
from gpu_unsup._core.metric import TUNED
from gpu_unsup.kernels.cuda.catalog import TILE_ROWS, WARP, constant
from gpu_unsup.kernels.cuda.launching import Launcher, threads_for
from gpu_unsup.kernels.rows import Rows

STEPS_TO_REPORT = 32  # A root and an arcsine take about as long as this many columns.
_BLOCK_CENTERS = constant("distances.cu", "BLOCK_CENTERS")


def sq_distances_to_assigned(rows: Rows, centers: Array, labels: Array) -> Array:
    (n, d), device = rows.shape, rows.device
    launch = Launcher(device, rows.dtype)
    high, low = centers, None
    if rows.dtype != centers.dtype:
        high, low = device.empty(centers.shape, rows.dtype), device.empty(centers.shape, rows.dtype)
        launch("split_centers", threads_for(centers.size), centers, centers.size, high, low)
    sq_distances = device.empty(n, device.xp.float64)
    launch("measure_assigned", threads_for(n), rows.values, n, d, high, low, labels, sq_distances)
    return sq_distances


def tile_kernel(function: str, metric: int) -> str:
    """The name of a kernel, or of its twin whose tile sums absolute differences."""
    return f"{function}_manhattan" if TUNED[metric] == "manhattan" else function


def distances_to_all(rows: Rows, centers: Array, metric: int) -> Array:
    (n, d), k, launch = rows.shape, centers.shape[0], Launcher(rows.device, rows.dtype)
    rounded, distances = (
        rows.device.xp.astype(centers, rows.dtype, copy=False),
        launch.empty((n, k)),
    )
    blocks = ceil_div(n, TILE_ROWS) * ceil_div(k, _BLOCK_CENTERS)
    steps = round_up(min(k, _BLOCK_CENTERS), WARP) * (d + STEPS_TO_REPORT)
    arguments = rows.values, n, d, rounded, k, metric, distances
    launch.in_turns(tile_kernel("measure_all", metric), blocks, steps, *arguments)
    return distances
