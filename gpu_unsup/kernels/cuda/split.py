"""Float32 points as pairs of halves, which tensor cores multiply at full precision."""

from typing import NamedTuple

from gpu_unsup._core.blocks import ceil_div, round_up
from gpu_unsup._core.device import Array
from gpu_unsup.kernels.cuda.catalog import THREADS, TILE_ROWS, constant
from gpu_unsup.kernels.cuda.launching import Launcher

STEP_COLUMNS = constant("split_tile.cuh", "STEP_COLUMNS")
BLOCK_POINTS = THREADS // constant("tiling.cuh", "QUAD")
MOST_COLUMNS = 16_384  # The longest float32 sum has a sixteenth as many terms.
MOST_VALUES = 2**33  # Kernels count in 32 bits, four values at a time.


class Split(NamedTuple):
    halves: Array
    sizes: Array


def new_split(launch: Launcher, n_points: int, n_columns: int) -> Split:
    device, n_points = launch.device, round_up(n_points, BLOCK_POINTS)
    halves = device.empty((n_points, round_up(n_columns, STEP_COLUMNS)), device.xp.uint32)
    return Split(halves, launch.empty((n_points + TILE_ROWS, 2)))


def split_rows(
    launch: Launcher,
    values: Array,
    origin: Array,
    not_finite: Array,
    *,
    factor: float = 1.0,
    order: Array | None = None,
) -> Split:
    """The points `(values[order] - origin) * factor`, worked out in float64."""
    n, d = values.shape
    split = new_split(launch, n, d)
    arguments = values, n, d, order, origin, factor, *split, not_finite
    launch("split_rows", ceil_div(n, BLOCK_POINTS), *arguments)
    return split


def multiply(launch: Launcher, left: Split, right: Split, out: Array) -> None:
    """Fill `out`, of shape (n, k), with the dot products of n and k points."""
    (n, k), width = out.shape, left.halves.shape[1]
    arguments = *left, n, *right, k, width // STEP_COLUMNS, out
    blocks = ceil_div(n, TILE_ROWS) * ceil_div(k, TILE_ROWS)
    launch.in_turns("multiply_split", blocks, TILE_ROWS * width, *arguments)
