"""The body of `nearest_in_cells`. See `InCell` in `search_nearest.cu`."""

from gpu_unsup._core.blocks import blocks_within_budget
from gpu_unsup._core.device import Array
from gpu_unsup.kernels.cuda.copies import earlier_copies
from gpu_unsup.kernels.cuda.index import Index
from gpu_unsup.kernels.cuda.traversal import traverse

_MOST_GATHERED_BYTES = 2**29


def nearest_in_cells(
    index: Index, probes: Array, n_cells: int, k: int, rough: bool
) -> tuple[Array, Array]:
    """A pass takes every row to one of its cells, so a row's heap has one writer at a time."""
    (n, n_passes), device, xp = probes.shape, index.tree.device, index.tree.device.xp

    def by_cell(turn: int) -> tuple[Array, Array]:
        rows = xp.argsort(probes[:, turn], stable=True)
        return xp.astype(rows, xp.int32), xp.take(probes[:, turn], rows)

    rows, cells = by_cell(0)
    tree = index.tree.without_boxes(rows)
    offsets = xp.searchsorted(cells, xp.arange(n_cells + 1, dtype=xp.int32, device=device.handle))
    homes = xp.astype(probes[:, 0], xp.float64)  # A copy in another cell may not be probed.
    ties = tree.break_ties_by(earlier_copies(tree.launch, tree.points.values, homes))

    found = device.empty((n, k), xp.float64), device.empty((n, k), xp.int64)
    for turn in range(n_passes):
        if turn:
            rows, cells = by_cell(turn)
        row_bytes = tree.d * tree.launch.itemsize
        for start, stop in blocks_within_budget(n, row_bytes, _MOST_GATHERED_BYTES):
            visit = cells[start:stop], offsets, turn == 0, turn == n_passes - 1
            traverse("search_cells", tree, tree.gather(rows[start:stop]), k, *ties, *found, *visit)
    return found
