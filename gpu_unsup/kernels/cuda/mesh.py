"""The CUDA bodies of the mesh."""

from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.cuda.catalog import constant
from gpu_unsup.kernels.cuda.launching import Launcher, threads_for
from gpu_unsup.kernels.forces import Field
from gpu_unsup.kernels.mesh import Mesh, Reading

_SHARE = 2.0 ** -constant("mesh.cu", "SHARE_BITS")


def _launch(function: str, points: Array, mesh: Mesh, device: Device, *rest: object) -> None:
    arguments = points, *points.shape, *(1, 1, *mesh.shape)[-3:], 1 / mesh.spacing, *rest
    Launcher(device, points.dtype)(function, threads_for(points.shape[0]), *arguments)


def spread(points: Array, mesh: Mesh, device: Device) -> Array:
    shares = device.full(mesh.shape, 0, device.xp.uint64)
    _launch("spread_points", points, mesh, device, shares)
    return device.xp.astype(shares, points.dtype) * _SHARE


def convolved(nodes: Array, spectrum: Array, period: tuple[int, ...], device: Device) -> Array:
    xp, axes = device.xp, tuple(range(nodes.ndim))
    whole = xp.fft.irfftn(xp.fft.rfftn(nodes, s=period, axes=axes) * spectrum, s=period, axes=axes)
    return device.adopt(whole[tuple(map(slice, nodes.shape))])


def sample(
    nodes: Array,
    mesh: Mesh,
    queries: Array,
    reading: Reading,
    field: Field,
    device: Device,
) -> None:
    _launch("sample_mesh", queries, mesh, device, nodes, *reading, *field)
