"""The body of `moved`."""

from gpu_unsup._core.blocks import ceil_div
from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.cuda.catalog import constant
from gpu_unsup.kernels.cuda.launching import Launcher, lanes_for, threads_for
from gpu_unsup.kernels.layout import Epoch, Forces

_COLUMNS_PER_LANE = constant("layout.cu", "COLUMNS_PER_LANE")
_STEPS_PER_FORCE = 100


def moved(
    positions: Array, anchors: Array, partners: Array, epoch: Epoch, forces: Forces, device: Device
) -> Array:
    (n, c), launch = positions.shape, Launcher(device, positions.dtype)
    (rounds, pulls), pushes = epoch.slots.shape, epoch.offsets.shape[1]
    lanes, out = lanes_for(ceil_div(c, _COLUMNS_PER_LANE)), launch.empty((n, c))
    draws = epoch.slots, epoch.offsets, rounds, pulls, pushes
    crowd = epoch.crowd, epoch.crowd.shape[1], epoch.period
    arguments = positions, n, c, lanes, anchors, partners, *draws, *crowd, epoch.rate, *forces, out
    steps = _STEPS_PER_FORCE * rounds * (pulls + pushes)
    launch.in_turns("move_vertices", threads_for(n * lanes), steps, *arguments)
    return out
