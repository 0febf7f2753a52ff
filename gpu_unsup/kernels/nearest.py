"""Each row's nearest centre."""

from typing import Protocol

from gpu_unsup._core.device import Array
from gpu_unsup.kernels import sparse
from gpu_unsup.kernels.bodies import bodies_for
from gpu_unsup.kernels.rows import Rows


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
