"""The CUDA bodies of `decaying_weights` and `symmetric_graph`."""

from gpu_unsup._core.device import Array, Device
from gpu_unsup._core.matrix import Csr
from gpu_unsup.kernels.cuda.catalog import constant
from gpu_unsup.kernels.cuda.launching import Launcher, threads_for

_LANES = constant("affinities.cu", "LANES_PER_LINE")
_STEPS_PER_VALUE = 128


def decaying_weights(
    distances: Array, starts: Array, floors: Array, target: float, gaussian: bool, device: Device
) -> tuple[Array, Array]:
    xp, (m, k) = device.xp, distances.shape
    weights, widths = device.empty((m, k), xp.float32), device.empty(m, xp.float64)
    arguments = device.adopt(distances), m, k, starts, floors, target, gaussian, weights, widths
    blocks, steps = threads_for(m * _LANES), _STEPS_PER_VALUE * (16 + k // _LANES)
    Launcher(device, xp.float64).in_turns("search_widths", blocks, steps, *arguments)
    return weights, widths


def symmetric_graph(
    weights: Array, indices: Array, of_sum: float, of_product: float, device: Device
) -> Csr:
    """The library's sort brings each entry next to its mirror image, if it has one."""
    xp, (n, k) = device.xp, indices.shape
    lines = xp.arange(n + 1, dtype=xp.int64, device=device.handle)
    own, others = lines[:-1, None], xp.astype(indices, xp.int64)
    keys = xp.concat([own * n + others, others * n + own], axis=None)
    del others
    order = xp.argsort(keys)
    keys = xp.take(keys, order)
    order %= n * k
    values = xp.take(xp.reshape(weights, (-1,)), order)
    del order
    is_pair = keys == xp.roll(keys, -1)
    mirrored = xp.where(is_pair, xp.roll(values, -1), 0.0)
    values = of_sum * (values + mirrored) + of_product * (values * mirrored)
    is_kept = (values != 0) & ~xp.roll(is_pair, 1)
    keys = keys[is_kept]
    offsets = xp.astype(xp.searchsorted(keys, lines * n), xp.int64, copy=False)
    return Csr(values[is_kept], xp.astype(keys % n, xp.int32), offsets, (n, n))
