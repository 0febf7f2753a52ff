"""The stages around the descent: affinities, the start, and placing new rows."""

from typing import NamedTuple

import numpy as np

from gpu_unsup._algorithms.embedding.neighbors import Neighbors, first_copies, neighbors_among
from gpu_unsup._algorithms.embedding.order import local_order
from gpu_unsup._algorithms.embedding.weights import perplexity_weights
from gpu_unsup._algorithms.neighbors.search import search_among
from gpu_unsup._algorithms.pca.axes import Request, checked_moments, principal_axes
from gpu_unsup._algorithms.pca.projection import project
from gpu_unsup._algorithms.tsne.repulsion import Repulsion, centred
from gpu_unsup._core.blas import single_threaded_blas
from gpu_unsup._core.device import Array, Device
from gpu_unsup._core.matrix import Csr
from gpu_unsup._core.metric import Metric
from gpu_unsup._core.progress import Log
from gpu_unsup.kernels.affinities import symmetric_graph
from gpu_unsup.kernels.forces import Motion, Pace, attraction, step
from gpu_unsup.kernels.rows import Rows

_START_SCALE = 1e-4
_NUDGE = 0.01
# A new row follows only its closest neighbours: wider affinities would average distant groups.
NEW_NEIGHBORS = 16
_NEW_PERPLEXITY = 5.0
_NEW_PACE = Pace(exaggeration=1.0, momentum=0.5, learning_rate=0.1)
_NEW_ITERATIONS = 60


class Affinities(NamedTuple):
    graph: Csr  # Sums to 1. Its lines and columns are places, in which neighbours are close.
    order: Array  # The row at each place
    places: Array  # The place of each row
    copies: Array  # For each place, that of the first row which equals its own


def affinities(
    rows: Rows,
    metric: Metric,
    perplexity: float,
    k: int,
    random_state: np.random.RandomState,
    log: Log = None,
) -> Affinities:
    """The joint affinities of each row's k neighbours."""
    device, xp, n = rows.device, rows.device.xp, rows.shape[0]
    if log:
        log(f"[t-SNE] Finding each row's {k} nearest neighbors...")
    distances, indices = neighbors_among(search_among(rows, metric), k, random_state)
    weights = perplexity_weights(distances, perplexity, device, log)
    copies = first_copies(Neighbors(distances, indices), rows, metric)
    del distances  # These arrays are the largest of a fit.
    order, places = local_order(indices, device)
    weights, indices = xp.take(weights, order, axis=0), xp.take(indices, order, axis=0)
    indices = xp.reshape(xp.take(places, xp.reshape(indices, (-1,))), (n, k))
    graph = symmetric_graph(weights, indices, device, of_sum=0.5 / n)
    return Affinities(graph, order, places, xp.take(places, xp.take(copies, order)))


def random_start(n: int, d: int, random_state: np.random.RandomState) -> np.ndarray:
    return _START_SCALE * random_state.standard_normal((n, d)).astype(np.float32)


def nudges_for(copies: Array, d: int, random_state: np.random.RandomState, device: Device) -> Array:
    """Small moves that part the points of equal rows, and zeros for the others.

    No force parts them, and in a pile they outweigh all other pairs, so the picture cannot unfold.
    """
    n = copies.shape[0]
    is_copy, nudges = device.read(copies) != np.arange(n), np.zeros((n, d), np.float32)
    if (n_copies := int(is_copy.sum())) < n - 1:  # Or all rows are one, with nothing to unfold.
        nudges[is_copy] = _NUDGE * random_state.standard_normal((n_copies, d))
    return device.put(nudges)


def principal_start(rows: Rows, d: int, random_state: np.random.RandomState) -> Array:
    """Coordinates on the first principal axes, shrunk. They are random where the rows have none."""
    device, xp, n = rows.device, rows.device.xp, rows.shape[0]
    with single_threaded_blas():
        moments = checked_moments(rows)
        request = Request(min(d, *rows.shape), is_single=rows.dtype == xp.float32)
        axes = principal_axes(rows, moments, request)
        start = device.put(random_start(n, d, random_state))
        if rank := int(np.count_nonzero(axes.squares > 1e-12 * axes.squares[0])):
            scale = _START_SCALE / float(np.sqrt(axes.squares[0] / n))
            scores = project(rows, moments.mean, axes.directions[:rank])
            start[:, :rank] = xp.astype(scores * scale, xp.float32)
    return start


def place_new(
    found: Neighbors, twins: Array, embedding: Array, coarseness: float, device: Device
) -> Array:
    """Points for new rows, each of which lowers its own divergence from the fixed `embedding`.

    A row starts at its nearest neighbour. One that has a twin stays exactly at the twin's point.
    """
    xp, (m, k), n = device.xp, found.indices.shape, embedding.shape[0]
    weights = perplexity_weights(found.distances, min(_NEW_PERPLEXITY, 1 + k / 3), device)
    offsets = xp.arange(0, m * k + 1, k, dtype=xp.int64, device=device.handle)
    graph = Csr(xp.reshape(weights, (-1,)), xp.reshape(found.indices, (-1,)), offsets, (m, n))
    fixed, middle, reach = centred(embedding, device)
    repulsion = Repulsion(fixed.shape[0], fixed.shape[1], coarseness, device)
    repulsion.prepare(fixed, reach)
    repulsion.take(fixed)
    points = xp.take(fixed, found.indices[:, 0], axis=0)
    motion = Motion(points, xp.zeros_like(points), xp.ones_like(points))
    for _ in range(_NEW_ITERATIONS):
        pulls = attraction(graph, points, fixed, device)
        step(motion, pulls, repulsion.field(points), _NEW_PACE, device, is_joint=False)
    copies = xp.take(embedding, xp.maximum(twins, 0), axis=0)
    return xp.where(twins[:, None] >= 0, copies, points + device.put(middle))
