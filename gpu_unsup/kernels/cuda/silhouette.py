"""The bodies of the silhouette's mean distances."""

from gpu_unsup._core.blocks import ceil_div, row_blocks
from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.cuda.catalog import TILE_ROWS, WARP
from gpu_unsup.kernels.cuda.distances import STEPS_TO_REPORT, tile_kernel
from gpu_unsup.kernels.cuda.launching import Launcher, warps_for
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.silhouette import Members

_SWEPT_PER_LAUNCH = 2**16


def mean_distances(rows: Rows, metric: int, members: Members) -> tuple[Array, Array]:
    (n, d), device, k = rows.shape, rows.device, members.offsets.size - 1
    launch = Launcher(device, rows.dtype)
    running, own, other = (device.full(n, value, rows.dtype) for value in (0, 0, device.xp.inf))
    # Short groups leave a launch many rows, and so several blocks for each multiprocessor.
    groups, batch_rows = launch.tile_spans(min(n, _SWEPT_PER_LAUNCH), d + STEPS_TO_REPORT)
    for start, stop in row_blocks(n, batch_rows):
        for first, last in row_blocks(n, groups[0][1]):
            inputs = rows.values, d, start, stop, *members, k, first, last - first, metric
            blocks = ceil_div(stop - start, TILE_ROWS)
            launch(tile_kernel("sum_clusters", metric), blocks, *inputs, running, own, other)
    return own, other


def mean_given_distances(
    distances: Array, start: int, members: Members, device: Device
) -> tuple[Array, Array]:
    (m, n), k, launch = distances.shape, members.offsets.size - 1, Launcher(device, distances.dtype)
    own, other = device.empty(m, device.xp.float64), device.empty(m, device.xp.float64)
    inputs = distances, m, n, members.codes[start : start + m], members.order, members.offsets, k
    steps = launch.float64_steps(n // WARP + 16 * k)
    launch.in_turns("average_given", warps_for(m), steps, *inputs, own, other)
    return own, other
