"""One pass of labels for many wide centres, most of which a few leading directions rule out.

A *sketch* is a point's coordinates along orthonormal directions, so two sketches are never farther
apart than their points. Only centres that this cannot rule out are measured, in float64.
docs/precision.md derives the allowance for rounding.
"""

import math
from typing import NamedTuple

import numpy as np

from gpu_unsup._core.blas import single_threaded_blas
from gpu_unsup._core.blocks import ceil_div, round_up, row_blocks
from gpu_unsup._core.device import CPU
from gpu_unsup._core.pool import for_each, thread_count
from gpu_unsup.kernels.axes import leading_axes
from gpu_unsup.kernels.cpu.compiling import frozen, kernel
from gpu_unsup.kernels.cpu.panels import panel_lanes
from gpu_unsup.kernels.cpu.tiling import exact_sq_distance
from gpu_unsup.kernels.cpu.vectors import any_lane, item, lanes_of, load
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.space import Space

_COLUMNS_PER_AXIS, _FEWEST_AXES, _MOST_AXES = 16, 16, 64
_BLOCK_BYTES = 2**20
_TRIAL_ROWS = 128
_SCREENED_PER_MEASURED = 8  # Pairs that the tiling gets through while one is measured.
_MOST_WORK = 0.7  # As a share of the tiling's.
_MOST_PREPARING = 0.1  # Likewise. It is lost if the sketches then rule out too little.


class _Sketches(NamedTuple):
    centers: np.ndarray
    directions: np.ndarray  # This and the next two have the rows' dtype.
    origin: np.ndarray
    table: np.ndarray  # [sketch, 1] @ table: squared distances, less the sketch's squared norm
    lengths: np.ndarray  # Of the centres
    rounding: float
    floor: float


@kernel
def _measure_open(
    X: np.ndarray,
    scores: np.ndarray,
    sq_norms: np.ndarray,
    known: _Sketches,
    labels: np.ndarray,
) -> int:
    """Correct the guesses in `labels`. Returns how many pairs were measured."""
    k, width, lanes = known.centers.shape[0], scores.shape[1], lanes_of(scores)
    drift, n_measured = known.rounding * math.sqrt(known.origin.shape[0]) / 2, 0
    for row in range(X.shape[0]):
        label = guess = labels[row]
        nearest = exact_sq_distance(X, row, known.centers, guess)
        distance = math.sqrt(nearest)
        reach = distance + drift * (item(known.lengths, guess) + 2 * distance)
        limit = reach * reach * (1 + known.rounding) + known.floor
        limit -= item(sq_norms, row) * (1 - known.rounding)
        for first in range(0, width, lanes):
            if not any_lane(load(scores, row * width + first, scores) <= limit):
                continue
            for center in range(first, min(first + lanes, k)):
                if center != guess and item(scores, row * width + center) <= limit:
                    square = exact_sq_distance(X, row, known.centers, center)
                    n_measured += 1
                    if square < nearest or (square == nearest and center < label):
                        label, nearest = center, square
        labels[row] = label
    return n_measured + X.shape[0]


def _sketches_of(centers: np.ndarray, magnitude: float, dtype: np.dtype, n_axes: int) -> _Sketches:
    (k, d), limits = centers.shape, np.finfo(dtype)
    space = Space(Rows(centers, CPU, magnitude), "euclidean")
    middle, directions = leading_axes(space, n_axes)
    directions, rounding = directions.astype(dtype), 2 * (d + 8) * float(limits.eps)
    origin = (middle @ directions).astype(dtype)
    sketches = centers @ directions - origin
    table = np.zeros((n_axes + 1, round_up(k, panel_lanes(dtype))), dtype)
    table[:-1, :k], table[-1, k:] = -2 * sketches.T, limits.max
    table[-1, :k] = np.vecdot(sketches, sketches) * (1 - rounding)
    lengths = np.sqrt(np.vecdot(centers, centers))
    return _Sketches(centers, directions, origin, table, lengths, rounding, d * float(limits.tiny))


def _label(X: np.ndarray, known: _Sketches, labels: np.ndarray) -> int:
    extended = np.ones((len(X), len(known.table)), X.dtype)
    sketches = np.subtract(X @ known.directions, known.origin, out=extended[:, :-1])
    scores = extended @ known.table
    labels[:] = scores.argmin(axis=1)
    return _measure_open(frozen(X), scores, np.vecdot(sketches, sketches), known, labels)


def label_by_sketches(
    X: np.ndarray, centers: np.ndarray, magnitude: float, labels: np.ndarray
) -> bool:
    """Fill `labels` and return True, unless the tiling would be quicker."""
    (n, d), k = X.shape, len(centers)
    n_axes = min(max(d // _COLUMNS_PER_AXIS, _FEWEST_AXES), _MOST_AXES)
    work = n_axes * (1 / d + 1 / k) * X.itemsize / 3
    if work > _MOST_WORK / 2 or not _repays_preparing(n, d, k, n_axes):
        return False
    with single_threaded_blas():
        known = _sketches_of(centers, magnitude, X.dtype, n_axes)
        trial = X[:: ceil_div(n, _TRIAL_ROWS)].copy()
        n_measured = _label(trial, known, np.empty(len(trial), np.int32))
        if work + _SCREENED_PER_MEASURED * n_measured / (len(trial) * k) > _MOST_WORK:
            return False
        blocks = row_blocks(n, max(32, _BLOCK_BYTES // (max(d, k) * X.itemsize)))
        for_each(lambda start, stop: _label(X[start:stop], known, labels[start:stop]), blocks)
    return True


def _repays_preparing(n: int, d: int, k: int, n_axes: int) -> bool:
    cycles = d * n_axes * (10 * n_axes + k / 4) + 3e6  # On one thread.
    return cycles * thread_count() <= _MOST_PREPARING * n * k * d / 16
