"""Trustworthiness (Venna and Kaski, 2001): how far off an embedding's neighbours really are."""

from gpu_unsup._algorithms.distances.blocks import distance_blocks
from gpu_unsup._algorithms.neighbors.search import search_among
from gpu_unsup._core.metric import Metric
from gpu_unsup.kernels.ranks import ranks_in_lines
from gpu_unsup.kernels.rows import Rows


def trustworthiness_of(rows: Rows, metric: Metric, embedded: Rows, k: int) -> float:
    device, xp, n = rows.device, rows.device.xp, rows.shape[0]
    _, neighbors = search_among(embedded, Metric("euclidean", {})).nearest(None, k, skip_own=True)
    excess = device.empty(n, xp.float64)
    for start, stop, block in distance_blocks(rows, None, metric, bytes_per_pair=0):
        own = xp.arange(start, stop, dtype=xp.int64, device=device.handle)[:, None]
        ranks = ranks_in_lines(block, xp.concat([own, neighbors[start:stop, :]], axis=1), device)
        # From 1, among the other rows: the row itself may come anywhere among its duplicates.
        ranks = ranks[:, 1:] + xp.astype(ranks[:, 1:] < ranks[:, :1], xp.int64)
        excess[start:stop] = xp.sum(xp.astype(xp.maximum(ranks - k, 0), xp.float64), axis=1)
    return 1 - 2 * float(device.read(xp.sum(excess))) / (n * k * (2 * n - 3 * k - 1))
