"""The distances that a search asks for: from tiles, from a matrix, or measured block by block.

Row numbers are int64 arrays on the device. Exact distances are float64.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple, Protocol

from gpu_unsup._algorithms.distances.pairwise import distance_matrix
from gpu_unsup._algorithms.distances.silhouette import SQUARED
from gpu_unsup._algorithms.distances.tuned import as_float64, points_of
from gpu_unsup._core.blocks import working_memory
from gpu_unsup._core.device import Array, Device
from gpu_unsup._core.metric import Metric
from gpu_unsup.kernels.blocked import blocks_for
from gpu_unsup.kernels.distances import distances_to_all
from gpu_unsup.kernels.rows import FLOAT32_RANGE, Rows
from gpu_unsup.kernels.swaps import (
    Assignment,
    clusters_of,
    least_changes,
    least_given_changes,
)
from gpu_unsup.kernels.take import take_rows
from gpu_unsup.kernels.widening import widened

_MOST_ROWS_STORED = 512  # Of those that tiles could measure again: so small a matrix saves calls.
_FEWEST_COLUMNS_KEPT = 128  # Measuring rows so wide costs ten times as much as reading a distance.
_MOST_LOOSENESS = 1e-3  # Of the mean distance, from rounding points. More would shortlist too much.
_LEAST_FLOAT32_WEIGHT = 1e-12
_NEGATIVE_BY_ROUNDING = 1e-6
_UNDERFLOW = 1e-18  # A gap whose square float32 loses.
_ROUNDOFF, _SPARE_ROUNDINGS = 2.0**-24, 128


class Batch(NamedTuple):
    """Some candidates.

    `screen(assignment, medoids, loss)` gives their `least_changes`, which are negative wherever a
    swap improves. `lines(positions)` gives the exact distances to some of them.
    """

    screen: Callable[[Assignment, Array | None, float], Array]
    lines: Callable[[Array], Array]


class Costs(Protocol):
    device: Device
    most_candidates: int  # In a batch.

    def between(self, rows: Array, medoids: Array) -> Array:
        """Exact distances, of shape (rows, medoids)."""

    def batch(self, candidates: Array) -> Batch: ...


def costs_for(rows: Rows, metric: Metric, weights: Array) -> Costs:
    """The host waits."""
    n, device = rows.shape[0], rows.device
    if metric.is_precomputed:
        return Stored(rows.values, device, _suit_float32(weights, device))
    is_tiled = metric.is_tuned and (not rows.is_sparse or metric.name == "haversine")
    if 8 * n * n <= working_memory() and (n <= _MOST_ROWS_STORED or not is_tiled):
        return Stored(_measure(as_float64(rows), None, metric), device, False)
    if is_tiled:
        return Tiled(rows, metric.name, _suit_float32(weights, device))
    return Measured(as_float64(rows), metric)


def _measure(queries: Rows, rows: Rows | None, metric: Metric) -> Array:
    xp = queries.device.xp
    distances = distance_matrix(queries, rows, metric, xp.float64)
    if not metric.is_tuned:
        least, most = queries.device.read(xp.stack([xp.min(distances), xp.max(distances)]))
        if not (math.isfinite(most) and least >= -_NEGATIVE_BY_ROUNDING * max(most, 1)):
            raise ValueError(
                f"The metric {metric.name!r} gives distances from {least:.3g} to {most:.3g}, and "
                "they must be finite and not negative. Drop the rows or columns for which it is "
                "undefined, such as constant ones."
            )
    return distances


def _suit_float32(weights: Array, device: Device) -> bool:
    return not device.read(device.xp.any((weights > 0) & (weights < _LEAST_FLOAT32_WEIGHT)))


def _columns_that_fit(n: int) -> int:
    return max(1, working_memory() // (32 * n))


def _given(distances: Array, columns: Array | None, device: Device) -> Batch:
    xp = device.xp
    if columns is None:
        columns = xp.arange(distances.shape[1], dtype=xp.int64, device=device.handle)

    def screen(assignment: Assignment, _: Array | None, loss: float) -> Array:
        clusters = clusters_of(assignment, distances.dtype, device)
        return least_given_changes(distances, columns, clusters, device)

    def lines(positions: Array) -> Array:
        chosen = xp.take(distances, xp.take(columns, positions), axis=1)
        found = device.empty(chosen.shape[::-1], xp.float64)
        found[...] = chosen.T
        return found

    return Batch(screen, lines)


class Stored:
    """`matrix[i, j]` is what row i pays if j is its medoid."""

    def __init__(self, matrix: Array, device: Device, may_be_float32: bool) -> None:
        self.device, self.most_candidates = device, _columns_that_fit(matrix.shape[0])
        self._matrix = matrix
        self._widens = matrix.dtype != device.xp.float64 and not may_be_float32

    def between(self, rows: Array, medoids: Array) -> Array:
        return widened(self._matrix[rows[:, None], medoids[None, :]], self.device)

    def batch(self, candidates: Array) -> Batch:
        if not self._widens:
            return _given(self._matrix, candidates, self.device)
        columns = widened(self.device.xp.take(self._matrix, candidates, axis=1), self.device)
        return _given(columns, None, self.device)


class Measured:
    def __init__(self, rows: Rows, metric: Metric) -> None:
        self.device, self.most_candidates = rows.device, _columns_that_fit(rows.shape[0])
        self._rows, self._metric = rows, metric

    def between(self, rows: Array, medoids: Array) -> Array:
        return self._from(take_rows(self._rows, rows), medoids)

    def batch(self, candidates: Array) -> Batch:
        return _given(self._from(self._rows, candidates), None, self.device)

    def _from(self, rows: Rows, medoids: Array) -> Array:
        return _measure(rows, take_rows(self._rows, medoids), self._metric)


class Tiled:
    """Screens in float32 wherever rounding the points to it hardly shows beside the distances."""

    def __init__(self, rows: Rows, metric: str, may_be_float32: bool) -> None:
        self.device, self.most_candidates, self._metric = rows.device, rows.shape[0], metric
        self._exact = points_of(as_float64(rows), metric)[0]
        self._rounded, self._amount, (n, d) = self._exact, math.inf, rows.shape
        self._keeps_matrix = d >= _FEWEST_COLUMNS_KEPT and 8 * n * n <= working_memory()
        # Near the antipodes, float32 chords have half their digits.
        if may_be_float32 and metric != "haversine" and self._exact.magnitude <= FLOAT32_RANGE[1]:
            self._round()

    def _round(self) -> None:
        """Centre the points in float32, and bound what that adds to a distance. The host waits."""
        xp, points, (n, d) = self.device.xp, self._exact, self._exact.shape
        centred, mean = self.device.empty((n, d), xp.float32), xp.mean(points.values, axis=0)
        for start, stop in blocks_for(self.device, n, 8 * d):
            centred[start:stop, :] = xp.astype(points.values[start:stop, :] - mean, xp.float32)
        self._rounded = replace(points, values=centred, magnitude=2 * points.magnitude)
        reach = self.device.read(xp.maximum(xp.max(centred, axis=0), -xp.min(centred, axis=0)))
        radius = math.fsum(reach) if self._metric == "manhattan" else math.hypot(*reach)
        moved = 3 * _ROUNDOFF * radius + _UNDERFLOW * d
        # (x + moved)^2 is at most x^2 (1 + share) + moved^2 (1 + 1 / share).
        is_squared = self._metric in SQUARED
        self._amount = moved**2 * (1 + 1 / (_SPARE_ROUNDINGS * _ROUNDOFF)) if is_squared else moved

    @cached_property
    def _rounded_matrix(self) -> Array:
        return distances_to_all(self._rounded, self._rounded.values, self._metric)

    def between(self, rows: Array, medoids: Array) -> Array:
        centers = take_rows(self._exact, medoids).values
        return distances_to_all(take_rows(self._exact, rows), centers, self._metric)

    def batch(self, candidates: Array) -> Batch:
        return Batch(partial(self._screen, candidates), partial(self._lines, candidates))

    def _lines(self, candidates: Array, positions: Array) -> Array:
        chosen = take_rows(self._exact, self.device.xp.take(candidates, positions))
        return distances_to_all(chosen, self._exact.values, self._metric)

    def _screen(
        self, candidates: Array, assignment: Assignment, medoids: Array | None, loss: float
    ) -> Array:
        xp, (n, d), points, amount = self.device.xp, self._exact.shape, self._rounded, self._amount
        if not n * amount <= _MOST_LOOSENESS * loss:
            points, amount = self._exact, 0.0
        share = (d + 8 + _SPARE_ROUNDINGS) * float(xp.finfo(points.dtype).eps) / 2
        clusters = clusters_of(assignment, points.dtype, self.device, share=share, amount=amount)
        if points is not self._exact and self._keeps_matrix:
            changes = least_given_changes(self._rounded_matrix, candidates, clusters, self.device)
        else:
            changes = least_changes(points, self._metric, candidates, clusters, medoids)
        if medoids is None:
            return changes
        # A medoid's copies gain nothing, and may be many.
        return xp.where(xp.take(assignment.to_nearest, candidates) > 0, changes, xp.inf)
