"""The repulsion of all points, in time that grows with their number and not with its square."""

import math
from itertools import product

import numpy as np

from gpu_unsup._algorithms.tsne.plan import (
    Plan,
    choose_plan,
    on_mesh,
    ripple_of,
    similarity_on,
    smoothing,
)
from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.boxes import Grid, cells_of, sorted_by_cell
from gpu_unsup.kernels.forces import Cells, Field, freedom_in, with_near_field
from gpu_unsup.kernels.mesh import Reading, convolver, costs_on, sample

_SAMPLE_POINTS = 256
_ALWAYS_EXACT = 1000  # Points, for which no mesh is quicker
_CELLS_PER_CUTOFF = 4  # Along the last axis, where cells are consecutive and so cost nothing


class Repulsion:
    """Call `prepare` for points around 0, then `take` them as they move, and ask for the `field`.

    `coarseness` scales the mesh's spacing. With 0, or in over 3 dimensions, all pairs are summed.
    """

    def __init__(self, n: int, d: int, coarseness: float, device: Device) -> None:
        self._n, self._d, self._coarseness, self._device = n, d, coarseness, device
        self.is_exact = not coarseness or d > 3 or n <= _ALWAYS_EXACT
        self._chosen = device.put(np.random.default_rng(0).integers(n, size=_SAMPLE_POINTS))
        self._one_cell = [device.put(a) for a in (np.arange(n), np.r_[0, n], np.array([[0, 1]]))]
        self._all_in_it = device.full(n, 0, device.xp.int64)
        self.follow(None)

    def prepare(self, points: Array, reach: np.ndarray) -> None:
        """Suit the method to points that lie within `reach` of 0. The host waits."""
        if self.is_exact:
            return
        some = self._device.read(self._device.xp.take(points, self._chosen, axis=0))
        plan = choose_plan(reach, some, self._n, self._coarseness, costs_on(self._device))
        if plan != self.plan:
            self.follow(plan)

    def follow(self, plan: Plan | None) -> None:
        self.plan, device = plan, self._device
        self._smooth = smoothing(plan.cutoff if plan else 0.0, self._d)
        if plan is None:
            return
        similarity, constant = similarity_on(plan, device)
        freedom, own = freedom_in(self._d), 1 + float(on_mesh(np.zeros(1), plan.cutoff, self._d)[0])
        level, slope = self._n * constant, -freedom / (freedom + 1) / plan.mesh.spacing
        self._convolve = convolver(similarity, plan.mesh, device)
        self._at_others = Reading(level, slope, 0.0)
        self._at_own = Reading(level - own, slope, ripple_of(plan))
        if plan.cutoff:
            self._grid, self._runs = _boxes_for(plan, device)

    def take(self, points: Array) -> None:
        self._points, plan, device = points, self.plan, self._device
        if plan is None:
            self._cells = Cells(points, *self._one_cell)
            return
        self._nodes = self._convolve(points)
        if plan.cutoff:
            self._homes = cells_of(points, self._grid, device)
            in_order = sorted_by_cell(points, self._homes, self._grid.n_cells, device)
            self._cells = Cells(*in_order, self._runs)

    def field(self, queries: Array | None = None) -> Field:
        """At the queries, or else at each point from all the others."""
        plan, device, xp = self.plan, self._device, self._device.xp
        at = self._points if queries is None else queries
        if plan is None:
            field = None
            homes = self._all_in_it if queries is None else device.full(at.shape[0], 0, xp.int64)
        else:
            reading = self._at_own if queries is None else self._at_others
            field = sample(self._nodes, plan.mesh, at, reading, device)
            if not plan.cutoff:
                return field
            homes = self._homes if queries is None else cells_of(queries, self._grid, device)
        return with_near_field(field, self._cells, queries, homes, self._smooth, device)


def _boxes_for(plan: Plan, device: Device) -> tuple[Grid, Array]:
    """Cells as wide as the cutoff over the mesh, in a border of empty ones; and `Cells.runs`."""
    border = np.array([1] * (len(plan.period) - 1) + [_CELLS_PER_CUTOFF])
    counts = np.ceil(np.multiply(plan.mesh.shape, plan.mesh.spacing) / plan.cutoff) * border
    shape = (counts + 2 * border).astype(np.int64)
    strides = np.array([math.prod(shape[axis + 1 :]) for axis in range(len(shape))], np.int64)
    middles = [np.dot((*side, 0), strides) for side in product((-1, 0, 1), repeat=len(shape) - 1)]
    runs = np.add.outer(middles, [-_CELLS_PER_CUTOFF, _CELLS_PER_CUTOFF + 1])
    axes = np.c_[border / plan.cutoff, shape / 2].astype(np.float32)
    places = np.c_[border, shape - border - 1, strides]
    return Grid(device.put(axes), device.put(places), int(shape.prod())), device.put(runs)


def centred(points: Array, device: Device) -> tuple[Array, np.ndarray, np.ndarray]:
    """Points whose bounding box is around 0; its old middle, and half its sides. The host waits."""
    xp, columns = device.xp, device.adopt(points.T)  # CuPy is slow to reduce with a stride.
    axes = [columns[axis, :] for axis in range(points.shape[1])]
    bounds = xp.stack([extreme(axis) for extreme in (xp.min, xp.max) for axis in axes])
    low, high = device.read(bounds).reshape(2, -1)
    if not max(-low.min(), high.max()) < 1e15:
        raise ValueError("The embedding flew apart. Lower learning_rate, or the scale of init.")
    middle = (low + high) / 2
    return points - device.put(middle), middle, (high - low) / 2
