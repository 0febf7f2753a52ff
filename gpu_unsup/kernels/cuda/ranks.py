"""The body of `ranks_in_lines`."""

from gpu_unsup._core.blocks import ceil_div
from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.cuda.catalog import WARP
from gpu_unsup.kernels.cuda.launching import Launcher, warps_for

_STEPS_PER_VALUE = 16  # Each is read from memory.


def ranks_in_lines(values: Array, columns: Array, device: Device) -> Array:
    n, ranks = values.shape[1], device.empty(columns.shape, device.xp.int64)
    arguments = values, n, columns, columns.size, columns.shape[1], ranks
    steps = _STEPS_PER_VALUE * ceil_div(n, WARP)
    Launcher(device, values.dtype).in_turns("count_ranks", warps_for(ranks.size), steps, *arguments)
    return ranks
