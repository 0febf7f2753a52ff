"""The E-step on chunks of rows: whitened distances, then log-sum-exp and responsibilities.

A chunk's `pairs` hold a vector for each panel and component: first distances, and then
exp(log-joint - the row's largest). Times the row's `scale`, that is the responsibility.
"""

import math
from typing import NamedTuple

import numpy as np

from gpu_unsup._core.blas import single_threaded_blas
from gpu_unsup._core.blocks import round_up
from gpu_unsup.kernels.cpu.compiling import inlined, kernel
from gpu_unsup.kernels.cpu.exponential import exp_of_negative
from gpu_unsup.kernels.cpu.panels import new_list, new_panels, pack, panel_lanes
from gpu_unsup.kernels.cpu.tiling import TILE, direct_tile, product_tile, tile_points
from gpu_unsup.kernels.cpu.vectors import (
    first_lanes,
    fma,
    item,
    lane_numbers,
    lanes_of,
    load,
    minimum,
    prefetch,
    select,
    splat,
    store,
)
from gpu_unsup.kernels.mixture import LARGEST_DISTANCE, Gaussians, Structure

CHUNK = 256
DIAGONAL_TILE = 4  # Each component needs two registers more than a point does.
_LARGEST_LATE_FACTOR = 1e12  # Past it, a gap that matters could vanish if it were squared first.


class Model(NamedTuple):
    """Gaussians in the working dtype. What a structure does not use is empty."""

    # Transposed factors, (m * padded, d). Zero rows come first, where the triangle is narrowest.
    whitening: np.ndarray
    whitened_shifts: np.ndarray  # (m * padded,): minus the whitened means; zero if tied
    scales: np.ndarray  # (k rounded up to tiles, d)
    shifts: np.ndarray  # Likewise: minus the scaled means
    # If each component is round, or is so once whitened, these take half the multiplications.
    centers: np.ndarray  # (k rounded up to tiles, d)
    precisions: np.ndarray  # (k,)
    heights: np.ndarray  # (k,), relative to `top`
    cutoffs: np.ndarray  # (k,)
    top: float
    largest_distance: float


class Batch(NamedTuple):
    """What the E-step leaves for a batch of whole chunks."""

    pairs: np.ndarray  # (chunks, panels, components and padding, lanes)
    scale: np.ndarray  # Per row; zero past the last
    labels: np.ndarray
    log_densities: np.ndarray


class Scratch(NamedTuple):
    panels: np.ndarray  # (panels, d * lanes)
    whitened: np.ndarray  # (panels, padded * lanes)
    listed: np.ndarray


def new_scratch(d: int, dtype: np.dtype) -> Scratch:
    n_panels = CHUNK // panel_lanes(dtype)
    whitened = new_panels(n_panels, round_up(d, TILE), dtype)
    return Scratch(new_panels(n_panels, d, dtype), whitened, new_list(CHUNK))


def prepare(
    gaussians: Gaussians, structure: Structure, cutoffs: np.ndarray, dtype: np.dtype
) -> Model:
    # Means meet the rounded factors, so that the rounding acts on gaps and not on offsets.
    means, factors = gaussians.means, gaussians.factors.astype(dtype, copy=False)
    k, d = means.shape
    padded = round_up(d, TILE)
    whitening = np.zeros((0 if structure == "diag" else len(factors), padded, d), dtype)
    whitened_shifts = np.zeros(whitening.shape[:2], dtype)
    is_round = structure == "diag" and (factors == factors[:, :1]).all()
    is_round = is_round and factors.max() < _LARGEST_LATE_FACTOR
    n_scaled = round_up(k, DIAGONAL_TILE) if structure == "diag" and not is_round else 0
    scales, shifts = np.zeros((2, n_scaled, d), dtype)
    centers, precisions = means[:0], np.ones(k, dtype)
    if is_round:
        centers, precisions = means, factors[:, 0] ** 2
    elif structure == "diag":
        scales[:k], shifts[:k] = factors, -means * factors
    else:
        whitening[:, padded - d :] = factors.mT
    if structure == "full":
        whitened_shifts[:, padded - d :] = -np.einsum("kf,kfj->kj", means, factors)
    elif structure == "tied":
        with single_threaded_blas():
            centers = means @ factors[0]
    top, largest = float(gaussians.heights.max()), LARGEST_DISTANCE[dtype.name]
    heights = np.maximum(gaussians.heights - top, -largest).astype(dtype)
    flat = whitening.reshape(-1, d), whitened_shifts.reshape(-1)
    diagonal = scales, shifts, tile_points(centers, dtype), precisions
    return Model(*flat, *diagonal, heights, cutoffs.astype(dtype), top, largest)


@inlined
def _whiten(model: Model, n_panels: int, pairs: np.ndarray, scratch: Scratch) -> None:
    """Store full components' distances, or the rows as the tied factor whitens them."""
    panels, whitened, _ = scratch
    d, lanes = model.whitening.shape[1], lanes_of(pairs)
    padded, is_tied = whitened.shape[1] // lanes, model.centers.shape[0] > 0
    for factor in range(model.whitening.shape[0] // padded):
        for panel in range(n_panels):
            distance = splat(0, pairs)
            for first in range(0, padded, TILE):
                at, depth = factor * padded + first, first + TILE - (padded - d)
                shifts = model.whitened_shifts
                tile = product_tile(panels[panel], model.whitening, at, depth, shifts)
                if is_tied:
                    for j in range(TILE):
                        store(whitened, (panel * padded + first + j) * lanes, tile[j])
                else:
                    for j in range(TILE):
                        distance = fma(tile[j], tile[j], distance)
            store(pairs, (panel * pairs.shape[1] + factor) * lanes, distance)


@inlined
def _scaled_distances(
    model: Model, panel: np.ndarray, X: np.ndarray, next_row: int, pairs: np.ndarray
) -> None:
    """Store one panel's distances to diagonal components."""
    scales, shifts, d, lanes = model.scales, model.shifts, model.scales.shape[1], lanes_of(pairs)
    for first in range(0, scales.shape[0], DIAGONAL_TILE):
        sum0 = sum1 = sum2 = sum3 = splat(0, pairs)
        pace = 0 if first else lanes
        for column in range(d):
            prefetch(X, next_row * d + column * pace)
            x, at = load(panel, column * lanes, pairs), first * d + column
            y0 = fma(x, item(scales, at), item(shifts, at))
            y1 = fma(x, item(scales, at + d), item(shifts, at + d))
            sum0, sum1 = fma(y0, y0, sum0), fma(y1, y1, sum1)
            y2 = fma(x, item(scales, at + 2 * d), item(shifts, at + 2 * d))
            y3 = fma(x, item(scales, at + 3 * d), item(shifts, at + 3 * d))
            sum2, sum3 = fma(y2, y2, sum2), fma(y3, y3, sum3)
        store(pairs, first * lanes, sum0)
        store(pairs, (first + 1) * lanes, sum1)
        store(pairs, (first + 2) * lanes, sum2)
        store(pairs, (first + 3) * lanes, sum3)


@inlined
def _round_distances(
    model: Model, panel: np.ndarray, X: np.ndarray, next_row: int, pairs: np.ndarray
) -> None:
    """Store one panel's distances to round components. Its last d vectors are its columns."""
    centers, precisions, lanes = model.centers, model.precisions, lanes_of(pairs)
    columns = panel[len(panel) - centers.shape[1] * lanes :]
    for first in range(0, len(centers), TILE):
        tile = direct_tile(columns, centers, first, X, next_row)
        for j in range(min(TILE, len(precisions) - first)):
            store(pairs, (first + j) * lanes, tile[j] * item(precisions, first + j))


@inlined
def _normalise(model: Model, pairs: np.ndarray, row: int, n_rows: int, batch: Batch) -> None:
    """Turn one panel's distances into exponentials, and write its rows' results from `row` on."""
    k, lanes = model.heights.shape[0], lanes_of(pairs)
    peak, label = splat(-math.inf, pairs), splat(0, lane_numbers(pairs))
    for j in range(k):
        distance = minimum(load(pairs, j * lanes, pairs), model.largest_distance)
        joint = fma(distance, -0.5, item(model.heights, j))
        label, peak = select(joint > peak, j, label), select(joint > peak, joint, peak)
    mass = splat(0, pairs)
    for j in range(k):
        distance = minimum(load(pairs, j * lanes, pairs), model.largest_distance)
        share = exp_of_negative(fma(distance, -0.5, item(model.heights, j)) - peak)
        mass = mass + share
        # The share is at least the responsibility, so this errs towards keeping a pair.
        negligible = fma(share, distance, share) < item(model.cutoffs, j)
        store(pairs, j * lanes, select(negligible, 0, share))
    store(batch.labels, row, label)
    store(batch.scale, row, peak)
    for lane in range(row, row + lanes):
        batch.log_densities[lane] = model.top + item(batch.scale, lane)
    store(batch.scale, row, mass)
    for lane in range(row, row + lanes):
        batch.log_densities[lane] += math.log(item(batch.scale, lane))
    store(batch.scale, row, select(first_lanes(min(n_rows, lanes), pairs), 1 / mass, 0))


@kernel
def expect_chunks(
    X: np.ndarray, start: int, stop: int, model: Model, batch: Batch, scratch: Scratch
) -> None:
    """Fill `batch` for a range of the batch's rows `X` that starts at a chunk."""
    panels, whitened, listed = scratch
    lanes, is_whitened = lanes_of(panels), model.whitening.shape[0] > 0
    size = CHUNK if is_whitened else lanes  # Only a matrix is worth keeping in cache.
    for first in range(start, stop, size):
        n_rows = min(size, stop - first)
        pairs = batch.pairs[first // CHUNK][first % CHUNK // lanes :]
        n_panels = (n_rows + lanes - 1) // lanes
        for panel in range(n_panels):
            store(listed, 0, minimum(lane_numbers(panels) + panel * lanes, n_rows - 1))
            pack(X, first, listed, 0, None, None, panels[panel])
        _whiten(model, n_panels, pairs, scratch)
        for panel in range(n_panels):
            row, columns = first + panel * lanes, whitened[panel] if is_whitened else panels[0]
            _scaled_distances(model, columns, X, row + size, pairs[panel])
            _round_distances(model, columns, X, row + size, pairs[panel])
            _normalise(model, pairs[panel], row, stop - row, batch)


@kernel
def spread(batch: Batch, start: int, stop: int, out: np.ndarray) -> None:
    """Write a range of the batch's responsibilities row by row."""
    slots, lanes = batch.pairs.shape[2], lanes_of(batch.pairs)
    for row in range(start, stop):
        at = row // lanes * slots * lanes + row % lanes
        for j in range(out.shape[1]):
            out[row, j] = item(batch.pairs, at + j * lanes) * item(batch.scale, row)
