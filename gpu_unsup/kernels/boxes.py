"""Sorting points of one to three axes into the cells of a regular grid."""

from typing import NamedTuple

from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.bodies import bodies_for


class Grid(NamedTuple):
    """On each axis a point's place is `int(point * scale + middle)`, kept from `first` to `last`.

    Its cell is the sum of `place * stride`.
    """

    axes: Array  # float32 (d, 2): scale, middle
    places: Array  # int64 (d, 3): first, last, stride
    n_cells: int


def cells_of(points: Array, grid: Grid, device: Device) -> Array:
    """The cell of each float32 point, as int64. On a boundary it may be either."""
    return bodies_for(device, "boxes").cells_of(points, grid, device)


def sorted_by_cell(
    points: Array, homes: Array, n_cells: int, device: Device
) -> tuple[Array, Array, Array]:
    """The first three parts of `forces.Cells`, by a stable sort."""
    return bodies_for(device, "boxes").sorted_by_cell(points, homes, n_cells, device)
