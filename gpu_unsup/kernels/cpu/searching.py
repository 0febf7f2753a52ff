"""Sharing one search among threads."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpu_unsup._core.blocks import ceil_div, row_blocks
from gpu_unsup._core.pool import for_each, per_thread, split_rows
from gpu_unsup.kernels.cpu.compiling import kernel_for
from gpu_unsup.kernels.cpu.leaves import new_scratch
from gpu_unsup.kernels.cpu.panels import panel_lanes
from gpu_unsup.kernels.cpu.steps import Search
from gpu_unsup.kernels.cpu.tiling import TILE
from gpu_unsup.kernels.cpu.traversal import Route, traverse

_MOST_PANELS = 8
_BLOCK_COLUMNS = 4096  # A block's panels stay in the second-level cache.
_PROBES = 8
_SECTION_CYCLES = 5e7
_BRANCHES = 8
_FEWEST_VALUES_TO_BRANCH = 2**21


class Searcher:
    """A walk's `state()` gives each thread its reduction. A `shared` one serves them all."""

    def __init__(self, search: Search) -> None:
        self.search = search
        tree, values = search.tree, search.points.values
        self._n_queries, self._d = len(search.queries.rows), values.shape[1]
        self._lanes = panel_lanes(values.dtype)
        # Several panels share each trip to memory, which few columns do not need.
        is_narrow = search.points.sketches is values
        panels = min(_MOST_PANELS, _BLOCK_COLUMNS // self._d, self._n_queries // (8 * self._lanes))
        n_panels = 1 if is_narrow else 1 << max(0, panels.bit_length() - 1)
        self.width = n_panels * self._lanes
        is_large = values.size >= _FEWEST_VALUES_TO_BRANCH and tree.first_leaf >= _BRANCHES
        self.repays_branching = is_large and self._n_queries <= self._lanes and not is_narrow
        self._scratch = per_thread(lambda: new_scratch(search.points, n_panels))
        self._whole = Route(1, 0, tree.leaf_rows * tree.first_leaf, tree.n_rows)
        self._cycles_per_query = 500 + min(tree.n_rows, 30 << min(self._d, 30)) * self._d / 32

        # A section is a subtree small enough to meet another in one task.
        most_rows = (
            _SECTION_CYCLES / 1000 if is_narrow else math.sqrt(16 * _SECTION_CYCLES / self._d)
        )
        self._section = min(_MOST_PANELS * tree.leaf_rows, self._whole.span)
        while 2 * self._section <= min(most_rows, tree.n_rows / 16):
            self._section *= 2

    def walk(self, state: Callable[[], Any]) -> int:
        """Walk the whole tree with every query. Returns the work done, in pairs."""
        return self._run(state, [(self._whole, *span) for span in self._spans()])

    def probe(self, state: Callable[[], Any]) -> float:
        """The share of pairs that a few panels of queries measure."""
        blocks = row_blocks(self._n_queries, self._lanes)
        spans = blocks[len(blocks) // (2 * _PROBES) :: ceil_div(len(blocks), _PROBES)]
        trial = Searcher(self.search._replace(limits=self.search.limits.copy()))
        work = trial._run(state, [(self._whole, *span) for span in spans])
        return work / (len(spans) * self._lanes * self.search.tree.n_rows)

    def walk_branches(self, state: Callable[[], Any]) -> int:
        """For one panel of queries: the first one's own branch sets limits for the other branches.

        Threads share those limits, but the caller must merge their states, and then `finish`.
        """
        tree, size, m = self.search.tree, self._whole.span // _BRANCHES, self._n_queries
        node, sketch = 1, self.search.queries.sketches[0]
        while node < _BRANCHES:
            node = 2 * node + int(sketch[tree.split_axes[node]] > tree.split_values[node])
        home = node - _BRANCHES
        work = self._run(state, [(self._route(home, size, finishes=False), 0, m)])
        if 2 * work > min(size, tree.n_rows - home * size) * self._lanes:
            others = [self._route(home ^ i, size, finishes=False) for i in range(1, _BRANCHES)]
            return work + self._run(state, [(route, 0, m) for route in others])
        while size < self._whole.span:  # So much prunes that threads would not repay waking.
            work += self._run(state, [(self._route(home ^ 1, size, finishes=False), 0, m)])
            home, size = home // 2, 2 * size
        return work

    def finish(self, shared: Any) -> None:
        spans = row_blocks(self._n_queries, self._section)
        self._run(lambda: shared, [(self._whole._replace(until=0), *span) for span in spans])

    def walk_mirrored(self, shared: Any) -> int:
        """For the index's own rows: measure every pair once, for both of its rows.

        In round r, section i meets section i ^ r. No section is in two tasks of a round, and near
        ones meet first.
        """
        sections = row_blocks(self._n_queries, self._section)
        work = 0
        for turn in range(1 << (len(sections) - 1).bit_length()):
            tasks = [
                (self._route(i ^ turn, self._section, is_mirrored=turn > 0, finishes=False), *span)
                for i, span in enumerate(sections)
                if i <= i ^ turn < len(sections)
            ]
            work += self._run(lambda: shared, tasks)
        self.finish(shared)
        return work

    def walk_half(self, shared: Any) -> int:
        """For the index's own rows: let each query meet at least the points before it.

        Each section is done by itself first, so that later queries can use what was learnt there.
        """
        size = self._section
        sections = row_blocks(self._n_queries, size)
        work = self._run(
            lambda: shared,
            [(self._route(i, size, is_half=True), *s) for i, s in enumerate(sections)],
        )
        step = min(size, 2 ** math.ceil(math.log2(self._spans()[0][1])) * 3)
        spans = row_blocks(self._n_queries, step)[size // step :]
        return work + self._run(
            lambda: shared,
            [(self._whole._replace(until=span[0] // size * size), *span) for span in spans],
        )

    def _route(self, section: int, size: int, **options: bool) -> Route:
        root = self._whole.span // size + section
        return Route(root, section * size, size, self._whole.until, **options)

    def _spans(self) -> list[tuple[int, int]]:
        return split_rows(self._n_queries, self._cycles_per_query, self.width)

    def _run(self, state: Callable[[], Any], tasks: list[Any]) -> int:
        def run(*task: Any) -> int:
            own = state()
            return kernel_for(traverse, own.__class__)(self.search, own, self._scratch(), *task)

        return int(np.sum(for_each(run, tasks))) * TILE * self._lanes // self._d
