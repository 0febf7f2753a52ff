"""The CPU body of `mixture_passes`: batches of rows whose responsibilities stay in cache."""

from collections.abc import Iterator

import numpy as np

from gpu_unsup._core.blas import single_threaded_blas
from gpu_unsup._core.blocks import ceil_div, round_up, row_blocks, working_memory
from gpu_unsup._core.pool import for_each, per_thread, split_rows, useful_threads
from gpu_unsup.kernels.cpu import densities, moments
from gpu_unsup.kernels.cpu.compiling import frozen
from gpu_unsup.kernels.cpu.densities import CHUNK, DIAGONAL_TILE, Batch, Model
from gpu_unsup.kernels.cpu.panels import new_vectors, panel_lanes
from gpu_unsup.kernels.mixture import Gaussians, Moments, Output, Structure
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.tied import tied_second

_BATCH_BYTES = 2**23
_MOST_SHARDS = 16
_SHARD_BYTES = 2**26  # For all shards. Past it, threads divide the components instead.
_LEAST_SHARD_ROWS = 2048


class MixturePasses:
    def __init__(self, rows: Rows, k: int, structure: Structure, precise: bool) -> None:
        n, d = rows.shape
        self._rows, self._k, self._structure = rows, k, structure
        self._dtype = dtype = np.dtype(np.float64 if precise else rows.dtype)
        lanes = panel_lanes(dtype)

        # An odd number of vectors to a panel keeps one component's from sharing a cache set.
        slots = round_up(k, DIAGONAL_TILE) + 1
        chunk_bytes = CHUNK * ((slots + d) * dtype.itemsize + 24)
        wanted = min(max(_BATCH_BYTES, _MOST_SHARDS * chunk_bytes), working_memory() // 2)
        n_chunks = max(1, min(wanted // chunk_bytes, ceil_div(n, CHUNK)))
        size, n_panels = n_chunks * CHUNK, CHUNK // lanes
        pairs = new_vectors(n_chunks * n_panels * slots, dtype)
        self._batch = Batch(
            pairs.reshape(n_chunks, n_panels, slots, lanes),
            np.empty(size, dtype),
            np.empty(size, np.int32),
            np.empty(size),
        )

        width, is_diagonal = round_up(d, lanes), structure == "diag"
        height = 1 if is_diagonal else round_up(d, moments.OUTER_TILE)
        self._second_shape = (1 if structure == "tied" else k, height, width)
        shard_bytes = 8 * (k * width + int(np.prod(self._second_shape)))
        affordable = min(_SHARD_BYTES, working_memory() // 2) // shard_bytes
        self._n_shards = max(1, min(_MOST_SHARDS, affordable, n_chunks, n // _LEAST_SHARD_ROWS))

        self._bands = range(0, d, moments.band_width(d, dtype, is_diagonal))

        whitening = self._second_shape[0] * d * d / 2 * (not is_diagonal)
        self._row_cycles = 30 + (whitening + k * (2 * d + 24)) / lanes

        self._e_scratch = per_thread(lambda: densities.new_scratch(d, dtype))
        self._m_scratch = per_thread(lambda: moments.new_scratch(d, dtype, is_diagonal))

    def expect(
        self, gaussians: Gaussians, about: np.ndarray, cutoffs: np.ndarray
    ) -> tuple[Moments, np.ndarray]:
        model = densities.prepare(gaussians, self._structure, cutoffs, self._dtype)
        sums, weights, log_likelihood = self._new_sums(), self._rows.weights, np.zeros(1)
        for span, X in self._batches():
            self._expect(X, model)
            logs = self._batch.log_densities[: len(X)]
            log_likelihood += (logs if weights is None else logs * weights[span]).sum()
            self._add(span, X, about, sums)
        return self._merged(sums, about), log_likelihood

    def weigh(self, start: int, responsibilities: np.ndarray, about: np.ndarray) -> Moments:
        sums = self._new_sums()
        for span, X in self._batches(start, start + len(responsibilities)):
            shares = responsibilities[span.start - start : span.stop - start]
            pairs, panels, lanes = self._cleared_pairs(len(X))
            pairs[panels, : self._k, lanes] = shares
            self._add(span, X, about, sums)
        return self._merged(sums, about)

    def weigh_labels(self, labels: np.ndarray, about: np.ndarray) -> Moments:
        sums = self._new_sums()
        for span, X in self._batches():
            pairs, panels, lanes = self._cleared_pairs(len(X))
            pairs[panels, labels[span], lanes] = 1
            self._add(span, X, about, sums)
        return self._merged(sums, about)

    def evaluate(self, gaussians: Gaussians, output: Output) -> np.ndarray:
        n, k, batch = self._rows.shape[0], self._k, self._batch
        model = densities.prepare(gaussians, self._structure, np.zeros(k), self._dtype)
        if output == "responsibilities":
            out = np.empty((n, k), self._rows.dtype)
        else:
            out = np.empty(n, np.int64 if output == "labels" else np.float64)
        for span, X in self._batches():
            self._expect(X, model)
            if output == "responsibilities":
                result = out[span]
                ranges = split_rows(len(X), 2 * k, CHUNK)
                for_each(lambda *rows, to=result: densities.spread(batch, *rows, to), ranges)
            else:
                out[span] = getattr(batch, output)[: len(X)]
        return out

    def _batches(
        self, first: int = 0, last: int | None = None
    ) -> Iterator[tuple[slice, np.ndarray]]:
        values = self._rows.values[first:last]
        for start, stop in row_blocks(len(values), len(self._batch.scale)):
            X = values[start:stop].astype(self._dtype, copy=False)
            yield slice(first + start, first + stop), frozen(X)

    def _expect(self, X: np.ndarray, model: Model) -> None:
        def expect(start: int, stop: int) -> None:
            densities.expect_chunks(X, start, stop, model, self._batch, self._e_scratch())

        for_each(expect, split_rows(len(X), self._row_cycles, CHUNK))

    def _cleared_pairs(self, n_rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Zeroed pairs by panel, for responsibilities that are given; each row's panel and lane."""
        pairs = self._batch.pairs.reshape(-1, *self._batch.pairs.shape[2:])
        pairs[: ceil_div(n_rows, pairs.shape[2])] = 0
        self._batch.scale[:n_rows], self._batch.scale[n_rows:] = 1, 0
        panels, lanes = np.divmod(np.arange(n_rows), pairs.shape[2])
        return pairs, panels, lanes

    def _new_sums(self) -> moments.Sums:
        k, width = self._k, self._second_shape[2]
        shapes = (
            (k,),
            (k, width),
            self._second_shape,
            (k if self._structure == "tied" else 0, width),
        )
        return moments.Sums(*(np.zeros((self._n_shards, *shape)) for shape in shapes))

    def _add(self, span: slice, X: np.ndarray, about: np.ndarray, sums: moments.Sums) -> None:
        if self._rows.weights is not None:
            self._batch.scale[: len(X)] *= self._rows.weights[span]
        about = frozen(about.astype(self._dtype, copy=False))

        is_tied = self._structure == "tied"
        kernel = moments.add_tied_moments if is_tied else moments.add_moments

        def add(shard: int, *ranges: int) -> None:
            own = moments.Sums(*(array[shard] for array in sums))
            kernel(X, *ranges, about, self._batch, own, self._m_scratch())

        shards = row_blocks(len(X), round_up(len(X) / self._n_shards, CHUNK))
        tasks: list[tuple[int, ...]] = [(shard, *rows) for shard, rows in enumerate(shards)]
        if not is_tied:  # Tied components share their sums, so they cannot be divided.
            n_threads = useful_threads(len(X) * self._row_cycles / 4)
            tasks = [(*task, left) for task in tasks for left in self._bands]
            parts = 1 if n_threads == 1 else ceil_div(4 * n_threads, len(tasks))
            groups = row_blocks(self._k, ceil_div(self._k, parts))
            tasks = [(*task, *group) for task in tasks for group in groups]
        for_each(add, tasks)

    def _merged(self, sums: moments.Sums, about: np.ndarray) -> Moments:
        d = self._rows.shape[1]
        counts, first, second, drifts = (
            array.sum(axis=0) if len(array) > 1 else array[0] for array in sums
        )
        if self._structure == "diag":
            second = second[:, 0, :d]
        else:
            second = second[:, :d, :d]
            second = np.where(np.tri(d, dtype=bool), second, second.mT)
        if self._structure == "tied":
            with single_threaded_blas():
                second = tied_second(second, drifts[:, :d], about, counts, np)
        return Moments(counts, np.ascontiguousarray(first[:, :d]), np.ascontiguousarray(second))
