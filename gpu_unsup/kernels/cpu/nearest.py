"""The CPU body of `nearest_centers`: which bounds to keep, and when."""

from collections.abc import Callable, Iterable

import numpy as np

from gpu_unsup._core.blocks import working_memory
from gpu_unsup.kernels.cpu.argmin import OUTWARDS, SMALLEST_BOUND, Scratch, label_afresh
from gpu_unsup.kernels.cpu.bounds import Drift, relabel
from gpu_unsup.kernels.cpu.compiling import frozen
from gpu_unsup.kernels.cpu.groups import consecutive_groups, nearby_groups, whole_tiles
from gpu_unsup.kernels.cpu.panels import lanes_for, new_list, new_panel
from gpu_unsup.kernels.cpu.pool import share, split_rows
from gpu_unsup.kernels.cpu.screen import Frame, Groups, Screen
from gpu_unsup.kernels.rows import Rows

_WIDEST_CHUNK = 1024
_DIRECT_COLUMNS = 4  # Up to here direct differences cost next to nothing more.
_MOST_CLOSE_CALLS = 0.05  # Past this share, direct differences are cheaper than settling.
_LEAST_CYCLES_FOR_BOUNDS = 500_000
_LEAST_GROUPS = 4
_GROUP_CYCLES = 48  # A smaller group would cost more in upkeep than it saves.
_MOST_GROUPS = 128
_MOST_SCREENED = 0.9  # Bounds that leave more than this share of the work do not pay.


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
        self._frame = Frame(rows)
        self._direct = d <= _DIRECT_COLUMNS
        self._row_cycles = _cycles(n_centers, d)

        lanes = lanes_for(np.float32)
        self._width = min(_WIDEST_CHUNK, -(-n // (8 * lanes)) * lanes)
        self._n_chunks = -(-n // self._width)
        self._labels = np.zeros(self._n_chunks * self._width, np.int32)

        # A row's upper bound and each of its groups take as much memory as its label.
        affordable_groups = working_memory() // self._labels.nbytes - 1
        worthwhile = repeated and n * self._row_cycles >= _LEAST_CYCLES_FOR_BOUNDS
        self._most_groups = affordable_groups if worthwhile else 0
        self._bounds: np.ndarray | None = None
        self._bounded_centers: np.ndarray | None = None  # What the bounds are valid for.
        self._passes_without_bounds, self._next_pause = 0, 1

        # Without bounds to keep, large groups still narrow the search in a close call.
        self._groups = consecutive_groups(n_centers, 4 * _group_size(n_centers, d, _MOST_GROUPS))

    def assign(self, centers: np.ndarray) -> np.ndarray:
        centers = np.array(centers)  # Kept until the next call, so not the caller's.
        if self._most_groups < 1 or self._passes_without_bounds > 0:
            self._passes_without_bounds -= 1
            self._label_afresh(centers, None)
        elif self._bounded_centers is None:
            self._start_bounds(centers)
        else:
            self._relabel(centers, self._bounded_centers)
        return self._labels[: len(self._X)]

    def _start_bounds(self, centers: np.ndarray) -> None:
        if self._bounds is None:
            self._groups = nearby_groups(centers, _group_size(*centers.shape, self._most_groups))
            self._bounds = self._new_bounds(self._n_chunks)
        self._label_afresh(centers, self._bounds)
        self._bounded_centers = centers

    def _new_bounds(self, n_chunks: int) -> np.ndarray:
        return np.zeros((n_chunks, self._groups.count + 1, self._width), np.float32)

    def _label_afresh(self, centers: np.ndarray, kept: np.ndarray | None) -> None:
        def task(start: int, stop: int, screen: Screen, scratch: Scratch) -> int:
            bounds = self._new_bounds(1) if kept is None else kept
            return label_afresh(self._X, start, stop, screen, self._labels, bounds, scratch)

        self._run(task, centers, self._row_cycles)
        self._share_screened = 1.0

    def _relabel(self, centers: np.ndarray, before: np.ndarray) -> None:
        drift = _drift(centers, before, self._groups, self._frame.scale)
        screened = []

        def task(start: int, stop: int, screen: Screen, scratch: Scratch) -> int:
            n_screened, n_close = relabel(
                self._X, start, stop, screen, drift, self._labels, self._bounds, scratch
            )
            screened.append(n_screened)
            return n_close

        upkeep = 1 + self._groups.count / 2
        self._run(task, centers, upkeep + self._row_cycles * max(self._share_screened, 0.05))
        self._share_screened = sum(screened) / (len(self._X) * self._groups.count)
        self._bounded_centers = centers
        if self._share_screened > _MOST_SCREENED:
            # Centres slow down as they converge, so bounds get another try, ever less often.
            self._passes_without_bounds = self._next_pause - 1
            self._next_pause *= 2
            if self._passes_without_bounds > 0:
                self._bounded_centers = None

    def _run(
        self, task: Callable[[int, int, Screen, Scratch], int], centers: np.ndarray, cycles: float
    ) -> None:
        """Run `task`, which returns its number of close calls, over all rows."""
        screen = self._frame.screen(centers, self._groups, direct=self._direct)

        def work(ranges: Iterable[tuple[int, int]]) -> None:
            nonlocal screen
            scratch = Scratch(new_panel(self._X.shape[1], np.float32), new_list(self._width))
            for start, stop in ranges:
                n_close = task(start, stop, screen, scratch)
                # Threads may race to switch; either tile gives the same labels.
                if not self._direct and n_close > _MOST_CLOSE_CALLS * (stop - start):
                    self._direct = True
                    screen = self._frame.screen(centers, self._groups, direct=True)

        share(work, split_rows(len(self._X), cycles, self._width))


def _drift(centers: np.ndarray, before: np.ndarray, groups: Groups, scale: float) -> Drift:
    step = centers - before
    lengths = np.sqrt(np.einsum("ij,ij->i", step, step))
    of_center = (lengths * (scale * (1 + OUTWARDS)) + SMALLEST_BOUND).astype(np.float32)
    by_slot = of_center[groups.center_in[: len(centers)]]
    return Drift(of_center, np.maximum.reduceat(by_slot, np.arange(0, len(centers), groups.size)))
