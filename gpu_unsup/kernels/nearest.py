"""Each row's nearest centre."""

from typing import Protocol

from gpu_unsup._core.device import CPU, Array
from gpu_unsup.kernels import sparse
from gpu_unsup.kernels.bodies import bodies_for
from gpu_unsup.kernels.distances import sq_distances_to_assigned
from gpu_unsup.kernels.rows import Rows

# In values compared. Setting up a screen takes as long as so many, and a few rows' more.
_SET_UP_VALUES, _SET_UP_ROWS, _VALUES_PER_PAIR = 600_000, 8, 16


class NearestCenters(Protocol):
    def assign(self, centers: Array) -> Array:
        """Label each row with the closest of `centers`, without storing n x k distances.

        Parameters
        ----------
        centers : float64 array of shape (k, d)
            No larger than the rows' `magnitude`. From call to call they may move any distance.

        Returns
        -------
        int32 array of shape (n,)
            What float64 direct differences give; ties go to the lowest index. The next call may
            overwrite it.

        Notes
        -----
        Lower precision only shortlists, under a proven error bound, so the labels are the same on
        every device. For CSR rows, squared distances within 1e-10 of each other count as ties.
        """


def nearest_centers(rows: Rows, n_centers: int, *, repeated: bool = False) -> NearestCenters:
    """Prepare to label `rows`; weights play no part.

    `repeated` says that many calls with slowly moving centres follow, so that state which speeds
    them up (bounds, a half-precision copy) is worth its memory. It never changes a label.
    """
    if rows.is_sparse:
        return sparse.NearestCenters(rows)
    return bodies_for(rows.device, "nearest").NearestCenters(rows, n_centers, repeated)


def _are_few(rows: Rows, n_centers: int) -> bool:
    """Whether measuring every pair is quicker than preparing to screen them."""
    n, d = rows.shape
    is_small = (n - _SET_UP_ROWS) * n_centers * (d + _VALUES_PER_PAIR) <= _SET_UP_VALUES
    return is_small and rows.device is CPU and not rows.is_sparse


def nearest_once(rows: Rows, centers: Array) -> Array:
    """The labels of `nearest_centers`, for rows that meet no other centres."""
    if _are_few(rows, centers.shape[0]):
        return bodies_for(CPU, "few").nearest_with_costs(rows, centers)[0]
    return nearest_centers(rows, centers.shape[0]).assign(centers)


def nearest_with_costs(rows: Rows, centers: Array) -> tuple[Array, Array]:
    """`nearest_once`, and the `sq_distances_to_assigned` of those labels."""
    if _are_few(rows, centers.shape[0]):
        return bodies_for(CPU, "few").nearest_with_costs(rows, centers)
    if rows.is_sparse and rows.device is CPU:  # Wide centres take longer to read than the rows.
        return bodies_for(CPU, "csr_distances").nearest_with_costs(rows, centers)
    labels = nearest_once(rows, centers)
    return labels, sq_distances_to_assigned(rows, centers, labels)
