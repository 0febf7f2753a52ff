"""The body of `csr_pairs`."""

from typing import Any

from gpu_unsup._core.device import Array
from gpu_unsup.kernels.cuda.launching import Launcher, threads_for
from gpu_unsup.kernels.rows import Rows


class CsrPairs:
    def __init__(self, queries: Rows, rows: Rows, metric: int) -> None:
        self._queries, self._rows, self._metric = queries.values, rows.values, metric
        self._device = rows.device

    def block(self, start: int, stop: int, dtype: Any) -> Array:
        queries, rows, n = self._queries, self._rows, self._rows.shape[0]
        launch = Launcher(self._device, dtype)
        distances = launch.empty((stop - start, n))
        # The host does not know these rows' lengths, so it goes by the averages.
        steps = 4 * sum(1 + matrix.data.size // matrix.shape[0] for matrix in (queries, rows))
        sides = queries.data, queries.indices, queries.indptr[start : stop + 1], *rows[:3]
        arguments = *sides, n, distances.size, self._metric, distances
        blocks = threads_for(distances.size)
        launch.in_turns("measure_csr_pairs", blocks, launch.float64_steps(steps), *arguments)
        return distances
