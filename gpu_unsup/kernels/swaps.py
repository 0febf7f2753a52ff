"""What it gains to swap a medoid for a candidate (Schubert and Rousseeuw, 2021).

Take a row at distance D from the candidate, and at a <= b from its two nearest medoids. Whichever
medoid leaves, the row gains max(a - D, 0); if its nearest does, it also pays clip(D, a, b) - a.
A swap's *change* of the loss is what one cluster pays, less what all rows gain. Both are sums of
terms of one sign, so their rounding stays small however far apart the clusters lie.
"""

from typing import Any, NamedTuple

from gpu_unsup._core.device import Array, Device
from gpu_unsup._core.labels import Labels
from gpu_unsup._core.metric import TUNED
from gpu_unsup.kernels.bodies import bodies_for
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.silhouette import members_of

LEAST_IMPROVEMENT = 1e-12  # Of the loss. Less could be rounding, and lead in circles.
_ROUNDINGS_OF_A_SUM = 128  # Bodies carry on in float64 before a term meets more.


class Assignment(NamedTuple):
    """Each row's two nearest medoids, by slot. With one medoid, the second is it at infinity."""

    nearest: Array  # int32 of shape (n,)
    second: Array
    to_nearest: Array  # float64 of shape (n,)
    to_second: Array
    weights: Array  # float64 of shape (n,), at most 1
    n_slots: int


class Clusters(NamedTuple):
    """Slot s has the rows `order[offsets[s] : offsets[s + 1]]`, which may be none."""

    nearest: Array  # int32 of shape (n,): each row's slot
    order: Array  # int64 of shape (n,)
    offsets: Array  # int64 of shape (k + 1,)
    terms: Array  # Of shape (n, 3), in that order: a, b - a and the weight.


def clusters_of(
    assignment: Assignment, dtype: Any, device: Device, *, share: float = 0, amount: float = 0
) -> Clusters:
    """For distances of `dtype` that may be too long by that `share` of themselves and `amount`.

    To lengthen a and b as much keeps every change that is negative so.
    """
    xp, (nearest, _, to_nearest, to_second, weights, k) = device.xp, assignment
    codes = xp.astype(nearest, xp.int16) if k < 2**15 else nearest  # Short keys sort faster.
    _, order, offsets = members_of(Labels(codes, k), device)
    stretch = 1 + share + float(xp.finfo(dtype).eps)
    terms = [to_nearest * stretch + amount, (to_second - to_nearest) * stretch, weights]
    rounded = xp.astype(xp.stack(terms, axis=1), dtype, copy=False)
    return Clusters(nearest, order, offsets, xp.take(rounded, order, axis=0))


def least_changes(
    points: Rows, metric: str, candidates: Array, clusters: Clusters, medoids: Array | None
) -> Array:
    """A close lower bound on the change from each candidate's best swap, storing no distance.

    Parameters
    ----------
    points : Rows
        Dense rows, or a `Space`'s points, in the dtype of `clusters.terms`; faster if centred.
    candidates : int64 array of shape (m,)
    clusters : Clusters
        Made for a `share` of at least d + 8 unit roundoffs.
    medoids : int64 array of shape (k,), or None
        The rows that a and b were measured to, which let clusters out of reach be skipped.

    Returns
    -------
    float64 array of shape (m,), whose bits do not depend on the thread count.
    """
    bodies = bodies_for(points.device, "swaps")
    sums = bodies.balances(points, TUNED.index(metric), candidates, clusters, medoids)
    return _lower_bound(sums, points.dtype, points.device)


def least_given_changes(
    distances: Array, columns: Array, clusters: Clusters, device: Device
) -> Array:
    """The same for the candidates whose distances from the n rows are `distances[:, columns]`."""
    sums = bodies_for(device, "swaps").given_balances(distances, columns, clusters, device)
    return _lower_bound(sums, distances.dtype, device)


def _lower_bound(balances: tuple[Array, Array], dtype: Any, device: Device) -> Array:
    gained, least_paid = balances
    return least_paid - gained * (1 + _ROUNDINGS_OF_A_SUM * float(device.xp.finfo(dtype).eps))


def make_swaps(
    lines: Array, assignment: Assignment, loss: float, device: Device
) -> tuple[Array, Array]:
    """Give each candidate in turn its best slot, if that lowers the loss, all in float64.

    Parameters
    ----------
    lines : float64 array of shape (m, n)
        Each candidate's distances from the rows. No candidate is a medoid, or comes twice.
    assignment : Assignment
        Changed in place, and without measuring anything: a row that loses one of its two medoids
        takes the candidate instead. So the loss that falls is an upper bound, exact at first.
    loss : float
        The assignment's, above zero.

    Returns
    -------
    slots : int32 array of shape (m,)
        The slot that each candidate took, the lowest among equals, or -1.
    unsure : bool array of shape (n,)
        The rows whose two medoids may no longer be their nearest.
    """
    return bodies_for(device, "swapping").make_swaps(lines, assignment, loss, device)
