"""Checked rows on a device: what every primitive takes."""

from dataclasses import dataclass, replace
from typing import Any

from gpu_unsup._core.device import Array, Device
from gpu_unsup._core.matrix import Csr, Matrix
from gpu_unsup.kernels.bodies import bodies_for
from gpu_unsup.kernels.widening import widened

# Squares of values in these ranges, and sums of them, neither overflow nor vanish.
FLOAT32_RANGE = (1e-9, 1e15)
FLOAT64_RANGE = (1e-100, 1e100)


@dataclass(frozen=True)
class Rows:
    """At least one row and one column of finite values.

    Attributes
    ----------
    values : dense array or Csr, float32 or float64
        Never written to. A dense array is aligned only to its dtype: it may be the caller's slice.
        It is in C order, unless an estimator `_takes_columns` and works on the CPU.
    device : Device
    magnitude : float
        At least the largest absolute value, here and in any centres that these rows will meet.
        Zero, or within the dtype's range above. Far outliers can make it 1e20 times the usual row.
    weights : float64 array of shape (n,), or None for all ones
        Between 0 and 1e60.
    first : int
        If these rows are a part of the input, the number there of the first.
    """

    values: Matrix
    device: Device
    magnitude: float
    weights: Array | None = None
    first: int = 0

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    @property
    def dtype(self) -> Any:
        return self.values.dtype

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.values, Csr)

    def reaching(self, magnitude: float) -> "Rows":
        return Rows(self.values, self.device, magnitude, self.weights, self.first)

    def unweighted(self) -> "Rows":
        return self if self.weights is None else replace(self, weights=None)

    def widened(self) -> "Rows":
        """Dense rows as float64."""
        return replace(self, values=widened(self.values, self.device))

    def between(self, start: int, stop: int) -> "Rows":
        """A view of some dense, unweighted rows."""
        return replace(self, values=self.values[start:stop, :])


def largest_magnitude(values: Array, device: Device) -> float:
    """The largest absolute value in a float array of any shape, in one pass with no temporary.

    It is 0 for an empty array, and NaN or infinity if any value is. The host waits for it.
    """
    return bodies_for(device, "magnitude").largest_magnitude(values, device)
