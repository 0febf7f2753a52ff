"""An epoch of UMAP's descent. Every vertex does the same work, and moves only itself."""

from typing import NamedTuple

from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.bodies import bodies_for

MOST_COMPONENTS = 128
PERIOD_MULTIPLE = 32  # The lanes of the widest CPU vector
PULLS_PER_ROUND = 2  # An edge is drawn from both its ends, but only one of them is then pushed.


class Forces(NamedTuple):
    """Two points at squared distance s are alike by q = 1 / (1 + a s^b)."""

    a: float
    b: float
    repulsion: float


class Epoch(NamedTuple):
    """What was drawn for an epoch. No random number is made in a kernel.

    Attributes
    ----------
    slots : int32 array of shape (rounds, `PULLS_PER_ROUND`)
        Vertex v is pulled towards `anchors[partners[slot, v]]`.
    offsets : int32 array of shape (rounds, pushes)
        Vertex v is pushed from `crowd[:, v % period + offset]`.
    crowd : float32 array of shape (c, m)
    period : int
        A multiple of `PERIOD_MULTIPLE`, or 1, with which a vertex's number does not matter.
    rate : float
    """

    slots: Array
    offsets: Array
    crowd: Array
    period: int
    rate: float


def moved(
    positions: Array, anchors: Array, partners: Array, epoch: Epoch, forces: Forces, device: Device
) -> Array:
    """New float32 `positions`, of shape (n, c), after the epoch's rounds.

    In a round a vertex takes its pulls in turn, and then all its pushes from one place. With g its
    gap from the other point, a pull is -2 a b s^(b - 1) q g and a push is
    2 `repulsion` b q g / (0.001 + s). Each coordinate of each is cut to [-4, 4], times the rate.

    Parameters
    ----------
    anchors : float32 array of shape (any, c)
        It may be `positions`. It has under 2^31 values, and c is at most `MOST_COMPONENTS`.
    partners : int32 array of shape (slots, n)

    Notes
    -----
    Forces are right to 1e-5. The bits do not depend on the thread count, nor a vertex's on any
    other line of `positions`. The host does not wait.
    """
    return bodies_for(device, "layout").moved(positions, anchors, partners, epoch, forces, device)
