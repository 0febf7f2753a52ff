"""Sums over all pairs of points as a convolution on a mesh, in one to three dimensions.

A float32 point is shared among the 4 ** d nodes around it by cubic B-splines.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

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
    period_for: Callable[[int, int], int]  # From a span and d to a quick period, twice it or more
    longest_period: int


def costs_on(device: Device) -> Costs:
    """They depend on the kind of device alone, so that results do too."""
    return bodies_for(device, "mesh").COSTS


def blur(waves: np.ndarray) -> np.ndarray:
    """What is left of a wave, in cycles per node, after spreading and sampling at the nodes."""
    return ((2 + np.cos(2 * np.pi * waves)) / 3) ** 2


def convolver(similarity: Array, mesh: Mesh, device: Device) -> Callable[[Array], Array]:
    """A function from points to the nodes of the spline that sums their `similarity`.

    That is float64, and given at offsets of 0 to half a period of nodes on each axis. It is even,
    and repeats with periods from `Costs.period_for`. A call may overwrite the last one's result.
    """
    return bodies_for(device, "mesh").convolver(similarity, mesh, device)


def sample(nodes: Array, mesh: Mesh, queries: Array, reading: Reading, device: Device) -> Field:
    """The value and the gradient, at the queries, of the spline with `nodes` as coefficients."""
    shapes = queries.shape[0], queries.shape
    field = Field(*(device.empty(shape, nodes.dtype) for shape in shapes))
    bodies_for(device, "mesh").sample(nodes, mesh, queries, reading, field, device)
    return field
