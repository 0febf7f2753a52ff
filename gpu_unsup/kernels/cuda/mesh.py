"""The CUDA bodies of the mesh.

The transforms are this library's own. They are so small that planning and calling cuFFT's through
CuPy took longer than all the rest of an iteration.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from gpu_unsup._core.blocks import ceil_div
from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.cuda.catalog import constant
from gpu_unsup.kernels.cuda.launching import Launcher, threads_for
from gpu_unsup.kernels.forces import Field
from gpu_unsup.kernels.mesh import Costs, Mesh, Reading, blur

_SHARE = 2.0 ** -constant("mesh.cu", "SHARE_BITS")
_LANES_PER_POINT = constant("mesh.cu", "SUPPORT")
_LONGEST_LINE = constant("fourier.cu", "LONGEST_LINE")
_VALUES_PER_BLOCK = constant("fourier.cu", "VALUES_PER_BLOCK")
_MOST_COPIES, _NODES_IN_ALL_COPIES = 16, 2**19
_SHORTEST_PERIOD = (256, 256, 64)  # A smaller mesh is no quicker, and is outgrown sooner.

COSTS = Costs(
    pair=(0.002, 0.0013, 0.002),
    near_pair=(0.003, 0.003, 0.003),
    node=0.04,
    mesh=100_000,
    sorted_point=0.3,
    sort=250_000,
    period_for=lambda span, d: max(2 << (span - 1).bit_length(), _SHORTEST_PERIOD[d - 1]),
    longest_period=_LONGEST_LINE,
)


def _geometry(mesh: Mesh) -> tuple[float, ...]:
    return len(mesh.shape), *(1, 1, *mesh.shape)[-3:], 1 / mesh.spacing


@cache
def _turns() -> np.ndarray:
    halves = 2 ** np.arange(_LONGEST_LINE.bit_length() - 1)
    angles = np.concat([[0], *(np.arange(half) / half for half in halves)])
    return np.exp(-1j * np.pi * angles).astype(np.complex64).view(np.float32)


def _spectrum(similarity: Array, device: Device) -> Array:
    """Cosine transforms, as products that also undo the blur, the shares' unit and the order."""
    xp, spectrum = device.xp, _SHARE * similarity
    for count in similarity.shape:
        length, waves = 2 * count - 2, np.zeros(1)
        while len(waves) < length:
            waves = np.concat([waves, waves + 0.5 / len(waves)])  # Bit-reversed
        mirrored = np.r_[1.0, np.full(count - 2, 2.0), 1.0]
        factors = 2 * np.pi * waves, 1 / (length * blur(waves)), np.arange(count), mirrored
        both = device.put(np.concat(factors))
        angles, scales = both[:length], both[length : 2 * length]
        places, weights = both[2 * length : -count, None], both[-count:, None]
        spectrum = xp.tensordot(
            spectrum, xp.cos(places * angles) * weights * scales, axes=((0,), (0,))
        )
    return device.adopt(xp.astype(spectrum, xp.float32))


def convolver(similarity: Array, mesh: Mesh, device: Device) -> Callable[[Array], Array]:
    """Forward from the last axis to the first, and back, skipping lines that hold only padding."""
    xp, launch, d = device.xp, Launcher(device, device.xp.float32), len(mesh.shape)
    spectrum, turns = _spectrum(similarity, device), device.put(_turns())
    period, size = spectrum.shape, math.prod(mesh.shape)
    copies = max(1, min(_NODES_IN_ALL_COPIES // size, _MOST_COPIES))
    shares, passes, nodes = device.full(copies * size, 0, xp.uint64), [], None
    for turn in range(1 - d, d):
        axis, is_last = abs(turn), turn == d - 1
        outer, inner = math.prod(mesh.shape[:axis]), math.prod(period[axis + 1 :])
        kept, length = mesh.shape[axis], period[axis]
        lengths = length if turn > 0 else kept, length, length if turn < 0 else kept
        source = shares if nodes is None else None, copies, nodes
        nodes = launch.empty(mesh.shape if is_last else (outer, lengths[2], inner, 2))
        work = turn <= 0, None if turn else spectrum, turns
        blocks = ceil_div(outer * inner * length, max(length, _VALUES_PER_BLOCK))
        passes.append((blocks, *source, outer * inner, *lengths, inner, *work, is_last, nodes))

    def convolve(points: Array) -> Array:
        n = points.shape[0]
        arguments = points, n, *_geometry(mesh), copies, shares
        launch("spread_points", threads_for(n * _LANES_PER_POINT), *arguments)
        for arguments in passes:
            launch("transform_lines", *arguments)
        return nodes

    return convolve


def sample(
    nodes: Array, mesh: Mesh, queries: Array, reading: Reading, field: Field, device: Device
) -> None:
    arguments = queries, queries.shape[0], *_geometry(mesh), nodes, *reading, *field
    Launcher(device, nodes.dtype)("sample_mesh", threads_for(queries.shape[0]), *arguments)
