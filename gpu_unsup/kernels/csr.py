"""The primitives from which work on CSR rows is composed."""

from typing import Protocol

from gpu_unsup._core.device import CPU, Array, Device
from gpu_unsup._core.matrix import Csr
from gpu_unsup.kernels.bodies import bodies_for
from gpu_unsup.kernels.rows import Rows

CANCELLED = 1e-4  # Below this share of a squared norm, 4 of float64's 16 digits are lost.
_LEAST_NARROWED = 2**17  # Values in the centres.


class CsrDistances(Protocol):
    """Squared distances from CSR rows to dense centres, in float64 and right to 1e-10.

    They come from the expanded square. A pair in which that has `CANCELLED` is done again by
    direct differences on the row's own columns. The centre's squares on the others are its norm
    less those on the row's, both summed to twice float64's digits, so no pair costs d operations.
    A row that equals a centre is at exactly 0 from it.
    """

    def meet(self, centers: Array) -> None:
        """Take the centres, of shape (k, d), to which later calls refer; k may change."""

    def nearest(self) -> Array:
        """Each row's closest centre, as int32; equal centres tie, and the lowest index wins."""

    def block(self, start: int, stop: int) -> Array:
        """A new array of shape (k, stop - start): the distances of those rows, by centre."""


def csr_distances(rows: Rows) -> CsrDistances:
    return bodies_for(rows.device, "csr_distances").CsrDistances(rows)


def csr_dense_rows(matrix: Csr, indices: Array, device: Device) -> Array:
    """The rows at int64 `indices`, which may repeat, as float64 of shape (len(indices), d)."""
    return bodies_for(device, "csr").csr_dense_rows(matrix, indices, device)


def narrowed(rows: Rows, centers: Array) -> tuple[Rows, Array]:
    """Rows and float64 centres at the same distances from each other, perhaps in fewer columns.

    A few CSR rows leave most columns empty. Two columns, which hold each centre's length along
    those, stand for them all, and wide centres are then read just once. A GPU has no need of that.
    """
    if not rows.is_sparse or rows.device is not CPU or centers.size < _LEAST_NARROWED:
        return rows, centers
    if 2 * (rows.values.data.size + 2) > rows.shape[1]:
        return rows, centers
    return bodies_for(CPU, "narrowing").narrowed(rows, centers)
