"""Work on each column by itself: its sums, and a change of its origin and unit.

These primitives take unchecked rows of any magnitude, and compute in float64. On the CPU, dense
rows may be in Fortran order, which changes no bit.
"""

from typing import NamedTuple, Protocol

from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.bodies import bodies_for
from gpu_unsup.kernels.rows import Rows

HAS_NAN, HAS_INFINITY = 1, 2


def column_sums(rows: Rows, about: Array) -> Array:
    """For each column, the sums of w, w * gap and w * gap * gap, as float64 of shape (3, d).

    Here w is a row's weight and gap = value - about[column], for finite float64 `about`. NaN is
    left out of all three; the zeros that CSR does not store are counted. An infinity, whatever its
    weight, makes the last sum non-finite. Sums about the same point merge by addition.
    """
    if not rows.is_sparse:
        return bodies_for(rows.device, "columns").column_sums(rows, about)
    xp = rows.device.xp
    stored = bodies_for(rows.device, "csr_products").stored_sums(rows, about)
    weight, first, second, missing, count = (stored[i, :] for i in range(5))
    total = counted = float(rows.shape[0])
    if rows.weights is not None:
        total = xp.sum(rows.weights)
        counted = xp.sum(xp.astype(rows.weights > 0, xp.float64))
    # By subtraction alone, a column that stores every row would get a trace of zeros.
    zeros = xp.where(count < counted, total - weight - missing, 0.0)
    weight = xp.where(missing > 0, weight + zeros, total)
    return xp.stack([weight, first - zeros * about, second + zeros * about * about])


class Affine(NamedTuple):
    """`(value - before) * factor + after`, from float64 arrays of shape (d,)."""

    before: Array
    factor: Array
    after: Array


class Rescaler(Protocol):
    def fill(self, out: Array, first_row: int, first_column: int) -> None:
        """Write the mapped values of the rectangle that has this corner and the shape of `out`.

        `out` has the values' dtype or is float64, and each result is rounded to it once. Calls may
        run at the same time.
        """

    def worst(self) -> int:
        """HAS_INFINITY, HAS_NAN or 0: the first that any call has read. The host waits."""


def rescaler(values: Array, device: Device, affine: Affine) -> Rescaler:
    """Prepare to map rectangles of dense `values`."""
    return bodies_for(device, "columns").Rescaler(values, device, affine)
