"""Choosing, on the host, how to sum the repulsion of all pairs.

A mesh resolves the similarity if its spacing is below the similarity's width. Where such a mesh
would be too large, a coarser one carries a smoothed similarity, which inside a cutoff is the true
one's cubic Taylor polynomial in the squared distance, and pairs inside the cutoff add the rest
(the particle-particle particle-mesh method of Hockney and Eastwood).
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.spatial.distance import pdist
from scipy.special import binom

from gpu_unsup._core.device import CPU, Array, Device
from gpu_unsup.kernels.forces import freedom_in
from gpu_unsup.kernels.mesh import Costs, Mesh, blur

_FINE_SPACING = 0.47  # At a coarseness of 1
_SPACINGS_PER_CUTOFF = 2.0
_FEWEST_SPACINGS = 12  # Across the points, however close together they are
_SMALLEST_EXTENT = 1e-10
_MOST_NODES = 2**26
_MARGIN = 6  # Nodes
_LAST_GROWTH = 0.1  # It gets no room in the period, which only misplaces the weakest pairs.


class Plan(NamedTuple):
    mesh: Mesh
    period: tuple[int, ...]  # Of the convolution, in nodes
    cutoff: float  # 0 if the mesh carries everything


def growth_allowed(reach: np.ndarray, plan: Plan | None = None) -> float:
    """By what factor points may spread under one plan. Small meshes are cheap, and get more."""
    least = 1.1 + 32 / (16 + (2 * float(reach.max())) ** 2)
    if plan is None:
        return least
    room = (np.divide(plan.period, 2) - _MARGIN) * plan.mesh.spacing / _extents(reach)
    return max(least, min(float(room.min()) + _LAST_GROWTH, 3.0))


def _extents(reach: np.ndarray) -> np.ndarray:
    return 2 * np.maximum(reach, max(reach.max() / 2, _SMALLEST_EXTENT))


def choose_plan(
    reach: np.ndarray, sample: np.ndarray, n: int, coarseness: float, costs: Costs
) -> Plan | None:
    """The quickest way for n points within `reach` of 0 on each axis, or None for all pairs."""
    d = len(reach)
    if not coarseness:
        return None
    extents = _extents(reach)
    grown = (extents * (growth_allowed(reach) - _LAST_GROWTH)).tolist()
    fine = _FINE_SPACING * coarseness * math.sqrt(freedom_in(d))
    finest = min(fine, 2 ** math.floor(math.log2(extents.max() * coarseness / _FEWEST_SPACINGS)))
    best, least, gaps = None, costs.pair[d - 1] * n * n, None
    spacing, cutoff = finest, 0.0
    while cutoff < extents.max() / 2:
        spans = (math.ceil(min(extent / spacing + _MARGIN, _MOST_NODES)) for extent in grown)
        period = tuple(costs.period_for(span, d) for span in spans)
        cost = costs.mesh + costs.node * math.prod(period)
        if cutoff:
            if (sorting := costs.sort + costs.sorted_point * n) + costs.mesh > least:
                break
            gaps = pdist(sample, "chebyshev") if gaps is None else gaps
            near = costs.near_pair[d - 1] * n * n * np.mean(gaps < 1.4 * cutoff)
            if sorting + near > least:
                break
            cost += sorting + near
        if (
            cost < least
            and math.prod(period) <= _MOST_NODES
            and max(period) <= costs.longest_period
        ):
            shape = tuple(math.ceil(0.55 * length) for length in period)
            best, least = Plan(Mesh(shape, spacing), period, cutoff), cost
        spacing = max(spacing, fine) * 2 ** (1 / 3)
        cutoff = spacing * _SPACINGS_PER_CUTOFF / coarseness
    return best


def smoothing(cutoff: float, d: int) -> tuple[float, ...]:
    """The squared cutoff c, then the similarity's Taylor coefficients in powers of c - s."""
    freedom, c = freedom_in(d), cutoff**2
    power = (freedom + 1) / 2
    at_cutoff = (1 + c / freedom) ** -power if cutoff else 0.0
    return c, *(float(at_cutoff * binom(power + j - 1, j) / (freedom + c) ** j) for j in range(4))


def on_mesh(squares: Array, cutoff: float, d: int, device: Device = CPU) -> Array:
    """The part of the similarity that the mesh carries, less 1."""
    xp, freedom, (c, a0, a1, a2, a3) = device.xp, freedom_in(d), smoothing(cutoff, d)
    values = xp.expm1(-(freedom + 1) / 2 * xp.log1p(squares / freedom))
    if not cutoff:
        return values
    v = c - squares
    return xp.where(v > 0, ((a3 * v + a2) * v + a1) * v + (a0 - 1), values)


def ripple_of(plan: Plan) -> float:
    """The `Reading.ripple` that cancels most of a point's push on itself, which would pin it.

    The push is the spline's alias of each wave, and goes as sin(2 pi t): nearly that cubic.
    """
    waves = fft.rfftfreq(64)
    line = on_mesh((64 * waves * plan.mesh.spacing) ** 2, plan.cutoff, len(plan.period))
    aliases = np.sinc(waves) ** 4 * (np.sinc(waves - 1) ** 4 + np.sinc(waves + 1) ** 4)
    return float(2 * math.pi**4 / 3 * fft.idct(fft.dct(line, 1) * aliases / blur(waves), 1)[0])


def similarity_on(plan: Plan, device: Device) -> tuple[Array, float]:
    """What the mesh is convolved with, and a constant similarity that this leaves out.

    Without that constant, float32 would lose the differences between points that are all close.
    """
    d, spacing = len(plan.period), plan.mesh.spacing
    offsets = np.ix_(*(spacing * np.arange(length // 2 + 1) for length in plan.period))
    squares = sum(device.put(along**2) for along in offsets)
    corner = np.array([sum(along.max() ** 2 for along in offsets)])
    farthest = float(on_mesh(corner, plan.cutoff, d)[0])
    return on_mesh(squares, plan.cutoff, d, device) - farthest, 1 + farthest
