"""A CSR matrix times a few dense columns. cuSPARSE's product does not repeat its bits."""

from collections.abc import Callable

from gpu_unsup._core.device import Array, Device
from gpu_unsup._core.matrix import Csr
from gpu_unsup.kernels.bodies import bodies_for


def csr_multiplier(matrix: Csr, device: Device) -> Callable[[Array], Array]:
    """A function from a float array of shape (d, b), in any layout, to `matrix` times it.

    The result is new, of shape (n, b), and summed and stored in float64.
    """
    return bodies_for(device, "csr_products").csr_multiplier(matrix, device)


def csr_transposed(matrix: Csr, device: Device) -> Csr:
    return bodies_for(device, "csr_products").csr_transposed(matrix, device)
