"""The body of `closest_listed`."""

from gpu_unsup._core.blocks import ceil_div
from gpu_unsup._core.device import Array
from gpu_unsup.kernels.cuda.catalog import WARP
from gpu_unsup.kernels.cuda.launching import Launcher, warps_for
from gpu_unsup.kernels.space import Space


def closest_listed(space: Space, lists: Array, order: Array, k: int) -> tuple[Array, Array]:
    (n, d), device, xp = space.rows.shape, space.rows.device, space.rows.device.xp
    launch, length = Launcher(device, space.rows.dtype), lists.shape[1]
    lists, distances = device.adopt(xp.sort(lists, axis=1)), device.empty((n, length), xp.float64)
    arguments = space.rows.values, space.scales, n, d, lists, length, order, space.code, distances
    steps = launch.float64_steps(4 * ceil_div(d, WARP))
    launch.in_turns("measure_listed", warps_for(n * length), steps, *arguments)
    closest = xp.argsort(distances, axis=1, stable=True)[:, :k]
    distances, lists = (xp.take_along_axis(array, closest, axis=1) for array in (distances, lists))
    return distances, lists
