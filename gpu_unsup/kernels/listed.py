"""Neighbours sought only among each row's own list of candidates."""

from gpu_unsup._core.device import Array
from gpu_unsup.kernels.bodies import bodies_for
from gpu_unsup.kernels.space import Space


def closest_listed(space: Space, lists: Array, order: Array, k: int) -> tuple[Array, Array]:
    """For each of the space's rows, the k closest in its list, by distance and then by number.

    Parameters
    ----------
    space : Space
        Under any metric but "manhattan".
    lists : int64 array of shape (n, at least k)
        Distinct rows, and -1 for none.
    order : int64 array of shape (n,)
        Every row once. The work is quickest if rows with similar lists come together.

    Returns
    -------
    distances : float64 array of shape (n, k)
        Summed in float64, in an order of the device's own. A short list's line ends in infinities.
    neighbors : int64 array of shape (n, k)
    """
    return bodies_for(space.rows.device, "listed").closest_listed(space, lists, order, k)
