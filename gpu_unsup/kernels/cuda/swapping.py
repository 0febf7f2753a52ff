"""The body of `make_swaps`: two launches for each candidate, and no host read."""

from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.cuda.launching import Launcher, threads_for
from gpu_unsup.kernels.swaps import LEAST_IMPROVEMENT, Assignment


def make_swaps(
    lines: Array, assignment: Assignment, loss: float, device: Device
) -> tuple[Array, Array]:
    (m, n), xp, launch = lines.shape, device.xp, Launcher(device, lines.dtype)
    nearest, second, to_nearest, to_second, weights, k = assignment
    slots, unsure = device.full(m, -1, xp.int32), device.full(n, 0, xp.int32)
    all_tallies, blocks = device.full((m, k + 1, 2), 0, xp.uint64), threads_for(n)
    for candidate in range(m):
        line, tallies = lines[candidate, :], all_tallies[candidate, ...]
        state = nearest, to_nearest, to_second, weights
        launch("tally_swap", blocks, line, n, *state, k, loss, tallies)
        changed = nearest, second, to_nearest, to_second, slots[candidate:], unsure
        inputs = line, n, tallies, k, LEAST_IMPROVEMENT
        launch("make_swap", launch.at_most_full(blocks), *inputs, *changed)
    return slots, unsure != 0
