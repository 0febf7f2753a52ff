"""Sums over all pairs of points as a convolution on a mesh, in one to three dimensions.

A point is shared among the 4 ** d nodes around it by cubic B-splines. All arrays are float32.
"""

from collections.abc import Callable
from typing import NamedTuple

from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.bodies import bodies_for
from gpu_unsup.kernels.forces import Field


class Mesh(NamedTuple):
    """Node i of an axis lies at `(i - shape / 2 + 1 / 2) * spacing`, so 0 is in the middle.

    A point beyond the second or the last but one node counts as lying there.
    """

    shape: tuple[int, ...]  # Each at least 5
    spacing: float


class Reading(NamedTuple):
    """How the spline becomes a field. A query lies a share t of the way from a node to the next."""

    level: float  # Added to the value
    slope: float  # The push is this times the change of the value from node to node
    ripple: float  # That change first gains this times t (1 - t) (1 - 2 t)


class Costs(NamedTuple):
    """What a device takes for each way of summing, in nanoseconds. Tuples go by dimension."""

    pair: tuple[float, ...]
    near_pair: tuple[float, ...]
    node: float  # Of the period
    mesh: float
    sorted_point: float
    sort: float
    quick_length: Callable[[int], int]  # The next length that is worth transforming


def costs_on(device: Device) -> Costs:
    """They depend on the kind of device alone, so that results do too."""
    return bodies_for(device, "mesh").COSTS


def convolved(
    points: Array, mesh: Mesh, spectrum: Array, period: tuple[int, ...], device: Device
) -> Array:
    """`irfftn(rfftn(nodes, period) * spectrum)`, where a node holds its total share of the points.

    The spectrum is real and the period even. The result begins with the mesh on each axis, and may
    go on beyond it.
    """
    return bodies_for(device, "mesh").convolved(points, mesh, spectrum, period, device)


def sample(nodes: Array, mesh: Mesh, queries: Array, reading: Reading, device: Device) -> Field:
    """The value and the gradient, at the queries, of the spline with `nodes` as coefficients."""
    shapes = queries.shape[0], queries.shape
    field = Field(*(device.empty(shape, nodes.dtype) for shape in shapes))
    bodies_for(device, "mesh").sample(nodes, mesh, queries, reading, field, device)
    return field
