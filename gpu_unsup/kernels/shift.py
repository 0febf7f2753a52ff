"""Moving the centres, and how far they moved in one step."""

import numpy as np

from gpu_unsup._core.device import CPU, Array, Device
from gpu_unsup.kernels.bodies import bodies_for


def read_shift(
    before: Array, after: Array, device: Device, *beside: Array
) -> tuple[float, np.ndarray]:
    """The total squared difference of two float64 arrays of one shape, on the host.

    Up to two float64 vectors `beside` come along, joined, in the same one read.
    """
    if device is not CPU:
        return bodies_for(device, "shift").read_shift(before, after, device, *beside)
    step = after - before
    step *= step
    return float(np.add.reduce(step, None)), np.concatenate(beside) if beside else np.empty(0)


def approach(before: Array, goals: Array, shares: np.ndarray, device: Device) -> None:
    """Replace each row of `goals` by the point that lies its share of the way there from `before`.

    Both are float64 of one shape, and `shares` is on the host. A share of 1 leaves its goal exactly
    as it is, however far it lies, and a share of 0 gives exactly the row of `before`.
    """
    if device is CPU:  # For text, k x d is far more than a batch, so it gets only one pass.
        return bodies_for(device, "shift").approach(before, goals, shares)
    if (shares == 1).any():
        before = device.xp.where(device.put(shares == 1)[:, None], goals, before)
    goals -= before
    goals *= device.put(shares)[:, None]
    goals += before
