"""Moments summed over batches of rows, in the slots that moments.cu describes."""

from gpu_unsup._core.blocks import ceil_div, round_up
from gpu_unsup._core.device import Array
from gpu_unsup.kernels.cuda.catalog import (
    BLENDED_COLUMNS,
    CARRY_ROWS,
    CELL_COLUMNS,
    GROUP_BYTES,
    SIDE_BYTES,
    WARP,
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


def add_slots(launch: Launcher, partials: Array, d: int, period: int, *outputs: Array) -> None:
    """Fill counts, first and second moments from `partials`, of shape (slots, k, size)."""
    slots, k, size = partials.shape
    width = lanes_for(ceil_div(slots, _SLOTS_PER_LANE))
    blocks = threads_for(k * size * width)
    launch("finish_moments", blocks, partials, slots, width, k, d, period, *outputs)


class _Slots:
    """The partial sums of one kernel: at most `most_bytes` of them, or else one slot."""

    def __init__(
        self, launch: Launcher, function: str, k: int, d: int, pitch: int, most_bytes: int
    ) -> None:
        self._launch, self._function, self._k, self._d = launch, function, k, d
        if function == "sum_products":
            side = SIDE_BYTES // launch.itemsize
            self._period = ceil_div(d, side)
            groups, cells, size = k, self._period * (self._period + 1) // 2, 1 + d + d * d
            steps_per_row = side * (side + 4) // 2
        else:
            self._period, group = 0, GROUP_BYTES // launch.itemsize
            groups, cells, size = ceil_div(k, group), ceil_div(d, CELL_COLUMNS), 1 + 2 * d
            steps_per_row = 2 * group * CELL_COLUMNS + group
        self._warps_per_slot = groups * ceil_div(cells, WARP)
        slots = min(ceil_div(WANTED_WARPS, self._warps_per_slot), most_bytes // (8 * k * size))
        self._segment_rows = round_up(ceil_div(pitch, max(1, slots)), CARRY_ROWS)
        self._steps = steps_per_row * self._segment_rows // max(1, WARP // cells)
        shape = ceil_div(pitch, self._segment_rows), k, size
        self._partials = launch.device.full(shape, 0.0, launch.device.xp.float64)

    def add(self, tables: tuple[Array, ...], n: int, shares: Array, about: Array | None) -> None:
        blocks = warps_for(ceil_div(n, self._segment_rows) * self._warps_per_slot)
        inputs = *tables, n, self._d, shares, shares.shape[-1], self._k, about, self._segment_rows
        self._launch.in_turns(self._function, blocks, self._steps, *inputs, self._partials)

    def total(self) -> Moments:
        k, d, device = self._k, self._d, self._launch.device
        shapes = (k,), (k, d), (k, d, d) if self._period else (k, d)
        moments = Moments(*(device.empty(shape, device.xp.float64) for shape in shapes))
        add_slots(self._launch, self._partials, d, self._period, *moments)
        return moments


class MomentSums:
    """Running moments about float64 points, for batches of at most `pitch` rows."""

    def __init__(
        self, launch: Launcher, structure: Structure, about: Array, pitch: int, most_bytes: int
    ) -> None:
        k, d = about.shape
        self._launch, self._about, self._blended = launch, about, None
        self._points = launch.device.xp.astype(about, launch.dtype, copy=False)
        if structure == "tied":
            most_bytes //= 2
            self._blended = _Slots(launch, "sum_products", 1, d, pitch, most_bytes)
            self._totals = launch.empty(pitch)
        function = {"full": "sum_products", "diag": "sum_squares", "tied": "sum_drifts"}[structure]
        self._by_component = _Slots(launch, function, k, d, pitch, most_bytes)

    def add(self, X: Array, shares: Array, spare: Array | None) -> None:
        """Take in a batch. Tied components need `spare`, with room for as many values as `X`."""
        (n, d), points = X.shape, self._points
        if self._blended is None:
            self._by_component.add((X,), n, shares, points)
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
