"""Moments summed over batches of rows, in the slots that moments.cu describes."""

from typing import Any, NamedTuple

from gpu_unsup._core.blocks import ceil_div, round_up
from gpu_unsup._core.device import Array
from gpu_unsup.kernels.cuda.catalog import (
    BLENDED_COLUMNS,
    CARRY_ROWS,
    CELL_COLUMNS,
    GROUP_BYTES,
    SIDE_BYTES,
    WARP,
    constant,
)
from gpu_unsup.kernels.cuda.launching import (
    Launcher,
    lanes_for,
    threads_for,
    warps_for,
)
from gpu_unsup.kernels.mixture import Moments, Structure
from gpu_unsup.kernels.tied import tied_second

# Several rounds of the largest card, so that unequal segments even out. It fixes the order of the
# sums, and so must not follow the card at hand.
WANTED_WARPS = 8192
_SLOTS_PER_LANE = 8
_SIFTING_COST = 0.05  # Of a row, where adding it to a cell costs 1.
_RUN_BYTES = constant("runs.cuh", "RUN_BYTES")


class Normaliser(NamedTuple):
    """What `sum_squares` needs to take distances for shares. With the defaults it takes shares."""

    scales: Array | None = None
    heights: Array | None = None
    cutoffs: Array | None = None
    largest: float = 0.0


def padded_width(launch: Launcher, d: int) -> int:
    """The length of a row of d values, in whole runs."""
    return round_up(d, _RUN_BYTES // launch.itemsize)


def add_slots(launch: Launcher, partials: Array, d: int, products: bool, *outputs: Array) -> None:
    """Fill counts, first and second moments from `partials`, of shape (slots, k, sums, cells)."""
    slots, k, sums, cells = partials.shape
    width = lanes_for(ceil_div(slots, _SLOTS_PER_LANE))
    blocks = threads_for(k * (1 + d + (d * d if products else d)) * width)
    launch("finish_moments", blocks, partials, slots, width, k, sums, cells, d, products, *outputs)


def _strip_width(cells: int) -> int:
    """The products' cells to a warp. Narrower strips may idle fewer lanes, but each sifts anew."""
    widths = [min(cells, WARP // abreast) for abreast in (1, 2, 3)]
    return min(widths, key=lambda w: ceil_div(cells, w) * (1 / (WARP // w) + _SIFTING_COST))


class _Slots:
    """The partial sums of one kernel: at most `most_bytes` of them, or else one slot."""

    def __init__(
        self, launch: Launcher, function: str, k: int, d: int, pitch: int, most_bytes: int
    ) -> None:
        self._launch, self._function, self._k, self._d = launch, function, k, d
        self._are_products = function == "sum_products"
        if self._are_products:
            side = SIDE_BYTES // launch.itemsize
            period = ceil_div(d, side)
            groups, cells, sums = k, period * (period + 1) // 2, 1 + side * (1 + side)
            steps_per_row = side * (side + 4) // 2
        else:
            group = GROUP_BYTES // launch.itemsize
            groups, cells = ceil_div(k, group), ceil_div(d, CELL_COLUMNS)
            sums = 1 + 2 * CELL_COLUMNS
            steps_per_row = 2 * group * CELL_COLUMNS + group
        self._width = _strip_width(cells) if self._are_products else min(cells, WARP)
        self._warps_per_slot = groups * ceil_div(cells, self._width)
        slot_bytes = 8 * k * sums * cells
        slots = min(ceil_div(WANTED_WARPS, self._warps_per_slot), most_bytes // slot_bytes)
        self._segment_rows = round_up(ceil_div(pitch, max(1, slots)), CARRY_ROWS)
        self._steps = steps_per_row * self._segment_rows // (WARP // self._width)
        shape = ceil_div(pitch, self._segment_rows), k, sums, cells
        self._partials = launch.device.full(shape, 0.0, launch.device.xp.float64)

    def add(
        self, tables: tuple[Array, ...], n: int, shares: Array, about: Array | None, *more: Any
    ) -> None:
        blocks = warps_for(ceil_div(n, self._segment_rows) * self._warps_per_slot)
        inputs = *tables, n, self._d, shares, shares.shape[-1], self._k, about
        plan = self._width, self._segment_rows, self._partials
        self._launch.in_turns(self._function, blocks, self._steps, *inputs, *plan, *more)

    def total(self) -> Moments:
        k, d, device = self._k, self._d, self._launch.device
        shapes = (k,), (k, d), (k, d, d) if self._are_products else (k, d)
        moments = Moments(*(device.empty(shape, device.xp.float64) for shape in shapes))
        add_slots(self._launch, self._partials, d, self._are_products, *moments)
        return moments


class MomentSums:
    """Running moments about float64 points, for batches of at most `pitch` rows."""

    def __init__(
        self, launch: Launcher, structure: Structure, about: Array, pitch: int, most_bytes: int
    ) -> None:
        (k, d), xp = about.shape, launch.device.xp
        self._launch, self._structure, self._about, self._blended = launch, structure, about, None
        self._points = xp.astype(about, launch.dtype)
        if padding := padded_width(launch, d) - d:
            zeros = launch.device.full((k, padding), 0.0, launch.dtype)
            self._points = xp.concat([self._points, zeros], axis=1)
        if structure == "tied":
            most_bytes //= 2
            self._blended = _Slots(launch, "sum_products", 1, d, pitch, most_bytes)
            self._totals = launch.empty(pitch)
        function = {"full": "sum_products", "diag": "sum_squares", "tied": "sum_drifts"}[structure]
        self._by_component = _Slots(launch, function, k, d, pitch, most_bytes)

    def add(
        self,
        X: Array,
        n: int,
        shares: Array,
        spare: Array | None,
        normaliser: Normaliser | None = None,
    ) -> None:
        """Take in n padded rows. Tied components need `spare`, as large as `X`."""
        d, points = self._about.shape[1], self._points
        if self._blended is None:
            more = (normaliser or Normaliser()) if self._structure == "diag" else ()
            self._by_component.add((X,), n, shares, points, *more)
            return
        k, blocks = points.shape[0], warps_for(ceil_div(n, WARP) * ceil_div(d, BLENDED_COLUMNS))
        inputs = X, n, d, shares, shares.shape[-1], k, points
        steps = 2 * k * BLENDED_COLUMNS
        self._launch.in_turns("blend_gaps", blocks, steps, *inputs, self._totals, spare)
        self._by_component.add((X, spare), n, shares, points)
        self._blended.add((spare,), n, self._totals, None)

    def total(self) -> Moments:
        if self._blended is None:
            return self._by_component.total()
        xp, (counts, first, drifts) = self._launch.device.xp, self._by_component.total()
        blended = self._blended.total().second
        return Moments(counts, first, tied_second(blended, drifts, self._about, counts, xp))
