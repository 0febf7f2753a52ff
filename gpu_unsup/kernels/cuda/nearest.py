"""The body of `NearestCenters`: screens of rising precision, each for the rows the last left open.

Tensor cores (wide float32 only), then direct differences in the data's type, then float64. The
queues between them stay on the device, so the host never learns how many rows each stage took.
"""

import math
from typing import NamedTuple

from gpu_unsup._core.blocks import ceil_div, row_blocks, working_memory
from gpu_unsup._core.device import Array
from gpu_unsup.kernels.cuda.catalog import DIRECT_DEPTH, PACKED_CENTERS, SLAB, TILE_ROWS
from gpu_unsup.kernels.cuda.launching import Launcher, rows_of, threads_for, warps_for
from gpu_unsup.kernels.rows import Rows

# Narrower rows cost less than the reduction that follows them; the error bound's proof ends here.
TENSOR_COLUMNS = range(17, 2**16 + 1)
# With no more centres than this, one direct pass costs less than packing the rows for it.
_FEW_CENTERS = 32
# Shorter batches of packed rows would spend their time launching.
_FEWEST_PACKED_ROWS = 1024


class Packed(NamedTuple):
    """Points as packing.cuh describes them."""

    directions: Array  # uint32 pairs of halves, (points, padded d / 2)
    polars: Array  # float32, (points, 2)


class Queues(NamedTuple):
    """One batch's undecided rows; shortlist.cuh describes them."""

    counts: Array
    rivals: Array
    duels: Array
    for_full_scan: Array


def _packed_width(d: int) -> int:
    return ceil_div(d, SLAB) * SLAB // 2


def _rows_that_fit_packed(d: int) -> int:
    # A quarter of the budget is left to the centre update, which lives as long.
    return working_memory() * 3 // 4 // (4 * _packed_width(d))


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

    def __init__(self, rows: Rows, n_centers: int, batch_rows: int, repeated: bool) -> None:
        n, self._d = rows.shape
        self._device = device = rows.device
        self._launch = Launcher(device, rows.dtype)
        self._batch_rows = batch_rows
        fitting = _rows_that_fit_packed(self._d) if repeated else batch_rows
        held = n if n <= fitting else fitting // batch_rows * batch_rows
        self._slots = [
            self._allocate(stop - start, 2) for start, stop in row_blocks(held, batch_rows)
        ]
        self._slot_starts: list[int | None] = [None] * len(self._slots)
        self.centers = self._allocate(n_centers, PACKED_CENTERS)
        self.unproven = device.empty(batch_rows, device.xp.int32)
        self.origin = device.empty(self._d, device.xp.float32)
        self._launch("find_origin", warps_for(self._d), rows.values, n, self._d, self.origin)

    def label(self, X: Array, start: int, k: int, labels: Array, queues: Queues) -> None:
        """Screen the batch `X`, which begins at row `start`, against the first k packed centres."""
        n, d = X.shape
        slot = min(start // self._batch_rows, len(self._slots) - 1)
        packed = self._slots[slot]
        if self._slot_starts[slot] != start:
            blocks = self._launch.at_most_full(warps_for(n))
            self._launch("pack_rows", blocks, X, n, d, self.origin, *packed)
            self._slot_starts[slot] = start
        outputs = labels, queues.rivals, queues.counts, queues.duels, self.unproven
        blocks = ceil_div(n, TILE_ROWS)
        self._launch("screen_tensor", blocks, *packed, n, d, *self.centers, k, *outputs)

    def _allocate(self, points: int, multiple: int) -> Packed:
        device, points = self._device, ceil_div(points, multiple) * multiple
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
            launch.element == "float"
            and d in TENSOR_COLUMNS
            and (repeated or n_centers > _FEW_CENTERS)
            and _rows_that_fit_packed(d) >= min(n, _FEWEST_PACKED_ROWS)
        ):
            batch_rows = min(batch_rows, _rows_that_fit_packed(d))
            self._tensor = TensorScreen(rows, group_size, batch_rows, repeated)

        self._labels = device.empty(n, int32)
        self._later_labels = device.empty(batch_rows, int32) if len(self._groups) > 1 else None
        self._batches = [
            (start, rows_of(rows.values, start, stop), self._labels[start:stop])
            for start, stop in row_blocks(n, batch_rows)
        ]
        lists = (device.empty(batch_rows, int32) for _ in Queues._fields[1:])
        self._queues = Queues(device.empty(3, int32), *lists)
        self._rounded = device.empty((group_size, d), rows.dtype)
        self._norms = device.empty(group_size, rows.dtype)
        self._cutoff_terms = direct_cutoff_terms(d, launch.element)

    def assign(self, centers: Array) -> Array:
        # Back and forth, so that the batch packed last is still there.
        self._batches.reverse()
        for start, X, labels in self._batches:
            self._label(X, start, rows_of(centers, *self._groups[0]), labels)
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
        counts, rivals, duels, for_full_scan = self._queues
        rounded = self._rounded, self._norms

        packing = (tensor.origin, *tensor.centers) if tensor else (None, None, None)
        launch("prepare_centers", warps_for(k), centers, k, d, *rounded, *packing, counts)
        blocks, queued = ceil_div(n, TILE_ROWS), None
        if tensor:
            tensor.label(X, start, k, labels, self._queues)
            blocks, queued = launch.at_most_full(blocks), tensor.unproven
        inputs = X, n, d, queued, *rounded, k, *self._cutoff_terms
        launch("screen_direct", blocks, *inputs, labels, rivals, counts, duels, for_full_scan)

        # Sized for the worst case, in which every row ties three ways.
        close_calls = X, d, centers, k, rivals, counts, duels, for_full_scan
        for first, stop in row_blocks(n, launch.rows_per_launch(k * d, "double")):
            blocks = launch.at_most_full(warps_for(stop - first))
            launch("settle", blocks, *close_calls, first, stop, labels)
