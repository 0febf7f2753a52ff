"""Where chosen values would come in a sorted line, without sorting it."""

from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.bodies import bodies_for


def ranks_in_lines(values: Array, columns: Array, device: Device) -> Array:
    """How many values of line i come before `values[i, columns[i, j]]`; ties go by column.

    `values` is float of shape (m, n), without NaN. `columns` and the result are int64 of shape
    (m, k).
    """
    return bodies_for(device, "ranks").ranks_in_lines(values, columns, device)
