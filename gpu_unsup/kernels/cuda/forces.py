"""The CUDA bodies of t-SNE's forces."""

from gpu_unsup._core.blocks import ceil_div
from gpu_unsup._core.device import Array, Device
from gpu_unsup._core.matrix import Csr
from gpu_unsup.kernels.cuda.catalog import constant
from gpu_unsup.kernels.cuda.launching import Launcher, threads_for
from gpu_unsup.kernels.forces import Cells, Field, Motion, Pace, freedom_in

_EDGE_TEAM, _NEAR_TEAM = (constant("forces.cu", name) for name in ("EDGE_TEAM", "NEAR_TEAM"))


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
    cells: Cells,
    queries: Array | None,
    homes: Array,
    smooth: tuple[float, ...],
    device: Device,
) -> None:
    (d, n), m, launch = cells.columns.shape, homes.shape[0], Launcher(device, cells.columns.dtype)
    points = device.adopt(cells.columns), *cells[1:], cells.runs.shape[0], n, d
    arguments = *points, queries, homes, m, *smooth, *field
    blocks, steps = threads_for(m * _NEAR_TEAM), _steps(n // _NEAR_TEAM, d)
    launch.in_turns("add_near_field", blocks, steps, *arguments)


def step(
    motion: Motion,
    pulls: Array,
    pushes: Array,
    normalizers: Array,
    pace: Pace,
    device: Device,
) -> None:
    size, factor = pulls.size, 2 + 2 / freedom_in(pulls.shape[1])
    arrays = *motion, pulls, pushes, normalizers
    numbers = size, size // normalizers.size, factor, *pace
    Launcher(device, pulls.dtype)("step_downhill", threads_for(size), *arrays, *numbers)
