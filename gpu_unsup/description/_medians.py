"""Medians by cluster, and where they lie among all of a column's values."""

from typing import NamedTuple

import numpy as np

from gpu_unsup._core.pool import for_each, split_rows

_CYCLES_PER_VALUE = 40


class Medians(NamedTuple):
    by_cluster: np.ndarray
    overall: float
    contrasts: np.ndarray  # The share of all values below a cluster's median, less that above


def medians_of(
    columns: dict[str, np.ndarray], codes: np.ndarray, sizes: np.ndarray
) -> dict[str, Medians]:
    """NaN is passed over. `codes` number the rows' clusters, none of which is empty."""
    # NumPy sorts the narrow integer types by radix.
    order = np.argsort(codes.astype(np.min_scalar_type(len(sizes))), kind="stable")
    names, found = list(columns), {}

    def describe(start: int, stop: int) -> None:
        for name in names[start:stop]:
            found[name] = _of_runs(columns[name][order].astype(np.float64, copy=False), sizes)

    for_each(describe, split_rows(len(names), _CYCLES_PER_VALUE * len(codes)))
    return found


def _of_runs(values: np.ndarray, sizes: np.ndarray) -> Medians:
    """The clusters follow each other in `values`, which this sorts."""
    starts, is_missing = np.cumsum(sizes) - sizes, np.isnan(values)
    counts = sizes
    if is_missing.any():
        counts = sizes - np.add.reduceat(is_missing, starts, dtype=np.int64)
    for start, size, count in np.c_[starts, sizes, counts][sizes > 1].tolist():
        values[start : start + size].partition(count // 2)  # NaN counts as the largest.
    middles = starts + counts // 2
    high = values[middles]
    before = np.maximum.reduceat(values, np.c_[starts, middles].ravel())[::2]
    medians = np.where(counts % 2, high, before) / 2 + high / 2

    values.sort()
    total = counts.sum()
    below, not_above = (np.searchsorted(values, medians, side) for side in ("left", "right"))
    contrasts = np.where(counts > 0, (below + not_above - total) / max(total, 1), 0)
    overall = values[max(total - 1, 0) // 2] / 2 + values[total // 2] / 2
    return Medians(medians, float(overall), contrasts)
