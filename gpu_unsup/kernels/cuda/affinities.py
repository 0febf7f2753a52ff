"""The CUDA bodies of `decaying_weights` and `symmetric_graph`."""

from gpu_unsup._core.blocks import row_blocks
from gpu_unsup._core.device import Array, Device
from gpu_unsup._core.matrix import Csr
from gpu_unsup.kernels.cuda.catalog import constant
from gpu_unsup.kernels.cuda.launching import Launcher, threads_for

_LANES = constant("affinities.cu", "LANES_PER_LINE")
_STEPS_PER_VALUE = 128
_VALUES_PER_BAND = 2**23  # Sorting one takes about 80 bytes for each.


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
    """In bands of lines, the library's sort brings each entry next to its mirror image, if any."""
    xp, (n, k) = device.xp, indices.shape
    all_weights, all_indices = xp.reshape(weights, (-1,)), xp.reshape(indices, (-1,))
    data, columns, offsets, n_stored = [], [], device.empty(n + 1, xp.int64), 0
    for first, stop in row_blocks(n, _VALUES_PER_BAND // k):
        firsts = n * xp.arange(first, stop + 1, dtype=xp.int64, device=device.handle)
        (inward,) = xp.nonzero((all_indices >= first) & (all_indices < stop))
        mirrored = n * xp.astype(xp.take(all_indices, inward), xp.int64) + inward // k
        keys = xp.concat([firsts[:-1, None] + indices[first:stop, :], mirrored], axis=None)
        values = xp.concat([weights[first:stop, :], xp.take(all_weights, inward)], axis=None)
        del inward, mirrored
        order = xp.argsort(keys)
        keys, values = xp.take(keys, order), xp.take(values, order)
        is_pair = xp.concat([keys[:-1] == keys[1:], device.full(1, False, xp.bool)])
        others = xp.where(is_pair, xp.roll(values, -1), 0.0)
        values = of_sum * (values + others) + of_product * (values * others)
        (kept,) = xp.nonzero((values != 0) & ~xp.roll(is_pair, 1))
        keys = xp.take(keys, kept)
        offsets[first : stop + 1] = n_stored + xp.searchsorted(keys, firsts)
        data.append(xp.take(values, kept))
        columns.append(xp.astype(keys % n, xp.int32))
        n_stored += kept.shape[0]
    data = xp.concat(data)
    return Csr(data, xp.concat(columns), offsets, (n, n))
