"""The table of how many rows each pair of clusters shares, and the Rand index from it."""

from typing import NamedTuple

import numpy as np

from gpu_unsup._core.device import Device
from gpu_unsup._core.labels import Labels, tally


class Contingency(NamedTuple):
    """The table's non-zero cells, on the host."""

    counts: np.ndarray
    first: np.ndarray  # Each cell's cluster in the first labelling
    second: np.ndarray

    def sizes(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows in each cluster of either labelling, as float64."""
        return np.bincount(self.first, self.counts), np.bincount(self.second, self.counts)


def contingency_of(first: Labels, second: Labels, device: Device) -> Contingency:
    """Only the cells are read to the host."""
    xp, n_cells = device.xp, first.n_distinct * second.n_distinct
    cells = xp.astype(first.codes, xp.int32 if n_cells < 2**31 else xp.int64)
    cells *= second.n_distinct
    cells += second.codes
    cells, counts = tally(cells, n_cells, device)
    return Contingency(counts, *np.divmod(cells, second.n_distinct))


def adjusted_rand_index(table: Contingency) -> float:
    """In Python's integers, since products of pair counts pass 2**63 at about 100,000 rows."""
    in_both, in_first, in_second = map(_pairs_within, (table.counts, *table.sizes()))
    if in_both == in_first == in_second:
        return 1.0
    in_all, by_chance = _pairs_within(table.counts.sum()), in_first * in_second
    return 2 * (in_both * in_all - by_chance) / ((in_first + in_second) * in_all - 2 * by_chance)


def _pairs_within(sizes: np.ndarray) -> int:
    sizes = sizes.astype(np.int64, copy=False)
    return int((sizes * (sizes - 1)).sum()) // 2
