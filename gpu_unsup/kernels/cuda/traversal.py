"""Running a search of the tree to its end, in short launches. See `traversal.cuh`."""

import math
from typing import Any, NamedTuple

from gpu_unsup._core.blocks import ceil_div
from gpu_unsup.kernels.cuda import launching
from gpu_unsup.kernels.cuda.catalog import THREADS, constant
from gpu_unsup.kernels.cuda.tree import LEAF, Points, Tree

_PAUSES, _TILES, _STEPS, _BOOKMARK_WORDS = (
    constant("traversal.cuh", name) for name in ("PAUSES", "TILES", "STEPS", "BOOKMARK_WORDS")
)
BLOCKS_PER_MULTIPROCESSOR = 4


class Work(NamedTuple):
    tiles: int
    steps: int


def traverse(
    function: str,
    tree: Tree,
    queries: Points,
    *arguments: Any,
    parts: int = 1,
    visits: range | None = None,
) -> Work:
    """Launch a kernel whose own parameters are `arguments`. The host waits for each launch.

    Each query gets a result for each of `parts`, a power of two. The tree's own points may make
    only some `visits`: the first 2^h are to the leaves of their subtree of height h.
    """
    launch, device, xp = tree.launch, tree.launch.device, tree.device.xp
    m, visits = queries.rows.shape[0], visits or range(1 << tree.levels)
    blocks = launching.warps_for(ceil_div(m, LEAF) * parts)
    blocks = min(blocks, BLOCKS_PER_MULTIPROCESSOR * device.multiprocessors)
    budget = launching.STEPS_PER_LAUNCH[launch.element] / (BLOCKS_PER_MULTIPROCESSOR * THREADS)
    search = (
        *(*tree.points[:4], tree.n, *queries[:4], m, tree.d, tree.metric, *_margin(tree)),
        *(tree.boxes, tree.width, queries.guides, queries.pads),
        *(tree.levels, visits.start, len(visits) // parts, parts, queries is tree.points, budget),
    )
    bookmarks = device.empty((blocks * THREADS, _BOOKMARK_WORDS), xp.int64)
    counters, pauses = device.full(_STEPS + 1, 0, xp.uint64), 0
    while True:
        launch(function, blocks, *search, pauses > 0, bookmarks, counters, *arguments)
        counts = device.read(counters).tolist()
        if counts[_PAUSES] == pauses:
            return Work(counts[_TILES], counts[_STEPS])
        pauses = counts[_PAUSES]


def _margin(tree: Tree) -> tuple[float, float]:
    """The growth and slack of a `Margin`, as docs/cuda_index.md derives them."""
    d, unit = tree.d, tree.roundoff
    growth = math.exp((d / 2 + 16) * unit + 64 * (d + 4) * 2.0**-53)
    slack = 8 * math.sqrt(d * tree.device.xp.finfo(tree.launch.dtype).smallest_normal)
    rounds_points = tree.points.scales is not None and tree.launch.element == "float"
    return growth, slack + 4 * unit * rounds_points
