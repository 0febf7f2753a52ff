"""Float32 products with centred rows, where a device has a faster way than its library's."""

from typing import Protocol

from gpu_unsup._core.device import CPU, Array
from gpu_unsup.kernels.bodies import bodies_for
from gpu_unsup.kernels.columns import Rescaler
from gpu_unsup.kernels.rows import Rows


class CentredProducts(Protocol):
    """Of A = (rows - mean) * factor, worked out in float64 and rounded to float32.

    Entries are as exact as a float32 product's, but for an error in each value of up to 2**-36 of
    the length of its vector.
    """

    def cross(self) -> Array:
        """A.T @ A as float64, exactly symmetric. Float32 sums run over a few thousand rows."""

    def times(self, columns: Array) -> Array:
        """A @ columns as float32. A row's result does not depend on the other rows."""


def centred_products(
    rows: Rows, mean: Array, factor: float, mapping: Rescaler
) -> CentredProducts | None:
    """For dense, unchecked rows. None where a library's products of centred blocks are as fast.

    A product that meets NaN or infinity makes `mapping.worst()` other than 0.
    """
    if rows.device is CPU:
        return None
    return bodies_for(rows.device, "products").centred_products(rows, mean, factor, mapping)
