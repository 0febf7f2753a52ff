"""Array API work in blocks: cache-sized and on the pool for the CPU, large and in turn for a GPU.

BLAS runs on one thread within a block, and blocks depend on shape and `working_memory` alone.
"""

from collections.abc import Callable
from threading import Lock

from gpu_unsup._core.blocks import ceil_div, row_blocks, working_memory
from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.bodies import bodies_for

Blocks = list[tuple[int, int]]


def blocks_for(device: Device, n_rows: int, bytes_per_row: int, least_rows: int = 1) -> Blocks:
    """Blocks of about equal size that suit the device, of `least_rows` if the budget allows."""
    bytes_per_row = max(1, bytes_per_row)
    liked = max(least_rows, bodies_for(device, "blocked").BLOCK_BYTES // bytes_per_row)
    size = max(1, min(liked, working_memory() // (8 * bytes_per_row)))
    if 0 < n_rows <= size:
        return [(0, n_rows)]
    return row_blocks(n_rows, ceil_div(n_rows, max(1, ceil_div(n_rows, size))))


def each_block(device: Device, work: Callable[[int, int], None], blocks: Blocks) -> None:
    """Call `work(start, stop)` for each block, in any order and perhaps at once."""
    bodies_for(device, "blocked").each_block(work, blocks)


def sum_blocks(device: Device, term: Callable[[int, int], Array], blocks: Blocks) -> Array:
    """The float64 sum, in the blocks' order, of the new arrays `term(start, stop)`."""
    xp, lock, early = device.xp, Lock(), {}
    total, turn = None, blocks[0][0]

    def add(start: int, stop: int) -> None:
        nonlocal total, turn
        early[start] = stop, term(start, stop)
        with lock:
            while turn in early:
                turn, ready = early.pop(turn)
                if total is None:
                    total = xp.astype(ready, xp.float64, copy=False)
                else:
                    total += ready

    each_block(device, add, blocks)
    return total


def cross_product(device: Device, block: Array) -> Array:
    """`block.T @ block`. Float32 sums run over a few thousand rows at most, given such blocks."""
    return bodies_for(device, "blocked").cross_product(block, device)
