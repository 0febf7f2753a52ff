"""HDBSCAN's soft clustering: each row's probability, shared out among the clusters."""

from collections.abc import Iterator

import numpy as np

from gpu_unsup._algorithms.distances.blocks import distance_blocks
from gpu_unsup._algorithms.distances.host import fitted_metric
from gpu_unsup._algorithms.neighbors.scan import Search
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.take import take_rows

MOST_EXEMPLARS = 32  # For each cluster, so that time follows the size of the result.
_BYTES_PER_PAIR = 48  # With one exemplar for each cluster, all of `shares`' temporaries.
_TRACE = 1e-30  # Shared among millions of clusters, it is still a normal float32.


def exemplars_of(labels: np.ndarray, exits: np.ndarray, search: Search) -> np.ndarray:
    """A column of rows for each cluster, evenly spaced from its densest to its sparsest."""
    order = np.lexsort((_tie_breaks(exits, search), exits, labels))
    offsets = np.searchsorted(labels[order], np.arange(labels.max() + 2))
    sizes = np.diff(offsets)
    count = min(MOST_EXEMPLARS, sizes.max())
    return order[offsets[:-1] + np.arange(count)[:, None] * sizes // count]


def _tie_breaks(exits: np.ndarray, search: Search) -> np.ndarray:
    """Many rows drop out together. Their distances to one row rank them whatever their order."""
    if search.metric.is_precomputed:  # The distances among the fitted rows were not kept.
        return np.zeros(len(exits))
    _, rows, counts = np.unique(exits, return_index=True, return_counts=True)
    landmark = rows[counts.argmin()]  # One that drops out alone, if any does.
    blocks = gaps_to(np.full((1, 1), landmark), search, None)
    return np.concatenate([gaps[:, 0] for _, _, gaps in blocks])


def gaps_to(
    exemplars: np.ndarray, search: Search, queries: Rows | None
) -> Iterator[tuple[int, int, np.ndarray]]:
    """Yield (start, stop, the distances from those queries to each cluster's nearest exemplar)."""
    device, xp, rows = search.device, search.device.xp, search.rows
    chosen, metric = device.put(exemplars.ravel()), fitted_metric(search.metric, rows)
    targets = rows if metric.is_precomputed else take_rows(rows, chosen)
    width = max(1, exemplars.size // targets.shape[0])  # Small clusters repeat their rows.
    blocks = distance_blocks(
        queries or rows, targets, metric, bytes_per_pair=width * _BYTES_PER_PAIR
    )
    for start, stop, block in blocks:
        if metric.is_precomputed:
            block = xp.take(block, chosen, axis=1)
        yield start, stop, device.read(xp.min(xp.reshape(block, (-1, *exemplars.shape)), axis=1))


def shares(gaps: np.ndarray, labels: np.ndarray, exits: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Membership vectors, for rows that drop out at the heights `exits`.

    A row's separation from a cluster is its exit plus its gap, and it has no gap to its own. Shares
    go by inverse squares. They sum to what `probabilities_` would be at the least separation.
    """
    separations = exits[:, None] + np.where(labels[:, None] == np.arange(len(ends)), 0, gaps)
    least = separations.min(axis=1, keepdims=True)
    weights = _ratio(least, separations) ** 2
    totals = _ratio(ends[separations.argmin(axis=1), None], least)
    # A cluster of repeated rows ends at 0. A total of 0 would hide which way its other rows lean.
    totals = np.where(np.isfinite(least), np.maximum(totals, _TRACE), totals)
    return weights * (totals / weights.sum(axis=1, keepdims=True))


def _ratio(lower: np.ndarray, higher: np.ndarray) -> np.ndarray:
    """At most 1, which also settles 0 / 0 and two infinities."""
    return np.divide(lower, higher, out=np.ones(higher.shape), where=higher > lower)
