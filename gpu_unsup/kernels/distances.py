"""Distances that are reported to the user, and so must not cancel."""

from typing import Any, Protocol

from gpu_unsup._core.device import CPU, Array
from gpu_unsup._core.metric import TUNED
from gpu_unsup.kernels import sparse
from gpu_unsup.kernels.bodies import bodies_for
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.space import CODES


def sq_distances_to_assigned(rows: Rows, centers: Array, labels: Array) -> Array:
    """The squared distance from each row to `centers[label]`, as float64 of shape (n,).

    Right to the rounding of the rows' dtype, relative to the distance itself, even where that
    dtype cannot hold the centres; for CSR rows, to 1e-10.
    Exactly 0 for a row that equals its centre.
    """
    if rows.is_sparse:
        bodies = bodies_for(rows.device, "csr_distances")
        return bodies.csr_sq_distances_to_assigned(rows, centers, labels)
    return bodies_for(rows.device, "distances").sq_distances_to_assigned(rows, centers, labels)


def distances_to_all(rows: Rows, centers: Array, metric: str = "euclidean") -> Array:
    """The distance from each row to each centre, shape (n, k), in the rows' dtype.

    Right to that dtype's rounding, relative to the distance itself, for centres rounded to it. They
    may have that dtype already, and passing `rows.values` itself lets symmetry be used.
    Under "cosine" and "haversine", both sides are points of a `Space`. CSR rows are Euclidean only.
    `metric` is one of `CODES`.
    """
    if rows.is_sparse:
        return sparse.distances_to_all(rows, centers)
    bodies = bodies_for(rows.device, "distances")
    return bodies.distances_to_all(rows, centers, CODES.index(metric))


def distances_between(rows: Rows, centers: Array, metric: str) -> Array:
    """As `distances_to_all`, for dense rows and centres of their dtype, by quicker means.

    Many wide rows go through the expanded square, except for pairs where it cancels. That is right
    to ten roundings in float32, and in float64 to about 1e-12 for each thousand columns. The last
    bits may depend on the other rows. Equal rows are still at exactly 0, small whole numbers stay
    exact, and the distances among `rows.values` itself are symmetric.
    """
    if centers is rows.values and rows.device is not CPU:
        return distances_to_all(rows, centers, metric)
    return bodies_for(rows.device, "expanded").distances_between(rows, centers, TUNED.index(metric))


class CsrPairs(Protocol):
    def block(self, start: int, stop: int, dtype: Any) -> Array:
        """The distances from those queries to every row, as `dtype`, of shape (stop - start, n).

        Before rounding they are right to 1e-10 of themselves, so equal rows are at exactly 0.
        """


def csr_pairs(queries: Rows, rows: Rows, metric: str) -> CsrPairs:
    """Prepare to measure between float64 CSR rows, at a cost that empty columns do not raise.

    `metric` is tuned, and not "haversine". Under "cosine", rows have unit length.
    """
    return bodies_for(rows.device, "csr_pairs").CsrPairs(queries, rows, TUNED.index(metric))
