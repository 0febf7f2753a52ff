"""Choosing, on the host, how to sum the repulsion of all pairs.

A mesh resolves the similarity if its spacing is below the similarity's width. Where such a mesh
would be too large, a coarser one carries a smoothed similarity, which inside a cutoff is the true
one's cubic Taylor polynomial in the squared distance, and pairs inside the cutoff add the rest
(the particle-particle particle-mesh method of Hockney and Eastwood).
"""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.spatial.distance import pdist
from scipy.special import binom

from gpu_unsup.kernels.forces import freedom_in
from gpu_unsup.kernels.mesh import Costs, Mesh

_FINE_SPACING = 0.47  # At a coarseness of 1
_SPACINGS_PER_CUTOFF = 2.0
_FEWEST_SPACINGS = 12  # Across the points, however close together they are
_SMALLEST_EXTENT = 1e-10
_MOST_NODES = 2**26


class Plan(NamedTuple):
    mesh: Mesh
    period: tuple[int, ...]  # Of the convolution, in nodes
    cutoff: float  # 0 if the mesh carries everything


def growth_allowed(extent: float) -> float:
    """By what factor points may spread under one plan. Small meshes are cheap, and get more."""
    return 1.1 + 32 / (16 + extent**2)


def choose_plan(
    reach: np.ndarray, sample: np.ndarray, n: int, coarseness: float, costs: Costs
) -> Plan | None:
    """The quickest way for n points within `reach` of 0 on each axis, or None for all pairs."""
    d = len(reach)
    if not coarseness:
        return None
    extents = 2 * np.maximum(reach, max(reach.max() / 2, _SMALLEST_EXTENT))
    fine = _FINE_SPACING * coarseness * math.sqrt(freedom_in(d))
    finest = min(fine, 2 ** math.floor(math.log2(extents.max() * coarseness / _FEWEST_SPACINGS)))
    best, least, gaps = None, costs.pair[d - 1] * n * n, None
    spacing, cutoff = finest, 0.0
    while cutoff < extents.max() / 2:
        period = _period(extents, spacing, costs)
        cost = costs.mesh + costs.node * math.prod(period)
        if cutoff:
            if (sorting := costs.sort + costs.sorted_point * n) + costs.mesh > least:
                break
            gaps = pdist(sample, "chebyshev") if gaps is None else gaps
            near = costs.near_pair[d - 1] * n * n * np.mean(gaps < 1.4 * cutoff)
            if sorting + near > least:
                break
            cost += sorting + near
        if cost < least and math.prod(period) <= _MOST_NODES:
            shape = tuple(math.ceil(0.55 * length) for length in period)
            best, least = Plan(Mesh(shape, spacing), period, cutoff), cost
        spacing = max(spacing, fine) * 2 ** (1 / 3)
        cutoff = spacing * _SPACINGS_PER_CUTOFF / coarseness
    return best


def _period(extents: np.ndarray, spacing: float, costs: Costs) -> tuple[int, ...]:
    """Twice the points' span. The last tenth of their growth only misplaces the weakest pairs."""
    spans = extents * (growth_allowed(extents.max()) - 0.1) / spacing + 6
    return tuple(2 * costs.quick_length(math.ceil(min(span, _MOST_NODES))) for span in spans)


def smoothing(cutoff: float, d: int) -> tuple[float, ...]:
    """The squared cutoff c, then the similarity's Taylor coefficients in powers of c - s."""
    freedom, c = freedom_in(d), cutoff**2
    power = (freedom + 1) / 2
    at_cutoff = (1 + c / freedom) ** -power if cutoff else 0.0
    return c, *(float(at_cutoff * binom(power + j - 1, j) / (freedom + c) ** j) for j in range(4))


def on_mesh(squares: np.ndarray, cutoff: float, d: int) -> np.ndarray:
    """The part of the similarity that the mesh carries, less 1."""
    freedom, (c, *taylor) = freedom_in(d), smoothing(cutoff, d)
    values = np.expm1(-(freedom + 1) / 2 * np.log1p(squares / freedom))
    values[squares < c] = np.polyval(taylor[::-1], c - squares[squares < c]) - 1
    return values


def _blur(waves: np.ndarray) -> np.ndarray:
    """What is left of a wave, in cycles per node, after spreading and sampling at the nodes."""
    return ((2 + np.cos(2 * math.pi * waves)) / 3) ** 2


def ripple_of(plan: Plan) -> float:
    """The `Reading.ripple` that cancels most of a point's push on itself, which would pin it.

    The push is the spline's alias of each wave, and goes as sin(2 pi t): nearly that cubic.
    """
    waves = fft.rfftfreq(64)
    line = on_mesh((64 * waves * plan.mesh.spacing) ** 2, plan.cutoff, len(plan.period))
    aliases = np.sinc(waves) ** 4 * (np.sinc(waves - 1) ** 4 + np.sinc(waves + 1) ** 4)
    return float(2 * math.pi**4 / 3 * fft.idct(fft.dct(line, 1) * aliases / _blur(waves), 1)[0])


def spectrum_of(plan: Plan) -> tuple[np.ndarray, float]:
    """What to multiply the mesh's transform by, and a constant similarity that it leaves out.

    Without that constant, float32 would lose the differences between points that are all close.
    """
    halves = [np.arange(length // 2 + 1) for length in plan.period]
    squares = reduce(np.add.outer, [(half * plan.mesh.spacing) ** 2 for half in halves])
    values = on_mesh(squares, plan.cutoff, len(halves))
    farthest = values.min()
    spectrum = fft.dctn(values - farthest, type=1)  # The similarity is even on every axis.
    spectrum /= reduce(np.multiply.outer, [_blur(half / half[-1] / 2) for half in halves])
    mirrored = [np.r_[half, half[-2:0:-1]] for half in halves[:-1]]
    return spectrum.astype(np.float32)[np.ix_(*mirrored)], float(1 + farthest)
