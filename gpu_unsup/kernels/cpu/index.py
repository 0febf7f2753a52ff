"""The CPU body of the neighbour index."""

import math
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import numpy as np

from gpu_unsup._core.pool import per_thread
from gpu_unsup.kernels.cpu.branches import keep_in_branches
from gpu_unsup.kernels.cpu.components import MIXED, NO_MEMBERS, OUTSIDER, Joining, name_components
from gpu_unsup.kernels.cpu.lens import BOX_AXES, Lens, Points, is_blurred
from gpu_unsup.kernels.cpu.metric import report_in_place
from gpu_unsup.kernels.cpu.panels import panel_lanes
from gpu_unsup.kernels.cpu.searching import Searcher
from gpu_unsup.kernels.cpu.shortlists import empty_shortlists
from gpu_unsup.kernels.cpu.steps import Search, tile_limit
from gpu_unsup.kernels.cpu.top_k import Closest, count_copies
from gpu_unsup.kernels.cpu.top_many import empty_heaps
from gpu_unsup.kernels.cpu.tree import home_leaves, order_in_space
from gpu_unsup.kernels.cpu.within import NO_LABEL, Listing, LowestLabel, Weighing
from gpu_unsup.kernels.space import Space

_PANELS_PER_LEAF = 3  # Whole panels and whole tiles
_FEWEST_MIRRORED = 2048
_WORTH_MIRRORING = 0.55  # The share of all pairs
_FAR = 100  # Times the usual squared norm
_FEWEST_FAR = 16
_WORTH_UNSCREENING = 2**24  # Columns of pairs
_LONGEST_SORTED = 64  # More neighbours are quicker to keep in heaps, which need exact tiles.
_LONGEST_SCREENED = 200, 1024  # Between these, it depends on how much the screen saves:
_VALUES_PER_NEIGHBOR = 5000  # about one neighbour's sorting for so many values of the points.
_NO_REGIONS = np.empty(0, np.int32)


class Index:
    overhead = 0
    most_neighbors = math.inf

    def __init__(self, space: Space, *, may_screen: bool = True) -> None:
        self.space = space
        self.pairs_measured = 0  # By all searches so far: for tests that pruning works.
        self._build(Lens(space, may_screen=may_screen))
        if self._lens.screens and is_blurred(space, self.points):
            self._build(Lens(space, may_screen=False))

    def _build(self, lens: Lens) -> None:
        sketches, leaf_rows = lens.sketches(self.space), _PANELS_PER_LEAF * panel_lanes(lens.dtype)
        self._tree, rows, ordered = order_in_space(sketches[:, :BOX_AXES], leaf_rows, lens.dtype)
        if sketches.shape[1] > BOX_AXES:
            ordered = np.take(sketches, rows, axis=0)
        self._lens, self.points = lens, lens.points(self.space, rows, ordered)

    def nearest(
        self, queries: Space, k: int, *, skip_own: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        longest = np.clip(self.points.values.size / _VALUES_PER_NEIGHBOR, *_LONGEST_SCREENED)
        if self._lens.screens and k > longest:
            return self._unscreened.nearest(queries, k, skip_own=skip_own)
        shape = queries.rows.shape[0], k
        reduced, neighbors = results = np.empty(shape), np.empty(shape, np.int64)
        points, regions = self._ordered(queries)
        searcher = Searcher(self.search_for(points, math.inf, regions))
        if heaps := self._heaps(searcher, results, skip_own):
            self.pairs_measured += searcher.walk(heaps)
            return report_in_place(reduced, self.space.code), neighbors

        unsure = np.zeros(len(reduced), bool)
        self._keep_closest(searcher, self.closest(results, unsure, skip_own=skip_own))
        far = self._taken_from_unsure(points, unsure)
        if unsure.any():
            points = points.taken(np.flatnonzero(unsure))
            searcher = Searcher(self.search_for(points, reduced[points.rows, -1]))
            self._keep_closest(
                searcher, self.closest(results, unsure, skip_own=skip_own, settles=True)
            )
        distances = report_in_place(reduced, self.space.code)
        if len(far):
            distances[far], neighbors[far] = self._unscreened.nearest(queries.take(far), k)
        return distances, neighbors

    @cached_property
    def _unscreened(self) -> "Index":
        return Index(self.space, may_screen=False)

    def _taken_from_unsure(self, queries: Points, unsure: np.ndarray) -> np.ndarray:
        """The rows of new queries so far out that all points screen alike, if there are many.

        An index in float64 is then quicker than settling their pairs one by one.
        """
        far = np.flatnonzero(unsure)
        if len(far) * self.points.values.size < _WORTH_UNSCREENING or queries is self.points:
            return far[:0]
        far = far[queries.slacks[far] > _FAR * np.median(self.points.slacks[: self._tree.n_rows])]
        far = far if len(far) >= _FEWEST_FAR else far[:0]
        unsure[far] = False
        return queries.rows[far].astype(np.int64)

    def share_searched(self, k: int) -> float:
        shape = self._tree.n_rows, k
        results = np.empty(shape), np.empty(shape, np.int64)  # Only a few pages are ever touched.
        closest = self.closest(results, np.empty(shape[0], bool), skip_own=False)
        searcher = Searcher(self.search_for(self.points, math.inf))
        heaps = self._heaps(searcher, results, False)
        share = searcher.probe(heaps or per_thread(lambda: closest(searcher.width)))
        return min(share, _WORTH_MIRRORING) if self._lens.screens else share

    def weigh_within(
        self, queries: Space, limit: float, weights: np.ndarray | None, enough: float
    ) -> np.ndarray:
        return self._weigh(*self._ordered(queries), limit, weights, enough)

    def list_within(
        self, queries: Space, limit: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        points, regions = self._ordered(queries)
        counts = self._weigh(points, regions, limit, None, math.inf)
        offsets = np.cumulative_sum(counts.astype(np.int64), include_initial=True)
        reduced, neighbors = np.empty(offsets[-1]), np.empty(offsets[-1], np.int64)
        starts = offsets[points.rows]
        search = self.search_for(points, limit, regions)
        self._reduce(search, lambda: Listing(limit, starts, starts.copy(), reduced, neighbors))
        return report_in_place(reduced, self.space.code), neighbors, offsets

    def connect(self, members: np.ndarray, limit: float) -> np.ndarray:
        rows, n = self.points.rows, self._tree.n_rows
        members = np.take(members, rows)
        search = self.search_for(self.points, limit)
        parents, outsiders = np.arange(len(self.points.values), dtype=np.int32), ~members
        np.putmask(parents[:n], outsiders, OUTSIDER)
        np.putmask(search.limits[:n], outsiders, np.nan)
        has_members = self._tree.fold(members, np.logical_or, False)
        state = Joining(limit, parents, np.where(has_members, MIXED, NO_MEMBERS).astype(np.int32))
        self.pairs_measured += Searcher(search).walk_half(state)
        components = np.empty(n, np.int32)
        name_components(parents, rows, components)
        return components

    def lowest_within(
        self, queries: Space, limit: float, labels: np.ndarray, among: np.ndarray | None = None
    ) -> np.ndarray:
        if among is not None:
            found, chosen = np.full(len(among), -1, np.int32), np.flatnonzero(among)
            if len(chosen):
                found[chosen] = self.lowest_within(queries.take(chosen), limit, labels)
            return found
        points, regions = self._ordered(queries)
        labels = np.take(labels, self.points.rows) & NO_LABEL  # It turns -1 into the highest.
        by_node = self._tree.fold(labels, np.minimum, NO_LABEL)
        lowest = self._reduce(
            self.search_for(points, limit, regions),
            lambda: LowestLabel(
                limit, labels, by_node, np.full(len(points.values), NO_LABEL, "i4")
            ),
        ).lowest
        return _by_row(np.where(lowest == NO_LABEL, -1, lowest), points)

    def _ordered(self, queries: Space) -> tuple[Points, np.ndarray]:
        """Queries in the order of the tree, and regions that keep far ones out of one panel."""
        if queries is self.space:
            return self.points, _NO_REGIONS
        sketches = self._lens.sketches(queries)
        homes = home_leaves(self._tree, sketches[:, :BOX_AXES])
        homes, rows = np.divmod(np.sort(homes * np.int64(2**31) + np.arange(len(homes))), 2**31)
        points = self._lens.points(queries, rows.astype(np.int32), np.take(sketches, rows, axis=0))
        return points, (homes >> self._tree.boxes.shape[2] + 1).astype(np.int32)

    def search_for(self, queries: Points, limit: Any, regions: np.ndarray = _NO_REGIONS) -> Search:
        """`limit` is a reduced distance, or one for each query."""
        lens, m = self._lens, len(queries.rows)
        limits = np.empty(len(queries.values), lens.dtype)
        with np.errstate(over="ignore"):
            limits[:m] = tile_limit(lens.screens, lens.unit, np.asarray(limit))
        limits[m:] = np.nan
        constants = self.space.code, lens.unit, lens.grow, lens.filters
        return Search(self._tree, self.points, queries, limits, regions, *constants)

    def _repays_mirroring(self, searcher: Searcher, trial: Callable[[], Any]) -> bool:
        """Whether so little prunes that it is quicker to measure all pairs, by symmetry."""
        may = searcher.search.queries is self.points and self._tree.n_rows >= _FEWEST_MIRRORED
        return may and self._lens.screens and searcher.probe(trial) > _WORTH_MIRRORING

    def _heaps(self, searcher: Searcher, results: Any, skip_own: bool) -> Callable[[], Any] | None:
        """Each thread's heaps, if they suit this search better than sorted lists."""
        if self._lens.screens or results[0].shape[1] <= _LONGEST_SORTED:
            return None
        terms = searcher.width, self._least_copies, skip_own, results
        return per_thread(lambda: empty_heaps(*terms))

    def _keep_closest(self, searcher: Searcher, closest: Callable[[int], Closest]) -> None:
        own = per_thread(lambda: closest(searcher.width))
        if self._repays_mirroring(searcher, own):
            self.pairs_measured += searcher.walk_mirrored(closest(self._tree.n_rows))
        elif searcher.repays_branching:
            self.pairs_measured += keep_in_branches(searcher, own)
        else:
            self.pairs_measured += searcher.walk(own)

    def _reduce(self, search: Search, new_state: Callable[[], Any]) -> Any:
        """Search with a reduction that all threads share, and return it."""
        searcher, state = Searcher(search), new_state()
        if self._repays_mirroring(searcher, cache(new_state)):
            self.pairs_measured += searcher.walk_mirrored(state)
        else:
            self.pairs_measured += searcher.walk(lambda: state)
        return state

    def _weigh(
        self,
        points: Points,
        regions: np.ndarray,
        limit: float,
        weights: np.ndarray | None,
        enough: float,
    ) -> np.ndarray:
        tree, by_node = self._tree, np.empty(0)
        ordered = np.zeros(0 if weights is None else len(self.points.values))
        if weights is not None:
            np.take(weights, self.points.rows, out=ordered[: tree.n_rows])
        usual_weight = 1.0 if weights is None else weights.mean()
        if self._lens.is_whole and not enough <= 2 * tree.leaf_rows * usual_weight:
            by_node = tree.fold(
                np.ones(tree.n_rows) if weights is None else ordered[: tree.n_rows], np.add, 0
            )
        terms = limit, float(enough), ordered, by_node[: tree.first_leaf]
        search = self.search_for(points, limit, regions)
        state = self._reduce(search, lambda: Weighing(*terms, np.zeros(len(points.values))))
        return _by_row(state.totals, points)

    def closest(
        self,
        results: tuple[np.ndarray, ...],
        unsure: np.ndarray,
        *,
        skip_own: bool,
        settles: bool = False,
    ) -> Callable[[int], Closest]:
        """Makes a reduction with room for so many queries: a power of two, or all."""
        size = k = results[0].shape[1]
        if self._lens.screens and not settles:
            size += 6 + int(k * min(1 / 16 + self.space.rows.shape[1] / 8192, 1))
        if size > self._tree.n_rows - skip_own:
            size, settles = k, True
        terms: Any = size, self._least_copies, skip_own, settles, self._lens.rounding, unsure
        return lambda n_slots: Closest(
            *empty_shortlists(n_slots, size),
            (1 << (n_slots - 1).bit_length()) - 1,
            *terms,
            *results,
        )

    @cached_property
    def copies(self) -> np.ndarray:
        """For each position, how many just before it hold equal rows of lower numbers."""
        copies = np.empty(self._tree.n_rows, np.int32)
        count_copies(self.points, copies)
        return copies

    @cached_property
    def _least_copies(self) -> np.ndarray:
        return self._tree.fold(self.copies, np.minimum, 2**31 - 1)


def _by_row(values: np.ndarray, queries: Points) -> np.ndarray:
    out = np.empty(len(queries.rows), values.dtype)
    out[queries.rows] = values[: len(out)]
    return out
