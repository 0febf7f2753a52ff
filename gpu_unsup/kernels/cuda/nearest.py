"""The body of `NearestCenters`: screens of rising precision, each for the rows the last left open.

Tensor cores (wide rows only), then direct differences in the data's type, then float64. The
queues between them stay on the device, so the host never learns how many rows each stage took.
"""

import math
from typing import NamedTuple, cast

from gpu_unsup._core.blocks import ceil_div, round_up, row_blocks, working_memory
from gpu_unsup._core.cuda import CudaDevice
from gpu_unsup._core.device import Array
from gpu_unsup.kernels.cuda.catalog import (
    DIRECT_DEPTH,
    PACKED_CENTERS,
    SLAB,
    TILE_ROWS,
    WARP,
    constant,
)
from gpu_unsup.kernels.cuda.launching import Launcher, rows_of, threads_for, warps_for
from gpu_unsup.kernels.rows import FLOAT32_RANGE, Rows

# Narrower rows cost less than the reduction that follows them; the error bound's proof ends here.
TENSOR_COLUMNS = range(8, 2**16 + 1)
# With no more centres than this, one direct pass costs less than packing the rows for it.
_FEW_CENTERS = 32
# Nor is a pass of no more steps than this worth three more launches.
_FEW_STEPS = 2**28
# Shorter batches of packed rows would spend their time launching.
_FEWEST_PACKED_ROWS = 1024
_PACKING_LANES = constant("prepare.cu", "PACKING_LANES")
_SHORT_COLUMNS = SLAB * constant("screen_tensor.cu", "SHORT_SLABS")
_MEDIUM_COLUMNS = SLAB * constant("screen_tensor.cu", "MEDIUM_SLABS")
_NARROW_COLUMNS = constant("screen_direct.cu", "NARROW_COLUMNS")
_QUEUES = constant("shortlist.cuh", "QUEUES")
_LEADER_WORDS = constant("screen_direct.cu", "LEADER_WORDS")
_OTHER_BYTES_PER_ROW = 64  # What else a fit may come to hold.


class Packed(NamedTuple):
    """Points as packing.cuh describes them."""

    directions: Array  # uint32 pairs of halves, (points, padded d / 2)
    polars: Array  # float32, (points, 2)


def _packed_width(d: int) -> int:
    return ceil_div(d, SLAB) * SLAB // 2


def _rows_that_fit_packed(d: int) -> int:
    # A quarter of the budget is left to the centre update, which lives as long.
    return working_memory() * 3 // 4 // (4 * _packed_width(d))


def _rows_to_keep_packed(rows: Rows) -> int:
    """Keeping more than the budget allows changes no label, so half of any idle memory serves."""
    n, d = rows.shape
    if n <= (budgeted := _rows_that_fit_packed(d)):
        return n
    idle = cast(CudaDevice, rows.device).free_bytes() - working_memory() - n * _OTHER_BYTES_PER_ROW
    return max(budgeted, idle // 2 // (4 * _packed_width(d)))


def direct_cutoff_terms(d: int, element: str) -> tuple[float, float, float]:
    """`growth`, `per_norm` and `underflow` for screen_direct; docs/cuda.md derives them."""
    unit, smallest = (2.0**-24, 2.0**-126) if element == "float" else (2.0**-53, 2.0**-1022)
    growth = math.exp((DIRECT_DEPTH + 16 + d / DIRECT_DEPTH) * unit + (d + 4) * 2.0**-53)
    per_norm = 2.5 * unit if element == "float" else 0.0
    return growth, per_norm, 8 * math.sqrt(d * smallest)


class TensorScreen:
    """The first stage, and the half-precision copy of the rows that it reads.

    The copy is held in slots of one batch each. Batches beyond the last slot take turns in it.
    """

    def __init__(self, rows: Rows, n_centers: int, batch_rows: int, fitting: int) -> None:
        n, self._d = rows.shape
        self._device = device = rows.device
        self._launch = Launcher(device, rows.dtype)
        self._batch_rows = batch_rows
        held = n if n <= fitting else fitting // batch_rows * batch_rows
        self._slots = [
            self._allocate(stop - start, 2) for start, stop in row_blocks(held, batch_rows)
        ]
        self._slot_starts: list[int | None] = [None] * len(self._slots)
        self.centers = self._allocate(n_centers, PACKED_CENTERS)
        self.origin = device.empty(self._d, rows.dtype)
        self._launch(
            "find_origin", warps_for(self._d), rows.values, n, self._d, WARP // 2, self.origin
        )

    def label(self, X: Array, start: int, k: int, outputs: tuple) -> None:
        """Screen the batch `X`, which begins at row `start`, against the first k packed centres."""
        n, d = X.shape
        slot = min(start // self._batch_rows, len(self._slots) - 1)
        packed = self._slots[slot]
        if self._slot_starts[slot] != start:
            blocks = self._launch.at_most_full(threads_for(n * _PACKING_LANES))
            self._launch("pack_rows", blocks, X, n, d, self.origin, *packed)
            self._slot_starts[slot] = start
        size = "_short" if d <= _SHORT_COLUMNS else "_medium" if d <= _MEDIUM_COLUMNS else ""
        blocks = ceil_div(n, TILE_ROWS)
        self._launch(f"screen_tensor{size}", blocks, *packed, n, d, *self.centers, k, *outputs)

    def _allocate(self, points: int, multiple: int) -> Packed:
        device, points = self._device, round_up(points, multiple)
        directions = device.empty((points, _packed_width(self._d)), device.xp.uint32)
        return Packed(directions, device.empty((points, 2), device.xp.float32))


class NearestCenters:
    def __init__(self, rows: Rows, n_centers: int, repeated: bool) -> None:
        n, d = rows.shape
        device, int32 = rows.device, rows.device.xp.int32
        self._launch = launch = Launcher(device, rows.dtype)
        self._groups, batch_rows = launch.tile_spans(n_centers, d)
        group_size, batch_rows = self._groups[0][1], min(n, batch_rows)

        self._tensor = None
        if (
            d in TENSOR_COLUMNS
            and (rows.magnitude == 0 or FLOAT32_RANGE[0] <= rows.magnitude <= FLOAT32_RANGE[1])
            and (repeated or (n_centers > _FEW_CENTERS and n * n_centers * d > _FEW_STEPS))
        ):
            fitting = _rows_to_keep_packed(rows) if repeated else _rows_that_fit_packed(d)
            if fitting >= min(n, _FEWEST_PACKED_ROWS):
                batch_rows = min(batch_rows, fitting)
                held = fitting if repeated else batch_rows
                self._tensor = TensorScreen(rows, group_size, batch_rows, held)

        self._labels = device.empty(n, int32)
        self._later_labels = device.empty(batch_rows, int32) if len(self._groups) > 1 else None
        self._batches = [
            (start, rows_of(rows.values, start, stop), self._labels[start:stop])
            for start, stop in row_blocks(n, batch_rows)
        ]
        padded = round_up(group_size, PACKED_CENTERS)
        self._rounded = launch.empty((padded, d)), launch.empty(padded)
        self._cutoff_terms = direct_cutoff_terms(d, launch.element)

        every_task = ceil_div(batch_rows, TILE_ROWS) * ceil_div(group_size, WARP)
        self._most_tasks = min(every_task, 4 * launch.device.multiprocessors)
        self._found = device.empty(self._most_tasks * TILE_ROWS * _LEADER_WORDS, device.xp.int64)
        # As shortlist.cuh lays them out. Centres are parted only where a tile gets two tasks.
        n_places = (_QUEUES + 1) * batch_rows
        n_counters = _QUEUES + self._most_tasks // 2 * TILE_ROWS
        queues = device.empty(n_places + n_counters, int32)
        self._queues, self._counters = (queues, batch_rows), (queues[n_places:], n_counters)
        # Sized for the worst case, in which every row ties three ways.
        self._settled_rows = launch.rows_per_launch(group_size * d, "double")

    def assign(self, centers: Array) -> Array:
        leading = centers if len(self._groups) == 1 else rows_of(centers, *self._groups[0])
        # Back and forth, so that the batch packed last is still there.
        self._batches.reverse()
        for start, X, labels in self._batches:
            self._label(X, start, leading, labels)
            for first, stop in self._groups[1:]:
                later = self._later_labels
                self._label(X, start, rows_of(centers, first, stop), later)
                blocks = threads_for(X.shape[0])
                self._launch("join_labels", blocks, X, *X.shape, centers, first, later, labels)
        return self._labels

    def _label(self, X: Array, start: int, centers: Array, labels: Array) -> None:
        """Label one batch of rows with one group of centres."""
        launch, tensor = self._launch, self._tensor
        (n, d), k = X.shape, centers.shape[0]
        packing = (tensor.origin, *tensor.centers) if tensor else (None, None, None)
        blocks = warps_for(round_up(k, PACKED_CENTERS))
        launch("prepare_centers", blocks, centers, k, d, *self._rounded, *packing, *self._counters)

        outputs = labels, *self._queues
        direct = X, n, d, *self._rounded, k, *self._cutoff_terms, *outputs
        parts = self._most_tasks, self._found
        if tensor:
            tensor.label(X, start, k, outputs)
            launch("screen_direct", self._most_tasks, *direct, True, *parts)
        elif d > _NARROW_COLUMNS:
            blocks = max(ceil_div(n, TILE_ROWS), self._most_tasks)
            launch("screen_direct", blocks, *direct, False, *parts)
        else:
            launch("screen_narrow", ceil_div(n, TILE_ROWS), *direct)

        for first, stop in row_blocks(n, self._settled_rows):
            blocks = launch.at_most_full(warps_for(stop - first))
            launch("settle", blocks, X, d, centers, k, *outputs, first, stop)
