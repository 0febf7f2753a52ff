"""Kernel (Gram) matrices of dense rows, and their products with a block of vectors.

Queries and points share a dtype, in which kernel values are right to a few roundings of their
argument. "rbf" comes from direct differences, so at any offset; its values under 1e-21 may be 0.
Overflow, or a fractional power of a negative number, shows in the result as infinity or NaN.
"""

from collections.abc import Callable
from typing import NamedTuple

from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.bodies import bodies_for
from gpu_unsup.kernels.distances import distances_to_all
from gpu_unsup.kernels.rows import Rows

FUSED = ("rbf", "poly", "sigmoid")  # Bodies know each by its position here.
_LARGEST_WHOLE_DEGREE = 2**20


class Formula(NamedTuple):
    """exp(-gamma |x - y|^2), (gamma x.y + coef0)^degree or tanh(gamma x.y + coef0)."""

    name: str
    gamma: float
    degree: float
    coef0: float

    def arguments(self) -> tuple[int, float, float, float, int]:
        """For bodies: the position, gamma, coef0, degree, and the degree if whole or else -1."""
        is_whole = self.degree.is_integer() and self.degree <= _LARGEST_WHOLE_DEGREE
        whole = int(self.degree) if is_whole else -1
        return FUSED.index(self.name), self.gamma, self.coef0, self.degree, whole


def kernel_times(formula: Formula, queries: Rows, points: Rows, vectors: Array) -> Array:
    """K @ `vectors` as float64 of shape (m, b), for the (m, n) matrix K, which is not stored.

    `vectors` is float64 of shape (n, b), in any layout, and is rounded to the rows' dtype. Sums
    go to float64 after at most 4,096 terms.
    """
    return bodies_for(points.device, "gram").kernel_times(formula, queries, points, vectors)


def gram_operator(formula: Formula, points: Rows) -> Callable[[Array], Array]:
    """`kernel_times` of the points with themselves, for repeated use.

    It may keep kernel values from call to call, within `working_memory`.
    """
    return bodies_for(points.device, "gram").gram_operator(formula, points)


def kernel_matrix(formula: Formula, queries: Rows, points: Rows) -> Array:
    """K itself, of shape (m, n), in the rows' dtype. Making it takes as much memory again."""
    if formula.name == "rbf":
        values = distances_to_all(queries, points.widened().values)
        values *= values
    else:
        values = queries.values @ points.values.T
    return formula_values(formula, values, points.device)


def formula_values(formula: Formula, values: Array, device: Device) -> Array:
    """From squared distances under "rbf", or else from dot products. They are overwritten."""
    xp = device.xp
    if formula.name == "rbf":
        values *= -formula.gamma
        return xp.exp(values)
    values *= formula.gamma
    values += formula.coef0
    if formula.name == "sigmoid":
        return xp.tanh(values)
    if formula.degree != 3:
        return values**formula.degree
    values *= values * values  # The default degree, for which `pow` takes ten times as long.
    return values
