"""t-SNE's sums over pairs of points, and its step.

Points are float32 of shape (n, d). With `freedom = max(d - 1, 1)`, two of them at squared distance
s have the *closeness* `w = 1 / (1 + s / freedom)` and the *similarity* `w ** ((freedom + 1) / 2)`.
Sums are float32.
"""

from typing import NamedTuple

from gpu_unsup._core.device import Array, Device
from gpu_unsup._core.matrix import Csr
from gpu_unsup.kernels.bodies import bodies_for

LEAST_NORMALIZER = 1e-30


class Field(NamedTuple):
    """For each query, sums over the points."""

    potentials: Array  # (m,): of the similarity
    pushes: Array  # (m, d): of similarity * closeness * (query - point)


class Cells(NamedTuple):
    """Points sorted into numbered cells. Each cell is near a few runs of consecutive ones."""

    points: Array  # (n, d), in order of cell
    rows: Array  # int64 (n,): the number that each had before
    starts: Array  # int64 (n_cells + 1,): where each cell begins
    runs: Array  # int64 (n_runs, 2): from a cell to a run's first, and to the one past its last


class Motion(NamedTuple):
    """Three arrays of one shape."""

    points: Array
    velocities: Array
    gains: Array


class Pace(NamedTuple):
    exaggeration: float
    momentum: float
    learning_rate: float


def freedom_in(d: int) -> int:
    return max(d - 1, 1)


def attraction(graph: Csr, queries: Array, points: Array, device: Device) -> Array:
    """For each query, the sum of `weight * closeness * (query - point)` over its line of `graph`.

    The weights are float32, and a line's columns may come in any order.
    """
    pulls = device.empty(queries.shape, queries.dtype)
    bodies_for(device, "forces").follow_edges(graph, queries, points, pulls, None, device)
    return pulls


def mismatch(graph: Csr, points: Array, device: Device) -> Array:
    """For each point, the sum of `weight * log(weight / similarity)` over its line of `graph`."""
    costs = device.empty(points.shape[0], points.dtype)
    bodies_for(device, "forces").follow_edges(graph, points, points, None, costs, device)
    return costs


def with_near_field(
    field: Field | None,
    cells: Cells,
    queries: Array | None,
    homes: Array,
    smooth: tuple[float, ...],
    device: Device,
) -> Field:
    """Add to `field`, or to a new one, the terms of the points in the runs near each query's cell.

    `queries` of None are the points themselves, each of which then leaves itself out. `homes` is
    each query's cell as int64, in the order of `field`. `smooth` is (c, a0, a1, a2, a3): pairs
    count only if s < c, and `sum(a[j] * (c - s) ** j)` is taken off their similarity, with its
    share of the push. With c = 0, all pairs count in full.
    """
    m, points = homes.shape[0], cells.points
    out = field or Field(
        *(device.empty(shape, points.dtype) for shape in (m, (m, points.shape[1])))
    )
    body = bodies_for(device, "forces").add_near_field
    body(out, field is None, cells, queries, homes, smooth, device)
    return out


def step(
    motion: Motion, pulls: Array, field: Field, pace: Pace, device: Device, *, is_joint: bool
) -> None:
    """Move the points down the gradient, with momentum and a gain for each coordinate.

    The gradient is `(2 + 2 / freedom) * (exaggeration * pulls - pushes / normalizer)`. A point's
    normalizer is its potential, or if the step `is_joint` the sum of all, and at least
    `LEAST_NORMALIZER`. A gain grows by 0.2 if the velocity was downhill, and otherwise shrinks by a
    fifth, to at least 0.01. `motion` is written to, and `pulls` becomes the gains times the
    gradient.
    """
    bodies_for(device, "forces").step(motion, pulls, field, pace, is_joint, device)
