"""What swaps of medoids gain and pay. No cluster is skipped here."""

from typing import Any

from gpu_unsup._core.blocks import blocks_within_budget, ceil_div
from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.cuda.catalog import TILE_ROWS, constant
from gpu_unsup.kernels.cuda.distances import STEPS_TO_REPORT, tile_kernel
from gpu_unsup.kernels.cuda.launching import Launcher, threads_for
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.swaps import Clusters

SEGMENT = constant("swaps.cu", "SEGMENT")


def balances(
    points: Rows, metric: int, candidates: Array, clusters: Clusters, medoids: Array | None
) -> tuple[Array, Array]:
    d, function = points.shape[1], tile_kernel("sum_balances", metric)
    return _sweep(points.device, function, (points.values, d, metric), d, candidates, clusters)


def given_balances(
    distances: Array, columns: Array, clusters: Clusters, device: Device
) -> tuple[Array, Array]:
    inputs = distances, distances.shape[1]
    return _sweep(device, "sum_given_balances", inputs, 0, columns, clusters)


def _sweep(
    device: Device,
    function: str,
    inputs: tuple[Any, ...],
    d: int,
    candidates: Array,
    clusters: Clusters,
) -> tuple[Array, Array]:
    xp, (_, order, offsets, terms) = device.xp, clusters
    launch, k, steps = Launcher(device, terms.dtype), offsets.size - 1, d + STEPS_TO_REPORT
    regular = xp.arange(0, order.size, SEGMENT, dtype=xp.int64, device=device.handle)
    cuts = xp.sort(xp.concat([regular, offsets[1:]]))
    n_segments = cuts.size - 1
    gained, least_paid = (device.empty(candidates.size, xp.float64) for _ in range(2))
    spans = blocks_within_budget(candidates.size, 4 * launch.itemsize * n_segments, 2**29)
    for start, stop in spans:
        m, chosen = stop - start, xp.astype(candidates[start:stop], xp.int32)
        partial, blocks = launch.empty((n_segments, m, 2)), n_segments * ceil_div(m, TILE_ROWS)
        lists = chosen, m, order, cuts, terms
        launch.in_turns(function, blocks, SEGMENT * steps, *inputs, *lists, partial)
        sums = gained[start:stop], least_paid[start:stop]
        launch("join_segments", threads_for(m), partial, m, cuts, offsets, k, *sums)
    return gained, least_paid
