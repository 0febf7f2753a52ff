"""The CPU bodies of `decaying_weights` and `symmetric_graph`."""

import math

import numpy as np
from scipy.sparse import csr_matrix

from gpu_unsup._core.blocks import row_blocks
from gpu_unsup._core.device import Device
from gpu_unsup._core.matrix import Csr
from gpu_unsup._core.pool import for_each, split_rows
from gpu_unsup.kernels.cpu.compiling import frozen, kernel
from gpu_unsup.kernels.cpu.exponential import exp_of_negative
from gpu_unsup.kernels.cpu.vectors import (
    first_lanes,
    fma,
    lanes_of,
    load_where,
    maximum,
    select,
    splat,
    total,
)

_CYCLES_PER_VALUE = 150
_VALUES_PER_BLOCK = 2**19


@kernel
def _search(
    distances: np.ndarray,
    starts: np.ndarray,
    floors: np.ndarray,
    target: float,
    gaussian: bool,
    gaps: np.ndarray,
    weights: np.ndarray,
    widths: np.ndarray,
) -> None:
    """Bisection on the logarithm of the width, between bounds that the gaps give."""
    k = distances.shape[1]
    for i in range(distances.shape[0]):
        least, most = np.inf, 0.0
        for j in range(k):
            gap = max(distances[i, j] - starts[i], 0.0)
            gaps[j] = gap = gap * (distances[i, j] + starts[i]) if gaussian else gap
            least, most = min(least, gap if gap > 0 else np.inf), max(most, gap)
        low, high = (math.log(least) - 5, math.log(most) + 17) if most > 0 else (-700.0, -700.0)
        low = lowest = max(low, -700.0)
        while high - low > 1e-6:
            middle = (low + high) / 2
            rate, mass, moment = -math.exp(-middle), splat(0, gaps), splat(0, gaps)
            for j in range(0, k, lanes_of(gaps)):
                inside = first_lanes(k - j, gaps)
                exponent = maximum(load_where(gaps, j, inside) * rate, -1000)
                weight = select(inside, exp_of_negative(exponent), 0)
                mass, moment = mass + weight, fma(weight, exponent, moment)
            reached = total(mass)
            if gaussian:
                reached = math.log(reached) - total(moment) / reached
            low, high = (low, middle) if reached > target else (middle, high)
        widths[i] = width = max(math.exp(low if low > lowest else -700.0), floors[i])
        summed = 0.0
        for j in range(k):
            gaps[j] = math.exp(-gaps[j] / width)
            summed += gaps[j]
        for j in range(k):  # Products of smaller weights would be subnormal, and slow.
            weights[i, j] = gaps[j] / (summed if gaussian else 1.0) if gaps[j] > 1e-18 else 0.0


def decaying_weights(
    distances: np.ndarray,
    starts: np.ndarray,
    floors: np.ndarray,
    target: float,
    gaussian: bool,
    device: Device,
) -> tuple[np.ndarray, np.ndarray]:
    m, k = distances.shape
    weights, widths = np.empty((m, k), np.float32), np.empty(m)

    def search(i: int, j: int) -> None:
        lines = (frozen(np.ascontiguousarray(a[i:j])) for a in (distances, starts, floors))
        _search(*lines, target, gaussian, np.empty(k), weights[i:j], widths[i:j])

    for_each(search, split_rows(m, _CYCLES_PER_VALUE * k))
    return weights, widths


def symmetric_graph(
    weights: np.ndarray, indices: np.ndarray, of_sum: float, of_product: float, device: Device
) -> Csr:
    """SciPy's sums, a block of lines at a time. Room that is never written to takes no memory."""
    n, k = indices.shape
    lines = csr_matrix((weights.ravel(), indices.ravel(), np.arange(0, n * k + 1, k)), (n, n))
    mirrored, offsets = lines.T.tocsr(), np.zeros(n + 1, np.int64)
    values, columns = np.empty(2 * n * k, np.float32), np.empty(2 * n * k, np.int32)
    for i, j in row_blocks(n, _VALUES_PER_BLOCK // k):
        own, others = lines[i:j].sorted_indices(), mirrored[i:j]
        block = of_sum * (own + others)
        if of_product:
            block += of_product * own.multiply(others)
        block.eliminate_zeros()
        offsets[i + 1 : j + 1] = offsets[i] + block.indptr[1:]
        values[offsets[i] : offsets[j]], columns[offsets[i] : offsets[j]] = (
            block.data,
            block.indices,
        )
    return Csr(values[: offsets[n]], columns[: offsets[n]], offsets, (n, n))
