"""The neighbour index's tree: points in leaves, and summaries at the nodes. See `tree.cuh`."""

from copy import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpu_unsup._core.blocks import blocks_within_budget, ceil_div
from gpu_unsup._core.device import Array
from gpu_unsup.kernels.axes import leading_axes
from gpu_unsup.kernels.cuda.catalog import constant
from gpu_unsup.kernels.cuda.copies import earlier_copies
from gpu_unsup.kernels.cuda.kd_order import kd_order
from gpu_unsup.kernels.cuda.launching import Launcher, rows_of, threads_for
from gpu_unsup.kernels.space import Space

LEAF_BITS = constant("tree.cuh", "LEAF_BITS")
LEAF = 2**LEAF_BITS
# Boxes bound up to this many columns, and otherwise this many axes.
BOX_WIDTH = 16

_Sketches = tuple[Array | None, Array | None]


class Points(NamedTuple):
    """A space in leaves. `query.cuh` describes the fields."""

    values: Array
    scales: Array | None
    rows: Array
    leaves: Array
    guides: Array | None
    pads: Array | None

    def between(self, start: int, stop: int) -> "Points":
        """Those in some of the leaves."""
        rows = self.rows[start * LEAF : min(stop * LEAF, self.rows.shape[0])]
        leaves, guides = (rows_of(array, start, stop) for array in (self.leaves, self.guides))
        return self._replace(rows=rows, leaves=leaves, guides=guides)


class Tree:
    def __init__(self, space: Space) -> None:
        (self.n, self.d), self.device = space.rows.shape, space.rows.device
        self.metric, is_narrow = space.code, self.d <= BOX_WIDTH
        # Close calls on boxes need exact corners, which float32 cannot give a scaled row.
        self._applies_scales = is_narrow and space.scales is not None
        dtype = self.device.xp.float64 if self._applies_scales else space.rows.dtype
        self.launch = Launcher(self.device, dtype)
        self.roundoff = float(self.device.xp.finfo(dtype).eps) / 2
        self.levels = (ceil_div(self.n, LEAF) - 1).bit_length()

        on_columns = is_narrow or space.metric == "manhattan"
        self._axes = None if on_columns else leading_axes(space, BOX_WIDTH)
        self.width = self.d if on_columns else BOX_WIDTH
        self._sketches = self._along_axes(space)
        self.points = points = self._arrange(space, self._sketches, reorder=True)
        bounded = points.leaves if on_columns else points.guides
        self.boxes = self._fold("fold_boxes", 2 * self.width, bounded, self.width)

    @cached_property
    def tie_breakers(self) -> tuple[Array, Array, Array]:
        return self.break_ties_by(earlier_copies(self.launch, *self.points[:2]))

    def break_ties_by(self, copies: Array) -> tuple[Array, Array, Array]:
        """The nodes' spans of rows; each position's earlier copies; and the spans of those."""
        copies = self.by_position(copies)
        return self.label_spans(self.points.rows), copies, self.label_spans(copies)

    def without_boxes(self, rows: Array) -> "Tree":
        """The points in the order of int32 `rows`, under nodes that bound nothing."""
        tree = copy(self)
        tree._sketches = None, None
        tree.points, tree.width = tree.gather(rows), 0
        vars(tree).pop("tie_breakers", None)
        return tree

    def gather(self, rows: Array) -> Points:
        """Some of the tree's own points, which keep their numbers."""
        return self._in_order(self.points.values, self.points.scales, rows, *self._sketches)

    def arrange(self, space: Space, *, reorder: bool) -> Points:
        """Put a space in leaves. If it is float64, the tree must be."""
        return self._arrange(space, self._along_axes(space), reorder)

    def spread(self, points: Points, lanes: int) -> Points:
        """The points with only `lanes` in each leaf, a power of two, and the other places idle."""
        xp, m = self.device.xp, points.rows.shape[0]
        places = np.arange(ceil_div(m, lanes) * LEAF)
        sources = np.minimum(places // LEAF * lanes + places % LEAF, m)
        sources[places % LEAF >= lanes] = m
        rows = xp.take(
            xp.concat([points.rows, self.device.full(1, -1, xp.int32)]), self.device.put(sources)
        )
        return self._in_order(points.values, points.scales, rows, None, None)

    def _arrange(self, space: Space, sketches: _Sketches, reorder: bool) -> Points:
        m, xp = space.rows.shape[0], self.device.xp
        if space.rows.dtype != self.launch.dtype or self._applies_scales:
            space = space.in_float64
        values, guides = space.rows.values, sketches[0]
        if reorder:
            rows = kd_order(self.launch, values if guides is None else guides)
        else:
            rows = xp.arange(m, dtype=xp.int32, device=self.device.handle)
        return self._in_order(values, space.scales, rows, *sketches)

    def _in_order(
        self,
        values: Array,
        scales: Array | None,
        rows: Array,
        guides: Array | None,
        pads: Array | None,
    ) -> Points:
        guides = None if guides is None else self._in_leaves(guides, None, rows)
        return Points(values, scales, rows, self._in_leaves(values, scales, rows), guides, pads)

    def by_position(self, by_row: Array) -> Array:
        return self.device.xp.take(by_row, self.points.rows)

    def label_spans(self, labels: Array) -> Array:
        """Each node's lowest and highest label, of int32 `labels` by position, but for -1."""
        return self._fold("fold_labels", 2, labels)

    def value_spans(self, values: Array) -> Array:
        """Each node's lowest and highest of float `values` by position."""
        return self._fold("fold_boxes", 2, values, 1)

    def node_weights(self, weights: Array) -> Array:
        return self._fold("fold_weights", 1, weights)

    def _fold(self, function: str, node_size: int, source: Array, *more: Any) -> Array:
        nodes = self.device.empty((2 << self.levels, node_size), source.dtype)
        launch, top = Launcher(self.device, source.dtype), self.levels + LEAF_BITS
        for base in range(0, top, LEAF_BITS):
            blocks = threads_for(ceil_div(self.n, 2**base))
            launch(function, blocks, self.n, top, base, source, *more, nodes)
        return nodes

    def _in_leaves(self, values: Array, scales: Array | None, rows: Array) -> Array:
        m, width = rows.shape[0], values.shape[1]
        leaves = self.launch.empty((ceil_div(m, LEAF), width, LEAF))
        self.launch("fill_leaves", threads_for(m), values, scales, m, width, rows, leaves)
        return leaves

    def _along_axes(self, space: Space) -> _Sketches:
        """Each row's coordinates, and how far rounding may have moved it and a row near it."""
        if self._axes is None:
            return None, None
        (m, d), xp, launch = space.rows.shape, self.device.xp, self.launch
        guides, pads = launch.empty((m, BOX_WIDTH)), launch.empty(m)
        error = self.roundoff + 4 * (d + 2) * 2.0**-53
        for start, stop in blocks_within_budget(m, 32 * d, 2**28):
            centred = space.block(start, stop) - self._axes.origin
            guides[start:stop, :] = xp.astype(centred @ self._axes.directions, launch.dtype)
            lengths = xp.sqrt(xp.sum(centred * centred, axis=1))
            pads[start:stop] = xp.astype(3 * error * lengths, launch.dtype)
        return guides, pads
