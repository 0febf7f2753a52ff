"""The body of `MixturePasses`: a batch of rows goes to distances, then to shares, then to moments.

Batches depend on shape and `working_memory` alone, and so does the order of every sum.
"""

from collections.abc import Iterator
from typing import NamedTuple

from gpu_unsup._core.blocks import ceil_div, round_up, row_blocks, working_memory
from gpu_unsup._core.device import Array
from gpu_unsup.kernels.cuda.catalog import PANEL, SHARES_PER_THREAD, WARP
from gpu_unsup.kernels.cuda.launching import (
    Launcher,
    lanes_for,
    rows_of,
    threads_for,
    warps_for,
)
from gpu_unsup.kernels.cuda.moments import MomentSums, add_slots
from gpu_unsup.kernels.cuda.whitening import Whitening, count_parts, tile_rows
from gpu_unsup.kernels.mixture import LARGEST_DISTANCE, Gaussians, Moments, Output, Structure
from gpu_unsup.kernels.rows import Rows

# Enough to hide the launches' cost on the largest card. More would only take memory.
_BATCH_BYTES, _PARTIAL_BYTES = 2**27, 2**26
MOST_NORMALISING_BLOCKS = 2048
_COMPONENTS_PER_LANE, _MOST_LANES_PER_ROW = 128, 4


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
        tile_bytes = tile * launch.itemsize * (parts * k + d + tied * (d + 1) + widens * d)
        most_rows = tile * max(1, min(working_memory() // 2, _BATCH_BYTES) // tile_bytes)
        self._pitch = pitch = round_up(ceil_div(n, ceil_div(n, most_rows)), tile)

        self._shares = launch.empty((parts, k, pitch))
        self._columns = launch.empty((d, pitch))
        self._transposed: int | None = None  # The first row of the batch in `_columns`.
        self._spare = launch.empty((d, pitch)) if tied else None
        self._widened = launch.empty((min(n, pitch), d)) if widens else None
        self._width = min(lanes_for(ceil_div(k, _COMPONENTS_PER_LANE)), _MOST_LANES_PER_ROW)

    def expect(self, gaussians: Gaussians, about: Array, cutoffs: Array) -> tuple[Moments, Array]:
        device, xp = self._rows.device, self._rows.device.xp
        prepared, sums = self._prepare(gaussians), self._new_sums(about)
        cutoffs = xp.astype(cutoffs, self._launch.dtype, copy=False)
        totals = device.full((self._normalising_blocks(self._pitch), 1, 1), 0.0, xp.float64)
        for start, stop, X in self._batches(0, self._rows.shape[0]):
            weights = rows_of(self._rows.weights, start, stop)
            self._normalise(prepared, start, X, weights=weights, cutoffs=cutoffs, totals=totals)
            sums.add(X, self._shares, self._spare)
        total = device.empty(1, xp.float64)
        add_slots(self._launch, totals, 0, 0, total, None, None)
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
            for start, stop, X in self._batches(0, n):
                self._normalise(prepared, start, X, **{output: out[start:stop]})
            return out
        out = device.empty((n, self._k), self._rows.dtype)
        cutoffs = device.full(self._k, 0.0, self._launch.dtype)
        for start, stop, X in self._batches(0, n):
            self._normalise(prepared, start, X, cutoffs=cutoffs)
            out[start:stop, :] = xp.astype(
                self._shares[0, :, : stop - start], out.dtype, copy=False
            ).T
        return out

    def _batches(self, start: int, stop: int) -> Iterator[tuple[int, int, Array]]:
        """Runs of these rows, counted from `start`, and their values in the working dtype."""
        for first, last in row_blocks(stop - start, self._pitch):
            X = rows_of(self._rows.values, start + first, start + last)
            if self._widened is not None:
                self._widened[: last - first, :] = X
                X = self._widened[: last - first, :]
            yield first, last, X

    def _new_sums(self, about: Array) -> MomentSums:
        return MomentSums(self._launch, self._structure, about, self._pitch, self._partial_bytes)

    def _prepare(self, gaussians: Gaussians) -> _Prepared:
        xp = self._rows.device.xp
        top = xp.max(gaussians.heights, keepdims=True)
        # The floor is finite in the working dtype, and below any joint of a component with weight.
        heights = xp.maximum(gaussians.heights - top, -2 * self._largest)
        whitening = Whitening(self._launch, gaussians, self._structure)
        return _Prepared(whitening, xp.astype(heights, self._launch.dtype, copy=False), top)

    def _normalising_blocks(self, n: int) -> int:
        return min(threads_for(n * self._width), MOST_NORMALISING_BLOCKS)

    def _normalise(
        self,
        prepared: _Prepared,
        start: int,
        X: Array,
        *,
        weights: Array | None = None,
        cutoffs: Array | None = None,
        totals: Array | None = None,
        log_densities: Array | None = None,
        labels: Array | None = None,
    ) -> None:
        """Take the batch that begins at row `start` through `normalise_joints`."""
        (n, d), launch, pitch, whitening = X.shape, self._launch, self._pitch, prepared.whitening
        if self._transposed != start:  # Rows that fit in one batch are transposed once a fit.
            blocks = warps_for(round_up(n, tile_rows(launch)) // WARP * ceil_div(d, PANEL))
            launch("transpose_rows", blocks, X, n, d, pitch, self._columns)
            self._transposed = start
        whitening.measure(self._columns, n, self._spare, self._shares)
        sizes = n, pitch, self._k, whitening.parts, self._width, self._largest
        inputs = self._shares, *sizes, prepared.heights, prepared.top, weights, cutoffs
        launch(
            "normalise_joints", self._normalising_blocks(n), *inputs, totals, log_densities, labels
        )

    def _weigh(
        self, start: int, stop: int, responsibilities: Array, labels: Array, about: Array
    ) -> Moments:
        sums, k = self._new_sums(about), self._k
        weights = rows_of(self._rows.weights, start, stop)
        for first, last, X in self._batches(start, stop):
            given = (rows_of(array, first, last) for array in (responsibilities, labels, weights))
            blocks = warps_for(ceil_div(last - first, WARP) * ceil_div(k, SHARES_PER_THREAD))
            self._launch(
                "spread_shares", blocks, *given, last - first, k, self._pitch, self._shares
            )
            sums.add(X, self._shares, self._spare)
        return sums.total()
