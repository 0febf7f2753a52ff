"""Complete and average linkage, whose heights pool the distances between two clusters' points."""

import math
from collections.abc import Iterator

import numpy as np

from gpu_unsup._algorithms.distances.blocks import distance_blocks
from gpu_unsup._algorithms.distances.pairwise import distance_matrix
from gpu_unsup._algorithms.hierarchy.clusters import FEW, FEWEST_QUERIES, Clusters, most_in_matrix
from gpu_unsup._core.blocks import row_blocks
from gpu_unsup._core.device import Array
from gpu_unsup._core.metric import Metric
from gpu_unsup.kernels.blocked import blocks_for
from gpu_unsup.kernels.distances import distances_to_all
from gpu_unsup.kernels.merging import Members, Runs, pool_distances, screens_members
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.take import take_rows

_FEWEST_COLUMNS = 2048
# What a GPU that is slow in float64 measures in a step of the host; pooling counts as columns.
_GPU_COLUMNS_PER_STEP, _COLUMNS_TO_POOL = 2048, 32


class Pooled(Clusters):
    """If `is_mapped`, the float64 `points` are those of a `Space`; otherwise, the rows."""

    def __init__(
        self, points: Rows, sizes: np.ndarray, method: str, metric: Metric, *, is_mapped: bool
    ) -> None:
        is_screened = is_mapped and screens_members(points.device)
        super().__init__(sizes, points.device, points if is_screened else None)
        self.method, self._metric, self._is_mapped = method, metric, is_mapped
        self._points, self._weights, self._codes = points, sizes, np.arange(len(sizes))
        self._sorted: Runs | None = None
        if is_mapped and not is_screened:
            self.few = FEW
            self.pairs_per_step = _GPU_COLUMNS_PER_STEP / (points.shape[1] + _COLUMNS_TO_POOL)

    @property
    def n_points(self) -> int:
        return len(self._codes)

    def members(self) -> Members:
        runs = Runs(*map(self.device.put, self._runs()))
        return Members(self._points.values, runs, self._metric.name, self.method == "complete")

    def merge(self, kept: np.ndarray, gone: np.ndarray) -> None:
        numbers = np.arange(len(self.sizes))
        numbers[gone] = kept
        self._codes, self._sorted = numbers[self._codes], None
        super().merge(kept, gone)

    def keep(self, live: np.ndarray) -> None:
        numbers = np.empty(len(self.sizes), np.int64)
        numbers[live] = np.arange(len(live))
        self._codes, self._sorted = numbers[self._codes], None
        super().keep(live)

    def heights(self, queries: np.ndarray) -> Array:
        offsets, shares = all_runs = self._runs()
        counts = offsets[queries + 1] - offsets[queries]
        own_offsets = np.cumulative_sum(counts, include_initial=True)
        chosen = np.repeat(offsets[queries] - own_offsets[:-1], counts) + np.arange(own_offsets[-1])
        own = take_rows(self._points, self.device.put(chosen))
        return self._pool(own, Runs(own_offsets, shares[chosen]), all_runs)

    def matrix(self) -> np.ndarray:
        if self.n_points > len(self.sizes):
            runs = self._runs()
            return self.device.read(self._pool(self._points, runs, runs))
        points, self.pairs_measured = self._points, self.pairs_measured + self.n_points**2
        if self._is_mapped:
            return self.device.read(distances_to_all(points, points.values, self._metric.name))
        heights = distance_matrix(points, None, self._metric, self.device.xp.float64)
        return self.device.read(self._checked(heights))

    def _runs(self) -> Runs:
        """Sort the points by cluster. Each weighs its share of the cluster; on the host."""
        if self._sorted is None:
            order = np.argsort(self._codes, stable=True)
            self._points = take_rows(self._points, self.device.put(order))
            self._codes, self._weights = self._codes[order], self._weights[order]
            counts = np.bincount(self._codes, minlength=len(self.sizes))
            offsets = np.cumulative_sum(counts, include_initial=True)
            self._sorted = Runs(offsets, self._weights / self.sizes[self._codes])
        return self._sorted

    def _pool(self, queries: Rows, runs: Runs, all_runs: Runs) -> Array:
        device, xp, largest = self.device, self.device.xp, self.method == "complete"
        heights = device.full((len(runs.offsets) - 1, len(self.sizes)), 0, xp.float64)
        for start, first, block in self._blocks(queries):
            self.pairs_measured += math.prod(block.shape)
            rows, row_runs = self._part_of(runs, start, block.shape[0])
            columns, column_runs = self._part_of(all_runs, first, block.shape[1])
            pooled = pool_distances(block, row_runs, column_runs, device, largest=largest)
            # Only a block's first run, along either axis, can have begun in an earlier block.
            earlier, join = heights[rows, columns], xp.maximum if largest else xp.add
            pooled[0, :] = join(pooled[0, :], earlier[0, :])
            pooled[1:, 0] = join(pooled[1:, 0], earlier[1:, 0])
            heights[rows, columns] = pooled
        return heights

    def _blocks(self, queries: Rows) -> Iterator[tuple[int, int, Array]]:
        """Blocks of distances, with their first query and point. Symmetry spares some of them."""
        points, n, m = self._points, self.n_points, queries.shape[0]
        if not self._is_mapped:
            blocks = distance_blocks(queries, points, self._metric, bytes_per_pair=24)
            yield from ((start, 0, self._checked(block)) for start, _, block in blocks)
            return
        height = min(m, 2 * FEWEST_QUERIES, 1 + most_in_matrix() // 3)
        width = blocks_for(self.device, n, 8 * height, _FEWEST_COLUMNS)[0][1]
        for start, stop in row_blocks(m, height):
            for first in range(start if queries is points else 0, n, width):
                own, others = (
                    queries.between(start, stop),
                    points.between(first, min(first + width, n)),
                )
                yield start, first, distances_to_all(own, others.values, self._metric.name)

    def _part_of(self, runs: Runs, start: int, count: int) -> tuple[slice, Runs]:
        """Which host `runs` have some of these positions, and those parts, on the device."""
        first, last = np.searchsorted(runs.offsets, [start, start + count - 1], "right").tolist()
        offsets = np.minimum(np.maximum(runs.offsets[first - 1 : last + 1] - start, 0), count)
        weights = runs.weights[start : start + count]
        return slice(first - 1, last), Runs(self.device.put(offsets), self.device.put(weights))

    def _checked(self, distances: Array) -> Array:
        xp = self.device.xp
        least, most = self.device.read(xp.stack([xp.min(distances), xp.max(distances)]))
        if not (least >= 0 and most < math.inf):
            raise ValueError(
                f"The metric {self._metric.name!r} gives distances from {least:.3g} to {most:.3g}. "
                "They must be finite and not negative: drop the rows for which it is undefined."
            )
        return distances
