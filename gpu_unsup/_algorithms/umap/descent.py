"""Stochastic descent on UMAP's loss (McInnes, Healy and Melville, 2018).

In the paper, both the pulls and the pushes on a vertex come in proportion to its total weight.
Here every vertex takes the same number, which changes its pace but not where it comes to rest.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from gpu_unsup._core.blocks import ceil_div, round_up
from gpu_unsup._core.device import Array, Device
from gpu_unsup._core.matrix import Csr
from gpu_unsup._core.progress import progress
from gpu_unsup.kernels.layout import PERIOD_MULTIPLE, PULLS_PER_ROUND, Epoch, Forces, moved
from gpu_unsup.kernels.lists import line_of_each_entry

_SLOTS_PER_EDGE = 4
_LONGEST_PERIOD = 2**13  # The crowd stays in cache.
_WEIGHT_UNITS = 2**30
_GOLDEN = (math.sqrt(5) - 1) / 2


class Descent(NamedTuple):
    forces: Forces
    n_epochs: int
    rounds: int  # In an epoch
    pushes: int  # In a round
    learning_rate: float
    seed: int


def curve_for(min_dist: float, spread: float) -> tuple[float, float]:
    """The a and b for which 1 / (1 + a d^2b) is nearest to 1 up to `min_dist`, and then decays."""
    d = np.linspace(0, 3, 300)  # In units of `spread`, so that the fit is as easy at any scale.
    wanted = np.minimum(1, np.exp(min_dist / spread - d))
    a, b = least_squares(lambda p: 1 / (1 + p[0] * d ** (2 * p[1])) - wanted, [1, 1], method="lm").x
    return float(a / spread ** (2 * b)), float(b)


def partners_in(graph: Csr, phases: Array, device: Device) -> Array:
    """For each row a column of slots, which its neighbours share in proportion to their weights.

    `phases`, float64 in [0, 1), say how each row rounds. A row with no edge is its own partner.
    """
    xp, n = device.xp, graph.shape[0]
    n_slots = _SLOTS_PER_EDGE * max(8, ceil_div(graph.data.shape[0], n))
    lines = line_of_each_entry(graph.indptr, device)
    # In integers, a row's running sums do not depend on the rows before it, nor on the device.
    units = xp.astype(xp.ceil(graph.data * _WEIGHT_UNITS), xp.int64)
    running = xp.cumulative_sum(units, include_initial=True)
    bounds = xp.take(running, graph.indptr)
    totals = bounds[1:] - bounds[:-1]
    is_linked = totals > 0
    totals = xp.where(is_linked, totals, 1)
    shifts = xp.astype(phases * xp.astype(totals - 1, xp.float64), xp.int64)
    ends = (running[1:] - xp.take(bounds, lines)) * n_slots + xp.take(shifts, lines)
    divisors = xp.take(totals, lines)
    counts = ends // divisors - (ends - units * n_slots) // divisors
    del lines, units, running, ends, divisors
    drawn = xp.reshape(xp.repeat(graph.indices, counts), (-1, n_slots))  # Host read.
    if drawn.shape[0] < n:
        own = xp.arange(n, dtype=xp.int32, device=device.handle)[:, None]
        linked, drawn = drawn, own + device.full((1, n_slots), 0, xp.int32)
        drawn[is_linked] = linked
    return device.adopt(drawn.T)


def rounds_for(graph: Csr, device: Device) -> int:
    """In an epoch, an edge pulls each of its ends as often as its weight over the largest."""
    xp, weights = device.xp, graph.data
    if not weights.shape[0]:
        return 1
    drawn = float(device.read(xp.sum(xp.astype(weights, xp.float64)) / xp.max(weights)))
    return max(1, math.ceil(drawn / graph.shape[0] / PULLS_PER_ROUND))


def lay_out(graph: Csr, start: Array, descent: Descent, device: Device, *, verbose: bool) -> Array:
    """Move all the vertices of a symmetric graph from their float32 `start`."""
    phases = device.put(np.random.default_rng([descent.seed, 1]).random(start.shape[0]))
    partners = partners_in(graph, phases, device)
    return _descend(start, None, partners, descent, device, verbose)


def place_among(fixed: Array, graph: Csr, descent: Descent, device: Device) -> Array:
    """Positions for new vertices, each with equally many edges to the `fixed` ones.

    All meet the same draws, so each one's place depends on its own edges alone.
    """
    xp = device.xp
    partners = partners_in(graph, device.full(graph.shape[0], 0.5, xp.float64), device)
    # Not the neighbours' mean, which may lie in the void between two clusters.
    start = xp.take(fixed, partners[0, :], axis=0)
    return _descend(start, fixed, partners, descent, device, False)


def _descend(
    positions: Array,
    fixed: Array | None,
    partners: Array,
    descent: Descent,
    device: Device,
    verbose: bool,
) -> Array:
    xp, rng, n_epochs = device.xp, np.random.default_rng(descent.seed), descent.n_epochs
    n = (positions if fixed is None else fixed).shape[0]
    reach = min(round_up(n, PERIOD_MULTIPLE), _LONGEST_PERIOD if fixed is None else 64)
    period = reach if fixed is None else 1
    # Each epoch's crowd is the next stretch of a shuffled ring of all the vertices.
    ring = device.put(np.resize(rng.permutation(n), n + 2 * reach))
    shape = n_epochs, descent.rounds
    offsets = device.put(rng.integers(reach, size=(*shape, descent.pushes), dtype=np.int32))
    # Steps of the golden ratio spread any run of draws evenly over the slots.
    turns = np.arange(math.prod(shape) * PULLS_PER_ROUND).reshape(*shape, PULLS_PER_ROUND)
    slots = device.put((turns * _GOLDEN % 1 * partners.shape[0]).astype(np.int32))

    with progress("UMAP", n_epochs, shown=verbose) as advance:
        for number, first in enumerate(rng.integers(n, size=n_epochs).tolist()):
            anchors = positions if fixed is None else fixed
            crowd = device.adopt(xp.take(anchors, ring[first : first + 2 * reach], axis=0).T)
            # Squared, it leaves more small steps at the end, in which neighbours settle.
            rate = descent.learning_rate * (1 - number / n_epochs) ** 2
            epoch = Epoch(slots[number, ...], offsets[number, ...], crowd, period, rate)
            positions = moved(positions, anchors, partners, epoch, descent.forces, device)
            advance()
    return positions
