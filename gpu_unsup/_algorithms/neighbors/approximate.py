"""An approximate neighbour graph of known recall.

k-means cuts the rows into cells, and each row searches the cells of its nearest centres. Exact
neighbours of a sample say how many cells that must be, and afterwards measure the result. Wide
rows may be searched in an *outline*, their leading axes, and only a short list measured in full.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpu_unsup._algorithms.neighbors.rough_centers import rough_centers
from gpu_unsup._core.blas import single_threaded_blas
from gpu_unsup._core.blocks import blocks_within_budget
from gpu_unsup._core.device import Array
from gpu_unsup.kernels.axes import leading_axes
from gpu_unsup.kernels.blocked import blocks_for, each_block
from gpu_unsup.kernels.cells import nearest_in_cells
from gpu_unsup.kernels.index import MOST_NEIGHBORS, Index, build_index
from gpu_unsup.kernels.listed import closest_listed
from gpu_unsup.kernels.lists import past_own
from gpu_unsup.kernels.placing import within_range
from gpu_unsup.kernels.rows import Rows, largest_magnitude
from gpu_unsup.kernels.space import Space
from gpu_unsup.kernels.take import take_rows
from gpu_unsup.kernels.unit import unit_rows

_RECALL = 0.95
_SAMPLE_ROWS = 400
_OUTLINE_AXES = 128  # For rows over twice as wide
_CELL_AXES = 48  # Of an outline's, those that the cells are cut along
_MOST_PROBES = 256
_ROUNDING = 1 + 1e-12  # Between sums in different orders
_FEWEST_PROBES = 4  # Only for the first guess at the work
_LONGEST_LIST = 6  # Times k
_SHORTLIST_LOSS = 0.3  # Of the misses that are allowed

# Work is in columns of pairs, for one row.
_WORK_PER_NEIGHBOR = 5000  # Keeping and settling it, in either search
_WORK_PER_LISTED = 8  # For each column, outside the tiles
_LEAST_SAVING = 1.5


class Graph(NamedTuple):
    distances: Array  # float64 (n, k), ascending in each row
    indices: Array  # int64 (n, k)
    recall: float  # The share of the sample's neighbours that were found; 1 after an exact search


def approximate_neighbors(index: Index, k: int, random_state: np.random.RandomState) -> Graph:
    """k other rows for each of the index's, of which a share of `_RECALL` are the nearest."""
    space, (n, d) = index.space, index.space.rows.shape
    n_cells = max(1, min(round(2 * math.sqrt(n)), n // (2 * k)))
    exact_work = index.share_searched(k) * n * d + _WORK_PER_NEIGHBOR * k

    def repays(work: float) -> bool:
        preparing = (3 * n_cells + d) * min(d, _OUTLINE_AXES) + _SAMPLE_ROWS * exact_work / n
        preparing += index.overhead / n
        return _LEAST_SAVING * (work + preparing) < exact_work

    direct = _Route(index, index, k, k)
    if k < MOST_NEIGHBORS and repays(direct.work(_FEWEST_PROBES * n / n_cells)):
        outline = _outline(space)
        is_wide = outline.shape[1] < d
        partition = _Partition(_narrowed(outline) if is_wide else outline, n_cells, random_state)
        sample = _Sample(index, k, random_state)
        routes = [(direct, np.ones(sample.neighbors.shape, bool))]
        if is_wide and space.metric != "manhattan":
            routes += _through_outline(direct, outline, sample, _SHORTLIST_LOSS * (1 - _RECALL))
        plans = []
        for route, is_in_sight in routes:
            recalls, pairs = partition.forecast(sample, is_in_sight)
            counts = np.flatnonzero(recalls >= _RECALL)[:: max(1, len(recalls) // 16)] + 1
            plans += [(route.work(pairs[count - 1]), int(count), route) for count in counts]
        for work, count, route in sorted(plans, key=lambda plan: plan[0]):
            if not repays(work):
                break
            distances, indices = _completed(index, *route.search(partition.probes(count), n_cells))
            if (measured := sample.recall_of(distances)) >= _RECALL:
                return Graph(distances, indices, measured)
    return Graph(*index.nearest(space, k, skip_own=True), 1.0)


class _Route(NamedTuple):
    """The cells of `searched` give each row a list. After an outline, `whole` ranks it."""

    whole: Index
    searched: Index
    length: int
    k: int

    def work(self, pairs: float) -> float:
        work = pairs * self.searched.space.rows.shape[1] + _WORK_PER_NEIGHBOR * self.length
        is_ranked = self.searched is not self.whole
        return work + is_ranked * _WORK_PER_LISTED * self.length * self.whole.space.rows.shape[1]

    def search(self, probes: Array, n_cells: int) -> tuple[Array, Array]:
        if self.searched is self.whole:
            return nearest_in_cells(self.whole, probes, n_cells, self.k)
        distances, indices = nearest_in_cells(
            self.searched, probes, n_cells, self.length, rough=True
        )
        xp = self.whole.space.rows.device.xp
        indices[xp.isinf(distances)] = -1
        by_cell = xp.astype(xp.argsort(probes[:, 0], stable=True), xp.int64, copy=False)
        return closest_listed(self.whole.space, indices, by_cell, self.k)


class _Sample:
    """Random rows, and on the host their exact neighbours."""

    def __init__(self, index: Index, k: int, random_state: np.random.RandomState) -> None:
        self._device, n = index.space.rows.device, index.space.rows.shape[0]
        self.rows = self._device.put(
            np.unique(random_state.randint(n, size=_SAMPLE_ROWS, dtype=np.int64))
        )
        self.distances, self.neighbors = map(self._device.read, _exact(index, self.rows, k))

    def recall_of(self, distances: Array) -> float:
        """A row that ties with the k-th neighbour is as good as it."""
        found = self._device.read(self._device.xp.take(distances, self.rows, axis=0))
        return float(np.mean(found <= self.distances[:, -1:] * _ROUNDING))


class _Partition:
    def __init__(self, rows: Rows, n_cells: int, random_state: np.random.RandomState) -> None:
        self._rows, self._n_cells = rows, n_cells
        centers, self._shares = rough_centers(rows, n_cells, random_state)
        points = Rows(centers, rows.device, rows.magnitude)
        self._centers = build_index(Space(points, "sqeuclidean"))

    def forecast(self, sample: _Sample, is_in_sight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For 1, 2, ... probes: a recall that is two standard errors safe, and pairs per row."""
        device, most = self._rows.device, min(self._n_cells, _MOST_PROBES)
        probed = device.read(self._nearest_cells(sample.rows, most))
        homes = device.read(self._nearest_cells(device.put(sample.neighbors.ravel()), 1))
        holdings = np.zeros((len(probed), self._n_cells))
        places = np.arange(len(probed))[:, None], homes.reshape(len(probed), -1)
        np.add.at(holdings, places, is_in_sight)
        recalls = np.take_along_axis(holdings, probed, 1).cumsum(1) / sample.neighbors.shape[1]
        safe = recalls.mean(0) - 2 * recalls.std(0) / math.sqrt(len(probed))
        return safe, self._shares[probed].cumsum(1).mean(0) * self._rows.shape[0]

    def probes(self, count: int) -> Array:
        device, xp, (n, d) = self._rows.device, self._rows.device.xp, self._rows.shape
        probes = device.empty((n, count), xp.int32)
        for start, stop in blocks_within_budget(n, 24 * count + 16 * d, 2**27):
            rows = xp.arange(start, stop, dtype=xp.int64, device=device.handle)
            probes[start:stop, :] = xp.astype(self._nearest_cells(rows, count), xp.int32)
        return probes

    def _nearest_cells(self, rows: Array, count: int) -> Array:
        return self._centers.nearest(Space(take_rows(self._rows, rows), "sqeuclidean"), count)[1]


def _through_outline(
    direct: _Route, outline: Rows, sample: _Sample, loss: float
) -> list[tuple[_Route, np.ndarray]]:
    """If short lists in the outline lose at most this share of the sample's neighbours: the route
    with the shortest, and which neighbours it can find.
    """
    index, k = build_index(Space(outline, "sqeuclidean")), direct.k
    longest = min(_LONGEST_LIST * k, MOST_NEIGHBORS - 1, outline.shape[0] - 1)
    lists = outline.device.read(_exact(index, sample.rows, longest)[1])
    ranks = np.full(sample.neighbors.shape, longest)
    for rank in range(longest):
        ranks[sample.neighbors == lists[:, rank, None]] = rank
    length = max(k, int(np.quantile(ranks, 1 - loss, method="higher")) + 1)
    if length > longest:
        return []
    return [(direct._replace(searched=index, length=length), ranks < length)]


def _outline(space: Space) -> Rows:
    """The points, or if they are wide, their coordinates on the leading axes."""
    (n, d), device, xp = space.rows.shape, space.rows.device, space.rows.device.xp
    if d <= 2 * _OUTLINE_AXES:
        return space.rows if space.scales is None else unit_rows(space.rows, space.rows.dtype)[0]
    with single_threaded_blas():
        origin, directions = leading_axes(space, _OUTLINE_AXES)
    dtype = space.rows.dtype
    values, directions = device.empty((n, _OUTLINE_AXES), dtype), xp.astype(directions, dtype)
    if is_plain := space.scales is None:
        origin = xp.astype(origin, dtype)  # Exact, as it is made of the rows' own values.

    def project(start: int, stop: int) -> None:
        points = space.rows.values[start:stop, :] if is_plain else space.block(start, stop)
        values[start:stop, :] = xp.astype(points - origin, dtype, copy=False) @ directions

    each_block(device, project, blocks_for(device, n, 8 * d, least_rows=128))
    return within_range(Rows(values, device, largest_magnitude(values, device)))


def _narrowed(outline: Rows) -> Rows:
    kept = outline.values[:, : min(_CELL_AXES, outline.shape[1])]
    return replace(outline, values=outline.device.adopt(kept))


def _exact(index: Index, rows: Array, k: int) -> tuple[Array, Array]:
    """The k nearest other rows of some of the index's own."""
    return past_own(*index.nearest(index.space.take(rows), k + 1), rows, index.space.rows.device)


def _completed(index: Index, distances: Array, indices: Array) -> tuple[Array, Array]:
    """Search exactly for the rows whose cells held too few others, and for those that seem to be
    the first of very many copies: equal rows are found by following each to an earlier one.
    """
    device, xp, (n, k) = index.space.rows.device, index.space.rows.device.xp, distances.shape
    seems_first = indices[:, 0] > xp.arange(n, dtype=xp.int64, device=device.handle)
    is_short = xp.isinf(distances[:, -1]) | (seems_first & (distances[:, -1] == 0))
    (short,) = xp.nonzero(is_short)  # Host read.
    if short.shape[0]:
        distances[is_short], indices[is_short] = _exact(index, xp.astype(short, xp.int64), k)
    return distances, indices
