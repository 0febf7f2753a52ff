"""The body of `distances_between`: the expanded square, and direct differences where it cancels."""

from collections.abc import Callable

from gpu_unsup._core.blocks import blocks_within_budget, ceil_div, working_memory
from gpu_unsup._core.device import Array
from gpu_unsup._core.metric import TUNED
from gpu_unsup.kernels.cuda.catalog import WARP
from gpu_unsup.kernels.cuda.distances import distances_to_all
from gpu_unsup.kernels.cuda.launching import Launcher, warps_for
from gpu_unsup.kernels.cuda.split import MOST_COLUMNS, multiply, split_rows
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.widening import widened

_COLUMNS = range(128, MOST_COLUMNS + 1)
_LEAST_POINTS = 128
_LEAST_STEPS = 2**32  # Direct differences take these as quickly as the host queues the rest.
_REPEAT_COST = 16  # Of a pair that is measured alone, where one in a tile costs 1.
_MOST_SHARE_REPEATED = 0.5 / _REPEAT_COST
_SAMPLED_PAIRS = 2048
_MOST_BYTES = 2**30  # Of a batch, whose warps the kernel counts in 32 bits.

# Shifts some rows, fills `out` with their dot products, and returns both sides' squared lengths.
_Products = Callable[[Array, Array], tuple[Array, Array]]


def distances_between(rows: Rows, centers: Array, metric: int) -> Array:
    (n, d), k, launch = rows.shape, centers.shape[0], Launcher(rows.device, rows.dtype)
    if (
        TUNED[metric] != "manhattan"
        and d in _COLUMNS
        and min(n, k) >= _LEAST_POINTS
        and n * k * d >= _LEAST_STEPS
        and k * d * launch.itemsize <= working_memory() // 2
    ):
        origin = origin_among(centers, launch)
        if share_cancelling(rows, centers, origin) <= _MOST_SHARE_REPEATED:
            return expanded_distances(rows, centers, origin, metric)
    return distances_to_all(rows, centers, metric)


def origin_among(centers: Array, launch: Launcher) -> Array:
    """Medians are values of the data, so whole numbers stay whole and their distances exact."""
    origin = launch.empty(d := centers.shape[1])
    launch("find_origin", warps_for(d), centers, *centers.shape, 1, origin)
    return origin


def share_cancelling(rows: Rows, centers: Array, origin: Array) -> float:
    device, launch = rows.device, Launcher(rows.device, rows.dtype)
    cancels = device.empty(_SAMPLED_PAIRS, device.xp.bool)
    inputs = rows.values, *rows.shape, centers, centers.shape[0], origin
    launch("sample_cancelling", warps_for(_SAMPLED_PAIRS), *inputs, cancels)
    return float(device.read(cancels).mean())


def expanded_distances(rows: Rows, centers: Array, origin: Array, metric: int) -> Array:
    (n, d), k, launch = rows.shape, centers.shape[0], Launcher(rows.device, rows.dtype)
    prepare = _on_tensor_cores if launch.element == "float" else _by_library
    products, out = prepare(launch, centers, origin), launch.empty((n, k))
    for start, stop in blocks_within_budget(n, 4 * launch.itemsize * d + k // 64, _MOST_BYTES):
        block, own = rows.values[start:stop, :], out[start:stop, :]
        arguments = block, stop - start, d, centers, k, *products(block, own), metric, own
        blocks = warps_for((stop - start) * ceil_div(k, WARP))
        launch.in_turns("finish_distances", blocks, _REPEAT_COST * d, *arguments)
    return out


def _on_tensor_cores(launch: Launcher, centers: Array, origin: Array) -> _Products:
    device, origin = launch.device, widened(origin, launch.device)
    ignored = device.full(1, 0, device.xp.int32)
    right = split_rows(launch, centers, origin, ignored)

    def products(block: Array, out: Array) -> tuple[Array, Array]:
        left = split_rows(launch, block, origin, ignored)
        multiply(launch, left, right, out)
        return device.adopt(left.sizes[:, 1]), device.adopt(right.sizes[:, 1])

    return products


def _by_library(launch: Launcher, centers: Array, origin: Array) -> _Products:
    xp, right = launch.device.xp, centers - origin
    right_squares = xp.sum(right * right, axis=1)

    def products(block: Array, out: Array) -> tuple[Array, Array]:
        left = block - origin
        for start, stop in blocks_within_budget(out.shape[0], 32 * out.shape[1], _MOST_BYTES):
            out[start:stop, :] = left[start:stop, :] @ right.T
        return xp.sum(left * left, axis=1), right_squares

    return products
