"""The CUDA bodies of `kernels/boxes.py`."""

from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.boxes import Grid
from gpu_unsup.kernels.cuda.launching import Launcher, threads_for


def cells_of(points: Array, grid: Grid, device: Device) -> Array:
    (n, d), launch = points.shape, Launcher(device, points.dtype)
    homes = device.empty(n, device.xp.int64)
    launch("find_boxes", threads_for(n), points, n, d, grid.axes, grid.places, homes)
    return homes


def sorted_by_cell(
    points: Array, homes: Array, n_cells: int, device: Device
) -> tuple[Array, Array, Array]:
    (n, d), xp, launch = points.shape, device.xp, Launcher(device, points.dtype)
    # A radix sort makes a pass for each byte.
    rows = xp.argsort(xp.astype(homes, xp.uint16 if n_cells <= 2**16 else xp.int32))
    ordered, starts = launch.empty((n, d)), device.empty(n_cells + 1, xp.int64)
    arguments = points, n, d, homes, rows, n_cells, ordered, starts
    launch("fill_boxes", threads_for(max(n, n_cells + 1)), *arguments)
    return ordered, rows, starts
