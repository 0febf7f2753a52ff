"""HDBSCAN accepts NaN and infinity, which the searches do not. The host waits in all of these."""

import math
from dataclasses import replace

import numpy as np

from gpu_unsup._core import parameters as allow
from gpu_unsup._core.blocks import blocks_within_budget
from gpu_unsup._core.intake import Table
from gpu_unsup._core.matrix import Csr, Matrix, stored_values
from gpu_unsup._core.metric import Metric
from gpu_unsup.kernels.blocked import blocks_for, each_block
from gpu_unsup.kernels.lists import line_of_each_entry
from gpu_unsup.kernels.rows import FLOAT64_RANGE, Rows, largest_magnitude
from gpu_unsup.kernels.take import take_rows
from gpu_unsup.kernels.widening import widened

INFINITE, MISSING = -2, -3  # The labels of such rows.
NO_EDGE = FLOAT64_RANGE[1]  # It stands for infinity among precomputed distances.
_FEWEST_COMPARED = 64


def searchable(table: Table, metric: Metric) -> tuple[Table, np.ndarray]:
    """A finite table, perhaps of no rows, and for each given row 0 or the label of its flaw."""
    values, device, _ = table
    xp, stored, flaws = device.xp, stored_values(values), np.zeros(table.shape[0], np.int8)
    with device.active():
        if math.isfinite(largest_magnitude(stored, device)):
            return table, flaws
        if metric.is_precomputed:  # A graph's NaN stays, to be refused.
            if not isinstance(values, Csr) and device.read(xp.any(xp.isnan(stored))):
                row, column = np.argwhere(device.read(xp.isnan(stored)))[0]
                raise ValueError(
                    f"X contains NaN, first in row {row}, column {column}, and np.nan values found "
                    "in precomputed-dense input have no meaning. Use infinity for no link."
                )
            fill = max_distance_of(metric, values) or NO_EDGE
            stored = xp.where(stored == xp.inf, fill, widened(stored, device))
            values = values._replace(data=stored) if isinstance(values, Csr) else stored
            return table._replace(values=values), flaws
        for label, is_flawed in (INFINITE, xp.isinf(stored)), (MISSING, xp.isnan(stored)):
            if isinstance(values, Csr):
                flaws[device.read(line_of_each_entry(values.indptr, device)[is_flawed])] = label
            else:
                flaws[device.read(xp.any(is_flawed, axis=1))] = label
        finite = take_rows(Rows(values, device, math.inf), device.put(np.flatnonzero(flaws == 0)))
        return table._replace(values=finite.values), flaws


def max_distance_of(metric: Metric, values: Matrix) -> float | None:
    """What the user gave for the distances that a precomputed graph lacks."""
    if not (metric.is_precomputed and isinstance(values, Csr) and "max_distance" in metric.params):
        return None
    allow.check_parameters("metric_params", metric.params, {"max_distance": (allow.real(0),)})
    return float(metric.params["max_distance"]) or None


def symmetric(distances: Rows, dtype: np.dtype) -> Rows:
    """A square matrix whose halves differed by no more than `dtype` rounds; else an error.

    Even those differences are removed, in a copy, because they would decide ties.
    """
    device, xp, given = distances.device, distances.device.xp, distances.values
    n, tolerance, alike = given.shape[0], 8 * math.sqrt(np.finfo(dtype).eps), []

    def compare(start: int, stop: int) -> None:
        alike.append(xp.all(given[:stop, start:stop] == given[start:stop, :stop].T))

    each_block(device, compare, blocks_for(device, n, n, _FEWEST_COMPARED))
    if device.read(xp.all(xp.stack(alike))):
        return distances
    mended = device.empty((n, n), given.dtype)
    for start, stop in blocks_within_budget(n, 32 * n, 2**24):
        block, mirrored = given[start:stop, :], given[:, start:stop].T
        known = xp.where(widened(block, device) < NO_EDGE, block, 0.0)
        differs = xp.abs(block - mirrored) > tolerance * xp.max(known, axis=1, keepdims=True)
        if device.read(xp.any(differs)):
            row, column = np.argwhere(device.read(differs))[0] + (start, 0)
            raise ValueError(
                "The precomputed distance matrix must be symmetric, but the values "
                f"X[{row}, {column}] and X[{column}, {row}] differ. Pass np.maximum(X, X.T), or "
                "the mean of the two."
            )
        mended[start:stop, :] = xp.maximum(block, mirrored)
    return replace(distances, values=mended)
