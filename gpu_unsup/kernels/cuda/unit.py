"""The body of `unit_rows`."""

from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.cuda.catalog import WARP
from gpu_unsup.kernels.cuda.launching import Launcher, warps_for

_STEPS_PER_VALUE = 16  # Mostly the division's.


def divide_by_lengths(
    values: Array, starts: Array, unit: Array, lengths: Array, device: Device
) -> None:
    n, launch = lengths.size, Launcher(device, values.dtype)
    wanted = unit if unit.size else None
    outputs = (wanted, None) if unit.dtype == values.dtype else (None, wanted)
    steps = launch.float64_steps(_STEPS_PER_VALUE * (2 + values.size // (n * WARP)))
    launch.in_turns("divide_by_lengths", warps_for(n), steps, values, starts, n, *outputs, lengths)
