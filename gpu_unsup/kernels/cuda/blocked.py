"""A GPU's way with blocks."""

from collections.abc import Callable

from gpu_unsup._core.device import Array, Device

BLOCK_BYTES = 2**29
_ROWS_PER_SUM = 4096


def each_block(work: Callable[[int, int], None], blocks: list[tuple[int, int]]) -> None:
    for block in blocks:
        work(*block)


def cross_product(block: Array, device: Device) -> Array:
    """A batch of short products keeps float32 sums short, and fills the card with few columns."""
    xp, (n, d) = device.xp, block.shape
    whole = n - n % _ROWS_PER_SUM
    if n <= _ROWS_PER_SUM or d > _ROWS_PER_SUM:
        return block.T @ block
    batch = xp.reshape(block[:whole, :], (-1, _ROWS_PER_SUM, d))
    total = xp.sum(batch.mT @ batch, axis=0, dtype=xp.float64)
    if whole < n:
        total += block[whole:, :].T @ block[whole:, :]
    return total
