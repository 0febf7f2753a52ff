"""The body of `pool_distances`."""

from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.cuda.launching import Launcher, threads_for
from gpu_unsup.kernels.merging import Runs

_STEPS_PER_VALUE = 8


def pool_distances(
    distances: Array, rows: Runs, columns: Runs, device: Device, largest: bool
) -> Array:
    launch, (height, width) = Launcher(device, distances.dtype), distances.shape

    def fold(values: Array, outer: int, length: int, inner: int, runs: Runs) -> Array:
        n_runs = runs.offsets.shape[0] - 1
        out, steps = launch.empty(outer * n_runs * inner), _STEPS_PER_VALUE * (1 + length // n_runs)
        arguments = values, outer, length, inner, *runs, n_runs, largest, out
        launch.in_turns("fold_runs", threads_for(out.shape[0]), steps, *arguments)
        return out

    n_lines = rows.offsets.shape[0] - 1
    lines = fold(distances, 1, height, width, rows)
    return device.xp.reshape(fold(lines, n_lines, width, 1, columns), (n_lines, -1))
