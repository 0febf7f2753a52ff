"""The CUDA bodies of t-SNE's forces."""

from gpu_unsup._core.blocks import ceil_div
from gpu_unsup._core.device import Array, Device
from gpu_unsup._core.matrix import Csr
from gpu_unsup.kernels.cuda.catalog import constant
from gpu_unsup.kernels.cuda.launching import Launcher, threads_for
from gpu_unsup.kernels.forces import LEAST_NORMALIZER, Cells, Field, Motion, Pace, freedom_in

_EDGE_TEAM, _NEAR_TEAM = (constant("forces.cu", name) for name in ("EDGE_TEAM", "NEAR_TEAM"))
_MOST_PARTIAL_SUMS = 128  # Whatever the card, which so has no say in their order


def _steps(pairs: int, d: int) -> int:
    """For a lane that takes this many pairs."""
    return (1 + pairs) * (16 + 2 * d) * ceil_div(d, 3)


def follow_edges(
    graph: Csr,
    queries: Array,
    points: Array,
    pulls: Array | None,
    costs: Array | None,
    device: Device,
) -> None:
    (m, d), launch = queries.shape, Launcher(device, points.dtype)
    arguments = *graph[:3], queries, m, points, d, pulls, costs
    steps = _steps(graph.data.size // (m * _EDGE_TEAM), d)
    launch.in_turns("follow_edges", threads_for(m * _EDGE_TEAM), steps, *arguments)


def add_near_field(
    field: Field,
    is_new: bool,
    cells: Cells,
    queries: Array | None,
    homes: Array,
    smooth: tuple[float, ...],
    device: Device,
) -> None:
    (n, d), m, launch = cells.points.shape, homes.shape[0], Launcher(device, cells.points.dtype)
    arguments = *cells, cells.runs.shape[0], d, queries, homes, m, *smooth, not is_new, *field
    blocks, steps = threads_for(m * _NEAR_TEAM), _steps(n // _NEAR_TEAM, d)
    launch.in_turns("add_near_field", blocks, steps, *arguments)


def step(
    motion: Motion, pulls: Array, field: Field, pace: Pace, is_joint: bool, device: Device
) -> None:
    (m, d), launch, totals = pulls.shape, Launcher(device, pulls.dtype), field.potentials
    if n_parts := min(threads_for(m), _MOST_PARTIAL_SUMS) if is_joint else 0:
        totals = launch.empty(n_parts)
        launch("sum_potentials", n_parts, field.potentials, m, totals)
    arrays = *motion, pulls, field.pushes, totals
    numbers = n_parts, m * d, d, LEAST_NORMALIZER, 2 + 2 / freedom_in(d), *pace
    launch("step_downhill", threads_for(m * d), *arrays, *numbers)
