"""The CPU's way with blocks."""

from collections.abc import Callable
from contextvars import copy_context

import numpy as np

from gpu_unsup._core.blas import single_threaded_blas
from gpu_unsup._core.device import Device
from gpu_unsup._core.pool import for_each

BLOCK_BYTES = 2**20


def each_block(work: Callable[[int, int], None], blocks: list[tuple[int, int]]) -> None:
    with single_threaded_blas():
        if len(blocks) == 1:
            work(*blocks[0])
            return
        context = copy_context()  # It holds NumPy's `errstate`.
        for_each(lambda *block: context.copy().run(work, *block), blocks)


def cross_product(block: np.ndarray, device: Device) -> np.ndarray:
    return block.T @ block  # NumPy sees the symmetry, and calls syrk.
