"""The bodies of the silhouette's mean distances."""

import numpy as np

from gpu_unsup._core.blocks import ceil_div, row_blocks
from gpu_unsup._core.device import Array, Device
from gpu_unsup._core.metric import TUNED
from gpu_unsup.kernels.cuda.catalog import TILE_ROWS, WARP
from gpu_unsup.kernels.cuda.distances import STEPS_TO_REPORT, tile_kernel
from gpu_unsup.kernels.cuda.launching import Launcher, warps_for
from gpu_unsup.kernels.cuda.split import MOST_VALUES, STEP_COLUMNS, split_rows
from gpu_unsup.kernels.means import cluster_means
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.silhouette import Members

_SWEPT_PER_LAUNCH = 2**16
_SPLIT_COLUMNS = range(8, 4097)
_FEWEST_ROWS_TO_SPLIT = 128
_FEWEST_ROWS_PER_ORIGIN = 2048  # All rows are split again about each origin.


def mean_distances(rows: Rows, metric: int, members: Members) -> tuple[Array, Array]:
    (n, d), device, xp = rows.shape, rows.device, rows.device.xp
    can_split = TUNED[metric] == "euclidean" and rows.dtype == xp.float32 and d in _SPLIT_COLUMNS
    if can_split and n >= _FEWEST_ROWS_TO_SPLIT and 2 * n * d < MOST_VALUES:
        return _by_halves(rows, members)
    own, other = _blank_means(rows)
    everyone = xp.arange(n, dtype=xp.int32, device=device.handle)
    _measure_directly(rows, metric, members, everyone, own, other)
    return own, other


def _by_halves(rows: Rows, members: Members) -> tuple[Array, Array]:
    """Euclidean, on tensor cores. The few rows that those cannot vouch for are done directly."""
    device, xp = rows.device, rows.device.xp
    places = xp.argsort(members.order)
    own, other, doubtful = (xp.take(result, places) for result in _sweep_halves(rows, members))
    again = xp.astype(xp.nonzero(doubtful)[0], xp.int32)  # The host waits.
    if again.shape[0]:
        other = xp.where(doubtful > 0, device.full(1, xp.inf, rows.dtype), other)
        _measure_directly(rows, TUNED.index("euclidean"), members, again, own, other)
    return own, other


def _blank_means(rows: Rows) -> tuple[Array, Array]:
    n, device = rows.shape[0], rows.device
    return device.empty(n, rows.dtype), device.full(n, device.xp.inf, rows.dtype)


def _measure_directly(
    rows: Rows, metric: int, members: Members, chosen: Array, own: Array, other: Array
) -> None:
    (n, d), launch = rows.shape, Launcher(rows.device, rows.dtype)
    running = rows.device.full(n, 0, rows.dtype)
    # Short groups leave a launch many rows, and so several blocks for each multiprocessor.
    groups, batch_rows = launch.tile_spans(min(n, _SWEPT_PER_LAUNCH), d + STEPS_TO_REPORT)
    for start, stop in row_blocks(chosen.shape[0], batch_rows):
        for first, last in row_blocks(n, groups[0][1]):
            inputs = rows.values, d, chosen[start:stop], stop - start, *members
            arguments = *inputs, first, last - first, metric, running, own, other
            blocks = ceil_div(stop - start, TILE_ROWS)
            launch(tile_kernel("sum_clusters", metric), blocks, *arguments)


def _sweep_halves(rows: Rows, members: Members) -> tuple[Array, Array, Array]:
    """The two means and the doubts, in the order of the clusters.

    Rows are centred on the clusters being swept, so that little cancels in the expanded square.
    """
    (n, d), device, xp = rows.shape, rows.device, rows.device.xp
    launch, offsets = Launcher(device, rows.dtype), device.read(members.offsets)
    # A span is the clusters that begin within one stretch of positions.
    _, firsts, spans = np.unique(offsets[:-1] // _FEWEST_ROWS_PER_ORIGIN, True, True)
    span_codes = xp.take(device.put(spans.astype(np.int32)), members.codes)
    origins = cluster_means(rows.unweighted(), len(firsts)).update(span_codes)[0]
    edges = [*offsets[firsts].tolist(), n]

    clusters = xp.take(members.codes, members.order), members.offsets
    running, risks = (device.full(n, 0, rows.dtype) for _ in range(2))
    doubtful, not_finite = device.full(n, 0, xp.int32), device.full(1, 0, xp.int32)
    own, other = _blank_means(rows)
    groups, batch_rows = launch.tile_spans(min(n, _SWEPT_PER_LAUNCH // 4), d)
    for span, base in enumerate(edges[:-1]):
        split = split_rows(launch, rows.values, origins[span, :], not_finite, order=members.order)
        for start, stop in row_blocks(n, batch_rows):
            for first, last in row_blocks(edges[span + 1] - base, groups[0][1]):
                inputs = *split, ceil_div(d, STEP_COLUMNS), start, stop, *clusters
                outputs = running, risks, doubtful, own, other
                blocks = ceil_div(stop - start, TILE_ROWS)
                launch("sum_clusters_split", blocks, *inputs, base + first, last - first, *outputs)
                del inputs
        del split
    return own, other, doubtful


def mean_given_distances(
    distances: Array, start: int, members: Members, device: Device
) -> tuple[Array, Array]:
    (m, n), k, launch = distances.shape, members.offsets.size - 1, Launcher(device, distances.dtype)
    own, other = device.empty(m, device.xp.float64), device.empty(m, device.xp.float64)
    inputs = distances, m, n, members.codes[start : start + m], members.order, members.offsets, k
    steps = launch.float64_steps(n // WARP + 16 * k)
    launch.in_turns("average_given", warps_for(m), steps, *inputs, own, other)
    return own, other
