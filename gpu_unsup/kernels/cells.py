"""Neighbours sought only in chosen cells of a partition: the work of the approximate graph."""

from gpu_unsup._core.device import Array
from gpu_unsup.kernels.bodies import bodies_for
from gpu_unsup.kernels.index import Index


def nearest_in_cells(
    index: Index, probes: Array, n_cells: int, k: int, *, rough: bool = False
) -> tuple[Array, Array]:
    """For each of the index's rows, the k closest other rows in the cells that it probes.

    Parameters
    ----------
    probes : int32 array of shape (n, p)
        Distinct cells for each row, numbered below `n_cells`. The first is the cell that holds it.
        Cells may be of any size, and empty.
    k : int
        At most `MOST_NEIGHBORS`, and below n.
    rough : bool
        Whether distances, and so the order, may carry the error of a float32 screen.

    Returns
    -------
    distances : float64 array of shape (n, k)
        As `Index.nearest` gives for those pairs, and in its order. If a row's cells hold too few
        rows, its line ends in infinities, whose neighbours mean nothing.
    neighbors : int64 array of shape (n, k)
        Among rows that float32 cannot tell from the k-th, any may be chosen, but repeatably.
    """
    body = bodies_for(index.space.rows.device, "cells").nearest_in_cells
    return body(index, probes, n_cells, k, rough)
