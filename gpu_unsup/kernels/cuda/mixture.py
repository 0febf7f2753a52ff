"""The body of `MixturePasses`: a batch of rows goes to distances, then to shares, then to moments.

Batches depend on shape and `working_memory` alone, and so does the order of every sum.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from gpu_unsup._core.blocks import ceil_div, round_up, row_blocks, working_memory
from gpu_unsup._core.device import Array
from gpu_unsup.kernels.cuda.catalog import PANEL, SHARES_PER_THREAD, WARP, constant
from gpu_unsup.kernels.cuda.launching import (
    Launcher,
    lanes_for,
    rows_of,
    threads_for,
    warps_for,
)
from gpu_unsup.kernels.cuda.moments import MomentSums, Normaliser, add_slots, padded_width
from gpu_unsup.kernels.cuda.whitening import Whitening, count_parts, tile_rows
from gpu_unsup.kernels.mixture import LARGEST_DISTANCE, Gaussians, Moments, Output, Structure
from gpu_unsup.kernels.rows import Rows

# Enough to hide the launches' cost on the largest card. More would only take memory.
_BATCH_BYTES, _PARTIAL_BYTES = 2**29, 2**28
MOST_NORMALISING_BLOCKS = 2048
_COMPONENTS_PER_LANE, _MOST_LANES_PER_ROW = 128, 4
_SCALE_VALUES = constant("shares.cuh", "SCALE_VALUES")


class _Prepared(NamedTuple):
    whitening: Whitening
    heights: Array  # In the working dtype, less `top`.
    top: Array


class MixturePasses:
    def __init__(self, rows: Rows, k: int, structure: Structure, precise: bool) -> None:
        (n, d), xp = rows.shape, rows.device.xp
        self._rows, self._k, self._structure = rows, k, structure
        self._launch = launch = Launcher(rows.device, xp.float64 if precise else rows.dtype)
        self._largest = LARGEST_DISTANCE[f"float{8 * launch.itemsize}"]
        self._partial_bytes = min(working_memory() // 4, _PARTIAL_BYTES)

        parts, tile = count_parts(k, d, structure), tile_rows(launch)
        tied, widens = structure == "tied", launch.dtype != rows.dtype
        padded = padded_width(launch, d)
        per_row = parts * k + d + padded + tied * (padded + 1) + widens * d
        tile_bytes = tile * launch.itemsize * (per_row + (structure == "diag") * _SCALE_VALUES)
        most_rows = tile * max(1, min(working_memory() // 2, _BATCH_BYTES) // tile_bytes)
        self._pitch = pitch = round_up(ceil_div(n, ceil_div(n, most_rows)), tile)

        self._shares = launch.empty((parts, k, pitch))
        self._columns = launch.empty((d, pitch))
        self._held: tuple[int, int, bool] | None = None  # The last batch that was laid out.
        self._spare = launch.empty((padded, pitch)) if tied else None
        self._widened = launch.empty((min(n, pitch), d)) if widens else None
        self._width = min(lanes_for(ceil_div(k, _COMPONENTS_PER_LANE)), _MOST_LANES_PER_ROW)

    def expect(self, gaussians: Gaussians, about: Array, cutoffs: Array) -> tuple[Moments, Array]:
        device, xp = self._rows.device, self._rows.device.xp
        prepared, sums = self._prepare(gaussians), self._new_sums(about)
        cutoffs = xp.astype(cutoffs, self._launch.dtype, copy=False)
        totals = device.full((self._normalising_blocks(self._pitch), 1, 1, 1), 0.0, xp.float64)
        normaliser, outputs = None, {"cutoffs": cutoffs}
        if self._structure == "diag":
            scales = self._launch.empty((self._pitch, _SCALE_VALUES))
            normaliser = Normaliser(scales, prepared.heights, cutoffs, self._largest)
            outputs = {"scales": scales}
        for start, stop in self._batches(0, self._rows.shape[0], summed=True):
            weights = rows_of(self._rows.weights, start, stop)
            self._normalise(prepared, stop - start, weights=weights, totals=totals, **outputs)
            sums.add(self._padded, stop - start, self._shares, self._spare, normaliser)
        total = device.empty(1, xp.float64)
        add_slots(self._launch, totals, 0, False, total, None, None)
        return sums.total(), total

    def weigh(self, start: int, responsibilities: Array, about: Array) -> Moments:
        return self._weigh(start, start + responsibilities.shape[0], responsibilities, None, about)

    def weigh_labels(self, labels: Array, about: Array) -> Moments:
        return self._weigh(0, labels.shape[0], None, labels, about)

    def evaluate(self, gaussians: Gaussians, output: Output) -> Array:
        n, device, xp = self._rows.shape[0], self._rows.device, self._rows.device.xp
        prepared = self._prepare(gaussians)
        if output != "responsibilities":
            out = device.empty(n, xp.int64 if output == "labels" else xp.float64)
            for start, stop in self._batches(0, n, summed=False):
                self._normalise(prepared, stop - start, **{output: out[start:stop]})
            return out
        out = device.empty((n, self._k), self._rows.dtype)
        cutoffs = device.full(self._k, 0.0, self._launch.dtype)
        for start, stop in self._batches(0, n, summed=False):
            self._normalise(prepared, stop - start, cutoffs=cutoffs)
            out[start:stop, :] = xp.astype(
                self._shares[0, :, : stop - start], out.dtype, copy=False
            ).T
        return out

    @cached_property
    def _padded(self) -> Array:
        return self._launch.empty((self._pitch, padded_width(self._launch, self._rows.shape[1])))

    def _batches(self, start: int, stop: int, *, summed: bool) -> Iterator[tuple[int, int]]:
        """Runs of these rows, counted from `start`, each laid out when its turn comes."""
        for first, last in row_blocks(stop - start, self._pitch):
            batch = start + first, start + last, summed
            if batch != self._held:  # Rows that fit in one batch are laid out once a fit.
                self._lay_out(*batch)
                self._held = batch
            yield first, last

    def _lay_out(self, start: int, stop: int, summed: bool) -> None:
        """Fill `_columns`, and `_padded` if the rows are to be summed."""
        launch, X = self._launch, rows_of(self._rows.values, start, stop)
        n, d = X.shape
        if self._widened is not None:
            self._widened[:n, :] = X
            X = self._widened[:n, :]
        blocks = warps_for(round_up(n, tile_rows(launch)) // WARP * ceil_div(d, PANEL))
        padded = self._padded if summed else None
        launch("transpose_rows", blocks, X, n, d, self._pitch, self._columns, padded)

    def _new_sums(self, about: Array) -> MomentSums:
        return MomentSums(self._launch, self._structure, about, self._pitch, self._partial_bytes)

    def _prepare(self, gaussians: Gaussians) -> _Prepared:
        launch, k = self._launch, self._k
        heights, top = launch.empty(k), launch.device.empty(1, launch.device.xp.float64)
        inputs = gaussians.heights, k, -2 * self._largest
        launch("lower_heights", threads_for(k), *inputs, top, heights)
        return _Prepared(Whitening(launch, gaussians, self._structure), heights, top)

    def _normalising_blocks(self, n: int) -> int:
        return min(threads_for(n * self._width), MOST_NORMALISING_BLOCKS)

    def _normalise(
        self,
        prepared: _Prepared,
        n: int,
        *,
        weights: Array | None = None,
        cutoffs: Array | None = None,
        scales: Array | None = None,
        totals: Array | None = None,
        log_densities: Array | None = None,
        labels: Array | None = None,
    ) -> None:
        """Take the n rows that are laid out through `normalise_joints`."""
        launch, pitch, whitening = self._launch, self._pitch, prepared.whitening
        whitening.measure(self._columns, n, self._spare, self._shares)
        sizes = n, pitch, self._k, whitening.parts, self._width, self._largest
        inputs = self._shares, *sizes, prepared.heights, prepared.top, weights, cutoffs, scales
        launch(
            "normalise_joints", self._normalising_blocks(n), *inputs, totals, log_densities, labels
        )

    def _weigh(
        self, start: int, stop: int, responsibilities: Array, labels: Array, about: Array
    ) -> Moments:
        sums, k = self._new_sums(about), self._k
        weights = rows_of(self._rows.weights, start, stop)
        for first, last in self._batches(start, stop, summed=True):
            given = (rows_of(array, first, last) for array in (responsibilities, labels, weights))
            blocks = warps_for(ceil_div(last - first, WARP) * ceil_div(k, SHARES_PER_THREAD))
            self._launch(
                "spread_shares", blocks, *given, last - first, k, self._pitch, self._shares
            )
            sums.add(self._padded, last - first, self._shares, self._spare)
        return sums.total()
