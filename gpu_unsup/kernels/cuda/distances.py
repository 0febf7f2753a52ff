"""The bodies of `sq_distances_to_assigned` and `distances_to_all`."""

from gpu_unsup._core.blocks import ceil_div, row_blocks
from gpu_unsup._core.device import Array
from gpu_unsup.kernels.cuda.catalog import TILE_ROWS
from gpu_unsup.kernels.cuda.launching import Launcher, rows_of, threads_for
from gpu_unsup.kernels.rows import Rows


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


def distances_to_all(rows: Rows, centers: Array) -> Array:
    (n, d), k, device = rows.shape, centers.shape[0], rows.device
    launch = Launcher(device, rows.dtype)
    rounded = device.xp.astype(centers, rows.dtype, copy=False)
    distances = device.empty((n, k), rows.dtype)
    groups, batch_rows = launch.tile_spans(k, d)
    for start, stop in row_blocks(n, batch_rows):
        X, out = rows_of(rows.values, start, stop), rows_of(distances, start, stop)
        blocks = ceil_div(stop - start, TILE_ROWS)
        for first, last in groups:
            group = rows_of(rounded, first, last)
            launch("measure_all", blocks, X, *X.shape, group, last - first, first, k, out)
    return distances
