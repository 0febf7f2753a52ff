"""Every kernel instantiation in the `.cu` files, and the sizes fixed in those sources."""

import re
from collections.abc import Iterator
from pathlib import Path

from gpu_unsup._core.cuda_source import Kernel, read_constant, read_source

_FOLDER = Path(__file__).resolve().parent
_DECLARATION = re.compile(
    r"^(template <typename T>(?:  // (float|double) only)?\n)?"
    r"__global__ void\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)",
    re.MULTILINE,
)


def _kernels_in(path: Path) -> Iterator[Kernel]:
    """A template is built for float and double, unless its line ends in `// float only`."""
    for template, only, function in _DECLARATION.findall(path.read_text(encoding="utf-8")):
        elements = [only] if only else ["float", "double"] if template else [None]
        yield from (Kernel(path, function, element) for element in elements)


KERNELS = {
    (kernel.function, kernel.element): kernel
    for path in sorted(_FOLDER.glob("*.cu"))
    for kernel in _kernels_in(path)
}


def constant(file: str, name: str) -> int:
    return read_constant(read_source(_FOLDER / file), name)


THREADS = constant("common.cuh", "THREADS")
WARP = constant("common.cuh", "WARP")
TILE_ROWS = constant("tiling.cuh", "TILE_ROWS")
DIRECT_DEPTH = constant("direct_tile.cuh", "DIRECT_DEPTH")
PACKED_CENTERS = constant("packing.cuh", "PACKED_CENTERS")
SLAB = constant("packing.cuh", "SLAB")
STRETCH = constant("means.cu", "STRETCH")
TRIALS_PER_PASS = constant("seeding.cu", "TRIALS_PER_PASS")
PANEL = constant("whitening.cu", "PANEL")
THREAD_BYTES = constant("whitening.cu", "THREAD_BYTES")
SHARES_PER_THREAD = constant("responsibilities.cu", "SHARES_PER_THREAD")
SIDE_BYTES = constant("moments.cu", "SIDE_BYTES")
GROUP_BYTES = constant("moments.cu", "GROUP_BYTES")
CELL_COLUMNS = constant("moments.cu", "CELL_COLUMNS")
BLENDED_COLUMNS = constant("blending.cu", "BLENDED_COLUMNS")
CARRY_ROWS = constant("moments.cu", "CARRY_ROWS")
PIVOTS = constant("factors.cu", "PIVOTS")
