"""From lines of neighbours to a weighted, symmetric graph."""

from gpu_unsup._core.device import Array, Device
from gpu_unsup._core.matrix import Csr
from gpu_unsup.kernels.bodies import bodies_for


def decaying_weights(
    distances: Array, starts: Array, floors: Array, target: float, device: Device, *, gaussian: bool
) -> tuple[Array, Array]:
    """Weights `exp(-gap / width)`, with the width at which each line meets `target`.

    A gap is `max(distance - start, 0)`, and `target` the sum of a line's weights. With `gaussian`,
    the distance and the start are squared first, each line is scaled to sum to 1, `target` is its
    entropy, and no start may be below all of its line.

    Parameters
    ----------
    distances : float64 array of shape (m, k)
        Finite and not negative, in any unit.
    starts, floors : float64 arrays of shape (m,)
        A width that comes out below its floor is raised to it.

    Returns
    -------
    weights : float32 array of shape (m, k)
    widths : float64 array of shape (m,)
        Right to 1e-6. Where ties put the target out of reach, so small that only gaps of 0 have
        weight; where the line is too short for it, so large that all weigh the same.
    """
    body = bodies_for(device, "affinities").decaying_weights
    return body(distances, starts, floors, float(target), gaussian, device)


def symmetric_graph(
    weights: Array, indices: Array, device: Device, *, of_sum: float, of_product: float = 0.0
) -> Csr:
    """The float32 matrix `of_sum * (W + W.T) + of_product * W * W.T`, with no stored zeros.

    Line i of W has float32 `weights[i]` in the distinct int32 columns `indices[i]`, none of which
    is i. A fuzzy union with a share r, the rest being the intersection, has the factors r and
    1 - 2r. The host waits.
    """
    body = bodies_for(device, "affinities").symmetric_graph
    return body(weights, indices, float(of_sum), float(of_product), device)
