"""The CUDA bodies of the mesh."""

import math

from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.cuda.catalog import constant
from gpu_unsup.kernels.cuda.launching import Launcher, threads_for
from gpu_unsup.kernels.forces import Field
from gpu_unsup.kernels.mesh import Costs, Mesh, Reading

_SHARE = 2.0 ** -constant("mesh.cu", "SHARE_BITS")
_LANES_PER_POINT = constant("mesh.cu", "SUPPORT")
_MOST_COPIES, _NODES_IN_ALL_COPIES = 32, 2**19


def _quick_length(least: int) -> int:
    """2 or 3 times a power of two. Each new length costs cuFFT milliseconds of planning."""
    power = 1 << (least - 1).bit_length()
    return 3 * power // 4 if least <= 3 * power // 4 else power


# A node's cost includes its share of making the spectrum on the host.
COSTS = Costs(
    pair=(0.001, 0.001, 0.0012),
    near_pair=(0.002, 0.002, 0.002),
    node=0.15,
    mesh=200_000,
    sorted_point=0.3,
    sort=150_000,
    quick_length=_quick_length,
)


def _in_space(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (1, 1, *shape)[-3:]


def convolved(
    points: Array, mesh: Mesh, spectrum: Array, period: tuple[int, ...], device: Device
) -> Array:
    xp, launch, (n, d) = device.xp, Launcher(device, points.dtype), points.shape
    shape, size, n_padded = _in_space(mesh.shape), math.prod(mesh.shape), math.prod(period)
    copies = max(1, min(_NODES_IN_ALL_COPIES // size, _MOST_COPIES))
    shares = xp.zeros(copies * size, dtype=xp.uint64, device=device.handle)
    arguments = points, n, d, *shape, 1 / mesh.spacing, copies, shares
    launch("spread_points", threads_for(n * _LANES_PER_POINT), *arguments)
    # Padding and scaling here saves the library's launches for them.
    nodes, sizes = launch.empty(period), (*shape, *_in_space(period))
    launch("pad_nodes", threads_for(n_padded), shares, copies, *sizes, _SHARE / n_padded, nodes)
    waves = xp.fft.rfftn(nodes)
    waves *= spectrum
    return xp.fft.irfftn(waves, norm="forward")


def sample(
    nodes: Array, mesh: Mesh, queries: Array, reading: Reading, field: Field, device: Device
) -> None:
    (m, d), shapes = queries.shape, (*_in_space(mesh.shape), *_in_space(nodes.shape)[1:])
    arguments = queries, m, d, *shapes, 1 / mesh.spacing, device.adopt(nodes), *reading, *field
    Launcher(device, nodes.dtype)("sample_mesh", threads_for(m), *arguments)
