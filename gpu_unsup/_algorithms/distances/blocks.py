"""Distances under every metric and layout, a block of queries at a time."""

from collections.abc import Iterator

from gpu_unsup._algorithms.distances.budget import query_blocks
from gpu_unsup._algorithms.distances.host import HostDistances
from gpu_unsup._algorithms.distances.tuned import TunedDistances, centred
from gpu_unsup._core.device import Array
from gpu_unsup._core.metric import CORRELATION, COSINE, Metric
from gpu_unsup.kernels.blocked import blocks_for, each_block
from gpu_unsup.kernels.rows import Rows


def distances_for(
    queries: Rows, rows: Rows | None, metric: Metric
) -> TunedDistances | HostDistances:
    """What measures under a metric other than "precomputed"; `rows=None` means the queries."""
    if metric == CORRELATION:
        first, second = centred(queries), rows and centred(rows)
        if first and (second or not rows):
            return TunedDistances(first, second, COSINE)
    return (TunedDistances if metric.is_tuned else HostDistances)(queries, rows, metric)


def distance_blocks(
    queries: Rows, rows: Rows | None, metric: Metric, *, bytes_per_pair: int
) -> Iterator[tuple[int, int, Array]]:
    """Yield (start, stop, distances): those from `queries[start:stop]` to every row.

    Blocks lie on the queries' device, as `rows` must. They are float32 or float64, at least as
    precise as the rows, and fit in `working_memory` with the caller's `bytes_per_pair`.
    `rows=None` means the queries themselves, with a diagonal of exact zeros.
    Under "precomputed", blocks are views of `queries`, diagonal included: do not write to them.
    """
    n_rows = (rows or queries).shape[0]
    spans = query_blocks(queries, n_rows, bytes_per_pair)
    if metric.is_precomputed:
        check_precomputed(queries, n_rows)
        yield from ((start, stop, queries.values[start:stop, :]) for start, stop in spans)
    else:
        distances = distances_for(queries, rows, metric)
        yield from ((start, stop, distances.block(start, stop)) for start, stop in spans)


def check_precomputed_shape(distances: Rows, n_rows: int) -> None:
    if distances.is_sparse:
        raise ValueError(
            "Precomputed distances must be dense here: a sparse matrix leaves some of them out. "
            "If the missing ones are zeros, pass X.toarray()."
        )
    if distances.shape[1] != n_rows:
        raise ValueError(
            f"Precomputed distances must have shape {(distances.shape[0], n_rows)}, a column for "
            f"each row that they lead to, but X has shape {distances.shape}. If X holds the rows "
            "themselves, name their metric."
        )


def check_precomputed(distances: Rows, n_rows: int) -> None:
    """Raise unless these are dense, non-negative distances to `n_rows` rows. The host waits."""
    check_precomputed_shape(distances, n_rows)
    device, values, minima = distances.device, distances.values, []
    spans = blocks_for(device, values.shape[0], values.shape[1])
    each_block(device, lambda i, j: minima.append(device.xp.min(values[i:j, :])), spans)
    least = device.read(device.xp.min(device.xp.stack(minima)))
    if least < 0:
        raise ValueError(
            f"Negative values in data passed as precomputed distances, down to {least:.3g}. "
            "They must be positive or 0: convert similarities, or clip rounding errors."
        )
