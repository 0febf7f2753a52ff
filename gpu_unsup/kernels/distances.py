"""Distances that are reported to the user, and so come from direct differences."""

from gpu_unsup._core.device import Array
from gpu_unsup.kernels import sparse
from gpu_unsup.kernels.bodies import bodies_for
from gpu_unsup.kernels.rows import Rows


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


def distances_to_all(rows: Rows, centers: Array) -> Array:
    """The Euclidean distance from each row to each centre, shape (n, k), in the rows' dtype.

    Right to that dtype's rounding, relative to the distance itself, for centres rounded to it.
    """
    if rows.is_sparse:
        return sparse.distances_to_all(rows, centers)
    return bodies_for(rows.device, "distances").distances_to_all(rows, centers)
