"""From reduced distances to reported ones. `kernels/space.py` defines the terms."""

import math

import numpy as np

from gpu_unsup._core.pool import for_each, split_rows
from gpu_unsup.kernels.cpu.compiling import helper, kernel
from gpu_unsup.kernels.cpu.vectors import (
    Vector,
    fma,
    gather,
    lane_numbers,
    lanes_of,
    load,
    minimum,
    scatter,
    select,
    splat,
    sqrt,
    store,
)
from gpu_unsup.kernels.space import CODES

# Those before Manhattan's sum squares.
EUCLIDEAN, COSINE, HAVERSINE, MANHATTAN, CHEBYSHEV = map(
    CODES.index, ("euclidean", "cosine", "haversine", "manhattan", "chebyshev")
)
# asin(x) / x in powers of x^2, highest first: enough for float64 up to x = 1/2.
_ARCSINE = tuple(math.comb(2 * i, i) / 4**i / (2 * i + 1) for i in reversed(range(24)))


@helper
def _arcs(sq_chords: Vector) -> Vector:
    """2 asin(chord / 2). Past 1/2, asin(x) = pi/2 - 2 asin(sqrt((1 - x) / 2))."""
    x = minimum(sqrt(sq_chords) * 0.5, 1)
    is_far = x > 0.5
    x = select(is_far, sqrt((1 - x) * 0.5), x)
    square, series = x * x, splat(0, x)
    for coefficient in _ARCSINE:
        series = fma(series, square, coefficient)
    return select(is_far, math.pi - 4 * x * series, 2 * x * series)


@helper
def reported_distances(reduced: Vector, metric: int) -> Vector:
    """`metric` is a `Space.code`."""
    if metric == EUCLIDEAN:
        return sqrt(reduced)
    if metric == COSINE:
        return minimum(reduced * 0.5, 2)
    return _arcs(reduced) if metric == HAVERSINE else reduced


@kernel
def _report(values: np.ndarray, start: int, stop: int, metric: int) -> None:
    for at in range(start, stop, lanes_of(values)):
        lanes = minimum(lane_numbers(values), stop - at - 1)
        is_full = stop - at >= lanes_of(values)
        reduced = load(values, at, values) if is_full else gather(values, at, lanes)
        distances = reported_distances(reduced, metric)
        if is_full:
            store(values, at, distances)
        else:
            scatter(values, at, lanes, distances)


def report_in_place(reduced: np.ndarray, metric: int) -> np.ndarray:
    flat = reduced.reshape(-1)
    for_each(lambda *span: _report(flat, *span, metric), split_rows(flat.size, 3))
    return reduced
