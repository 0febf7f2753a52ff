"""Choosing a kernel's instantiation, sizing its grid, and keeping each launch short."""

from typing import Any, cast

from gpu_unsup._core.blocks import ceil_div, round_up, row_blocks
from gpu_unsup._core.cuda import CudaDevice
from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.cuda.catalog import KERNELS, THREADS, TILE_ROWS, WARP

# A step is one column of one pair of points. One multiprocessor of a consumer card (64 float32 or
# 2 float64 operations a clock, at 1.5 GHz) takes these many steps in about a fifth of a second.
STEPS_PER_LAUNCH = {"float": 2**33, "double": 2**28}
# Kernels count the rows of one launch in 32 bits, and their queues hold that many.
MOST_ROWS_PER_LAUNCH = 2**24
_SMALL_CARD = 16  # Multiprocessors


def threads_for(items: int) -> int:
    """The blocks that give each of `items` a thread."""
    return ceil_div(items, THREADS)


def warps_for(items: int) -> int:
    """The blocks that give each of `items` a warp."""
    return threads_for(items * WARP)


def lanes_for(items: int) -> int:
    """The least power of two, up to a warp, that gives each of `items` a lane."""
    return min(WARP, 1 << (items - 1).bit_length())


def rows_of(array: Array | None, start: int, stop: int) -> Any:
    return None if array is None else array[start:stop, ...]


class Launcher:
    """Launches the catalogue's kernels by name, for data of one dtype on one device."""

    def __init__(self, device: Device, dtype: Any) -> None:
        self.device, self.dtype = cast(CudaDevice, device), dtype
        self.element = "float" if dtype == device.xp.float32 else "double"
        self.itemsize = 4 if self.element == "float" else 8

    def __call__(self, function: str, blocks: int, *arguments: Any) -> None:
        kernel = KERNELS.get((function, self.element)) or KERNELS[function, None]
        self.device.launch(kernel, blocks, *arguments)

    def empty(self, shape: int | tuple[int, ...]) -> Array:
        return self.device.empty(shape, self.dtype)

    def float64_steps(self, steps: int) -> int:
        """The steps in the data's type that take as long as these in float64."""
        return steps * STEPS_PER_LAUNCH[self.element] // STEPS_PER_LAUNCH["double"]

    def in_turns(self, function: str, blocks: int, steps_per_thread: int, *arguments: Any) -> None:
        """Split a grid over short launches. The kernel's first parameter is `first_block`."""
        for first, stop in row_blocks(blocks, self.rows_per_launch(THREADS * steps_per_thread)):
            self(function, stop - first, first, *arguments)

    def at_most_full(self, blocks: int) -> int:
        """A grid for a kernel that strides: more blocks than fill the card would only cost."""
        return min(blocks, 16 * self.device.multiprocessors)

    def rows_per_launch(
        self, steps_per_row: int, element: str | None = None, *, on_any_card: bool = False
    ) -> int:
        """How many rows one launch may take, working in `element` or else the data's type.

        Batches that order a sum must be the same `on_any_card`.
        """
        multiprocessors = _SMALL_CARD if on_any_card else self.device.multiprocessors
        steps = STEPS_PER_LAUNCH[element or self.element] * multiprocessors
        return max(1, min(steps // steps_per_row, MOST_ROWS_PER_LAUNCH))

    def tile_spans(self, k: int, d: int) -> tuple[list[tuple[int, int]], int]:
        """Groups of centres, and a number of rows, that make a short launch of the tiling.

        A block visits a whole group, and two blocks should fit in a multiprocessor's time.
        """
        groups = row_blocks(k, STEPS_PER_LAUNCH[self.element] // (2 * TILE_ROWS * d))
        padded_group = round_up(groups[0][1], WARP)
        return groups, self.rows_per_launch(padded_group * d)
