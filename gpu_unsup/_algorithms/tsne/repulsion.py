"""The repulsion of all points, in time that grows with their number and not with its square."""

import math
from itertools import product

import numpy as np

from gpu_unsup._algorithms.tsne.plan import (
    Plan,
    choose_plan,
    on_mesh,
    ripple_of,
    smoothing,
    spectrum_of,
)
from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.forces import Cells, Field, add_near_field, freedom_in
from gpu_unsup.kernels.mesh import Reading, convolved, sample, spread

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
        self.follow(None)

    def prepare(self, points: Array, reach: np.ndarray) -> None:
        """Suit the method to points that lie within `reach` of 0. The host waits."""
        if self.is_exact:
            return
        some = self._device.read(self._device.xp.take(points, self._chosen, axis=0))
        if (plan := choose_plan(reach, some, self._n, self._coarseness)) != self.plan:
            self.follow(plan)

    def follow(self, plan: Plan | None) -> None:
        self.plan, device = plan, self._device
        self._smooth = smoothing(plan.cutoff if plan else 0.0, self._d)
        if plan is None:
            return
        spectrum, constant = spectrum_of(plan)
        freedom, own = freedom_in(self._d), 1 + float(on_mesh(np.zeros(1), plan.cutoff, self._d)[0])
        level, slope = self._n * constant, -freedom / (freedom + 1) / plan.mesh.spacing
        self._spectrum, self._at_others = device.put(spectrum), Reading(level, slope, 0.0)
        self._at_own = Reading(level - own, slope, ripple_of(plan))
        if plan.cutoff:
            self._boxes = _Boxes(plan, device)

    def take(self, points: Array) -> None:
        self._points, plan, device = points, self.plan, self._device
        if plan is None:
            self._cells = Cells(points.T, *self._one_cell)
            return
        nodes = spread(points, plan.mesh, device)
        self._nodes = convolved(nodes, self._spectrum, plan.period, device)
        if plan.cutoff:
            self._homes = self._boxes.homes(points)
            self._cells = self._boxes.cells(points, self._homes)

    def field(self, queries: Array | None = None) -> Field:
        """At the queries, or else at each point from all the others."""
        plan, device, xp = self.plan, self._device, self._device.xp
        at = self._points if queries is None else queries
        if plan is None:
            field = Field(device.full(at.shape[0], 0, at.dtype), xp.zeros_like(at))
            homes = device.full(at.shape[0], 0, xp.int64)
        else:
            reading = self._at_own if queries is None else self._at_others
            field = sample(self._nodes, plan.mesh, at, reading, device)
            if not plan.cutoff:
                return field
            homes = self._homes if queries is None else self._boxes.homes(queries)
        add_near_field(field, self._cells, queries, homes, self._smooth, device)
        return field


class _Boxes:
    """Cells as wide as the cutoff over the mesh, inside a border of empty ones."""

    def __init__(self, plan: Plan, device: Device) -> None:
        border = np.array([1] * (len(plan.period) - 1) + [_CELLS_PER_CUTOFF])
        counts = np.ceil(np.multiply(plan.mesh.shape, plan.mesh.spacing) / plan.cutoff) * border
        shape = (counts + 2 * border).astype(np.int64)
        strides = np.array([math.prod(shape[axis + 1 :]) for axis in range(len(shape))], np.int64)
        middles = [
            np.dot((*side, 0), strides) for side in product((-1, 0, 1), repeat=len(shape) - 1)
        ]
        runs = np.add.outer(middles, [-_CELLS_PER_CUTOFF, _CELLS_PER_CUTOFF + 1])
        self._device, self._runs, self._strides = device, device.put(runs), strides.tolist()
        self._axes = np.c_[border / plan.cutoff, shape / 2, border, shape - border - 1].tolist()
        self._numbers = device.put(np.arange(math.prod(shape) + 1))

    def homes(self, points: Array) -> Array:
        xp, homes = self._device.xp, 0
        for axis, (scale, middle, first, last) in enumerate(self._axes):
            place = xp.astype(points[:, axis] * scale + middle, xp.int64)
            # The Array API's `clip` makes the host wait for a GPU.
            place = xp.minimum(xp.maximum(place, int(first)), int(last))
            homes = homes + place * self._strides[axis]
        return homes

    def cells(self, points: Array, homes: Array) -> Cells:
        xp = self._device.xp
        # NumPy sorts short integers by their digits, in linear time.
        keys = xp.astype(homes, xp.uint16) if self._numbers.size <= 2**16 else homes
        rows = xp.argsort(keys, stable=True)
        starts = xp.searchsorted(xp.take(homes, rows), self._numbers)
        return Cells(xp.take(points, rows, axis=0).T, rows, starts, self._runs)


def centred(points: Array, device: Device) -> tuple[Array, np.ndarray, np.ndarray]:
    """Points whose bounding box is around 0; its old middle, and half its sides. The host waits."""
    xp, axes = device.xp, [points[:, axis] for axis in range(points.shape[1])]
    bounds = xp.stack([extreme(axis) for extreme in (xp.min, xp.max) for axis in axes])
    low, high = device.read(bounds).reshape(2, -1)
    if not max(-low.min(), high.max()) < 1e15:
        raise ValueError("The embedding flew apart. Lower learning_rate, or the scale of init.")
    middle = (low + high) / 2
    return points - device.put(middle), middle, (high - low) / 2
