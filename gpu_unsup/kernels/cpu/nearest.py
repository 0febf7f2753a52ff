"""The CPU body of `nearest_centers`: which bounds to keep, and when."""

import numpy as np

from gpu_unsup._core.blocks import ceil_div, round_up, working_memory
from gpu_unsup._core.pool import for_each, per_thread, split_rows
from gpu_unsup.kernels.cpu.argmin import Scratch
from gpu_unsup.kernels.cpu.bounds import label_rows
from gpu_unsup.kernels.cpu.compiling import frozen
from gpu_unsup.kernels.cpu.drift import N_FIGURES, NO_DRIFT, measure_drift
from gpu_unsup.kernels.cpu.groups import consecutive_groups, nearby_groups, whole_tiles
from gpu_unsup.kernels.cpu.panels import new_list, new_vectors, panel_lanes
from gpu_unsup.kernels.cpu.screen import Frame
from gpu_unsup.kernels.cpu.sketching import label_by_sketches
from gpu_unsup.kernels.rows import Rows

_WIDEST_CHUNK = 1024
_DIRECT_COLUMNS = 4  # Up to here direct differences cost next to nothing more.
_MOST_CLOSE_CALLS = 0.05  # Past this share, direct differences are cheaper than settling.
_LEAST_CYCLES_FOR_BOUNDS = 50_000
_LEAST_GROUPS = 4
_GROUP_CYCLES = 48  # A smaller group would cost more in upkeep than it saves.
_MOST_GROUPS = 128
_LEAST_ROWS_TO_SORT = 16  # For each centre. With fewer, finding nearby groups outlasts the fit.
_MOST_SCREENED = 0.9  # Bounds that leave more than this share of the work do not pay.
_PATIENCE = 5  # Passes in a row that may fail to pay; the first few usually do.


def _cycles(n_centers: int, n_columns: int) -> float:
    """Roughly what screening one row takes."""
    return whole_tiles(n_centers) * (n_columns + 4) / 16 + n_columns / 4 + 8


def _group_size(n_centers: int, n_columns: int, most_groups: int) -> int:
    size = whole_tiles(max(12, 16 * _GROUP_CYCLES / (n_columns + 4)))
    if n_centers < _LEAST_GROUPS * size:
        return whole_tiles(n_centers)
    return max(size, whole_tiles(n_centers / min(most_groups, _MOST_GROUPS)))


class NearestCenters:
    def __init__(self, rows: Rows, n_centers: int, repeated: bool) -> None:
        n, d = rows.shape
        self._X = frozen(rows.values)
        self._repeated, self._magnitude = repeated, rows.magnitude
        self._frame = Frame(rows)
        self._direct = d <= _DIRECT_COLUMNS
        self._row_cycles = _cycles(n_centers, d)

        lanes = panel_lanes(np.float32)
        self._width = min(_WIDEST_CHUNK, round_up(n / 8, lanes))
        self._n_chunks = ceil_div(n, self._width)
        self._labels = np.empty(self._n_chunks * self._width, np.int32)
        self._labels[n:] = 0
        width = self._width
        self._scratch = per_thread(
            lambda: Scratch(new_vectors(max(d, N_FIGURES), np.float32), new_list(width))
        )

        # A row's upper bound and each of its groups take as much memory as its label.
        affordable_groups = working_memory() // self._labels.nbytes - 1
        worthwhile = repeated and n * self._row_cycles >= _LEAST_CYCLES_FOR_BOUNDS
        self._most_groups = affordable_groups if worthwhile else 0
        self._bounds: np.ndarray | None = None
        self._bounded_centers: np.ndarray | None = None  # What the bounds are valid for.
        self._passes_without_bounds = self._n_failures = 0
        self._share_screened = 1.0

        # Without bounds to keep, large groups still narrow the search in a close call.
        self._groups = consecutive_groups(n_centers, 4 * _group_size(n_centers, d, _MOST_GROUPS))

    def attach(self, rows: Rows | None) -> None:
        """Carry on with another copy of the same rows, or let go of this one."""
        self._X = frozen(rows.values) if rows else np.empty(0)

    def assign(self, centers: np.ndarray) -> np.ndarray:
        centers = frozen(centers)
        labels = self._labels[: len(self._X)]
        if not self._repeated and label_by_sketches(self._X, centers, self._magnitude, labels):
            return labels
        if self._most_groups < 1 or self._passes_without_bounds > 0:
            self._passes_without_bounds -= 1
            self._label(centers, None, None)
        else:
            if self._bounds is None:
                k, size = (
                    len(centers),
                    _group_size(len(centers), centers.shape[1], self._most_groups),
                )
                sorts = len(labels) >= _LEAST_ROWS_TO_SORT * k
                self._groups = (
                    nearby_groups(centers, size) if sorts else consecutive_groups(k, size)
                )
                self._bounds = self._new_bounds(self._n_chunks)
            before, self._bounded_centers = self._bounded_centers, centers.copy()
            self._label(centers, before, self._bounds)
            if before is not None:
                self._pause_bounds_unless_they_pay()
        return labels

    def _new_bounds(self, n_chunks: int) -> np.ndarray:
        return np.zeros((n_chunks, self._groups.n_groups + 1, self._width), np.float32)

    def _pause_bounds_unless_they_pay(self) -> None:
        self._n_failures = self._n_failures + 1 if self._share_screened > _MOST_SCREENED else 0
        if self._n_failures >= _PATIENCE:
            # Centres slow down as they converge, so bounds get another try, ever less often.
            self._passes_without_bounds = 2 ** (self._n_failures - _PATIENCE + 1)
            self._bounded_centers = None

    def _label(
        self, centers: np.ndarray, before: np.ndarray | None, kept: np.ndarray | None
    ) -> None:
        """`kept` receives the bounds, and holds any that are valid for the centres `before`."""
        n, n_groups = len(self._X), self._groups.n_groups
        screen = self._frame.screen(centers, self._groups, direct=self._direct)
        drift = NO_DRIFT if before is None else measure_drift(screen, before, n_groups, n)

        def label(start: int, stop: int) -> int:
            nonlocal screen
            if self._direct and not screen.direct:
                screen = self._frame.screen(centers, self._groups, direct=True)
            bounds = self._new_bounds(1) if kept is None else kept
            n_screened, n_close = label_rows(
                self._X, start, stop, screen, drift, self._labels, bounds, self._scratch()
            )
            # Threads may race to switch; either tile gives the same labels.
            if n_close > _MOST_CLOSE_CALLS * (stop - start):
                self._direct = True
            return n_screened

        expected = 1.0 if drift is NO_DRIFT else max(self._share_screened, 0.05)
        ranges = split_rows(n, 1 + n_groups / 2 + expected * self._row_cycles, self._width)
        self._share_screened = sum(for_each(label, ranges)) / (n * n_groups)
