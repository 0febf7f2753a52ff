"""The CPU bodies of products with a kernel matrix.

The matrix is made one square at a time, which is multiplied while it is in cache. A square holds a
line of `SIDE` queries for each of its points. Of a symmetric matrix only the upper squares are
made, and each is used both ways.
"""

from collections.abc import Callable

import numpy as np

from gpu_unsup._core.blocks import ceil_div, round_up, row_blocks, working_memory
from gpu_unsup._core.pool import for_each, per_thread, split_rows
from gpu_unsup.kernels.cpu.compiling import frozen, helper, kernel
from gpu_unsup.kernels.cpu.exponential import exp_of_negative
from gpu_unsup.kernels.cpu.panels import new_list, new_panels, new_vectors, pack, panel_lanes
from gpu_unsup.kernels.cpu.tiling import TILE, direct_tile, product_tile, tile_points
from gpu_unsup.kernels.cpu.vectors import (
    Vector,
    as_float64,
    fma,
    item,
    lane_numbers,
    lanes_of,
    load,
    minimum,
    select,
    splat,
    store,
)
from gpu_unsup.kernels.gram import FUSED, Formula
from gpu_unsup.kernels.rows import Rows

SIDE = 192  # A multiple of TILE and of every machine's lanes.
_AREA = SIDE * SIDE
_RBF, _POLY = FUSED.index("rbf"), FUSED.index("poly")
_LEAST_EXPONENT = -50.0  # Smaller values would make subnormal products, which are slow.
_SERIES_REACH = 0.02  # Below it, tanh's series is exact to float64 and its quotient cancels.
_TASK_CYCLES, _LEAST_STRIPES = 30_000_000, 64
# Narrower rows are as quick to compute again as to fetch from beyond the cache, and a smaller share
# saves too little for its memory.
_LEAST_COLUMNS_KEPT, _LEAST_SHARE_KEPT, _SQUARES_IN_CACHE = 6, 0.25, 32


@helper
def _tanh(x: Vector) -> Vector:
    falling = minimum(x, 0 - x)
    decay = exp_of_negative(falling * 2)
    size, square = (1 - decay) / (1 + decay), x * x
    series = fma(square, fma(square, fma(square, -17 / 315, 2 / 15), -1 / 3), 1) * x
    return select(falling > -_SERIES_REACH, series, select(x < 0, 0 - size, size))


@helper
def _whole_power(base: Vector, degree: int) -> Vector:
    result = base if degree & 1 else splat(1, base)
    while degree > 1:
        degree, base = degree >> 1, base * base
        if degree & 1:
            result = result * base
    return result


@helper
def _apply(formula: tuple, square: np.ndarray, n_values: int) -> None:
    """Turn squared distances or products into kernel values."""
    kind, gamma, coef0, degree, whole_degree = formula
    for at in range(0, n_values, lanes_of(square)):
        value = load(square, at, square)
        if kind == _RBF:
            value = value * -gamma
            value = select(value > _LEAST_EXPONENT, exp_of_negative(value), 0)
        elif kind != _POLY:
            value = _tanh(fma(value, gamma, coef0))
        else:
            value = _whole_power(fma(value, gamma, coef0), abs(whole_degree))
        store(square, at, value)
    if kind == _POLY and whole_degree < 0:
        for at in range(n_values):
            square[at] **= degree


@helper
def _fill(
    formula: tuple,
    X: np.ndarray,
    start: int,
    points: np.ndarray,
    scratch: tuple,
    square: np.ndarray,
) -> None:
    """The kernel of the rows from `start` on and `points`, a whole number of tiles."""
    panel, listed, zeros = scratch
    for place in range(0, min(SIDE, len(X) - start), lanes_of(panel)):
        row = start + place
        store(listed, 0, minimum(lane_numbers(panel), min(len(X) - row, SIDE) - 1))
        pack(X, row, listed, 0, None, None, panel)
        for first in range(0, len(points), TILE):
            if formula[0] == _RBF:
                tile = direct_tile(panel, points, first, X, row + lanes_of(panel))
            else:
                tile = product_tile(panel, points, first, X.shape[1], zeros)
            for j in range(TILE):
                store(square, (first + j) * SIDE + place, tile[j])
    _apply(formula, square, len(points) * SIDE)


@helper
def _add_product(
    square: np.ndarray,
    across: int,
    along: int,
    rows: tuple[int, int],
    terms: tuple[int, int],
    vectors: np.ndarray,
    out: np.ndarray,
) -> None:
    """`out[i] += square[i * across + j * along] * vectors[j]`, summed over j, for each i.

    `rows` and `terms` give where i and j start in `out` and `vectors`, and how many there are.
    The unfilled part of a square reaches only the rows that pad `out`.
    """
    lanes = lanes_of(square)
    for group in range(len(vectors)):
        source = (group * vectors.shape[1] + terms[0]) * lanes
        for i in range(0, rows[1], 6):
            s0 = s1 = s2 = s3 = s4 = s5 = splat(0, square)
            for j in range(terms[1]):
                vector, at = load(vectors, source + j * lanes, square), i * across + j * along
                s0 = fma(vector, item(square, at), s0)
                s1 = fma(vector, item(square, at + across), s1)
                s2 = fma(vector, item(square, at + 2 * across), s2)
                s3 = fma(vector, item(square, at + 3 * across), s3)
                s4 = fma(vector, item(square, at + 4 * across), s4)
                s5 = fma(vector, item(square, at + 5 * across), s5)
            at = (rows[0] + i) * out.shape[1] + group * lanes
            for sums in s0, s1, s2, s3, s4, s5:
                store(out, at, load(out, at, sums) + as_float64(sums))
                at += out.shape[1]


@kernel
def _multiply(
    formula: tuple,
    X: np.ndarray,
    points: np.ndarray,
    last_points: np.ndarray,
    spans: tuple[int, int, int, int],
    is_symmetric: bool,
    kept: np.ndarray,
    is_made: bool,
    vectors: np.ndarray,
    scratch: tuple,
    spare: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add a rectangle of squares' part to the rows of `out` that it spans, which the task owns.

    The first squares of the upper triangle, column by column, have their places in `kept`.
    """
    for j in range(spans[2], spans[3]):
        columns = j * SIDE, min(SIDE, len(points) - j * SIDE)
        some = points[j * SIDE : (j + 1) * SIDE] if columns[1] == SIDE else last_points
        for i in range(spans[0], min(spans[1], j + 1) if is_symmetric else spans[1]):
            rows = i * SIDE, min(SIDE, len(X) - i * SIDE)
            place = j * (j + 1) // 2 + i
            square = kept[place] if place < len(kept) else spare
            if place >= len(kept) or not is_made:
                _fill(formula, X, rows[0], some, scratch, square)
            if is_symmetric and i != j:  # First, as it reads the square in order.
                _add_product(square, SIDE, 1, columns, rows, vectors, out)
            _add_product(square, 1, SIDE, rows, columns, vectors, out)


class _Product:
    """Rows against points, with room to keep `n_kept` squares if they are the same."""

    def __init__(self, formula: Formula, queries: Rows | None, points: Rows, n_kept: int) -> None:
        self.formula, self.is_symmetric = formula.arguments(), queries is None
        self.X, self.points = frozen((queries or points).values), frozen(points.values)
        (n, d), dtype = points.shape, points.dtype
        self.lanes = lanes = panel_lanes(dtype)
        self.last_points = frozen(tile_points(self.points[n - n % SIDE :], dtype))
        self.kept, self.is_made = new_panels(n_kept, _AREA // lanes, dtype), False
        self.scratch = per_thread(
            lambda: (new_vectors(d, dtype), new_list(lanes), np.zeros(SIDE, dtype))
        )
        self.spare = per_thread(lambda: new_vectors(_AREA // lanes, dtype))

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        (m, d), (n, b), lanes = self.X.shape, vectors.shape, self.lanes
        grouped = new_vectors(ceil_div(b, lanes) * n, self.X.dtype).reshape(-1, n, lanes)
        grouped[-1] = 0
        for group, (start, stop) in zip(grouped, row_blocks(b, lanes), strict=True):
            group[:, : stop - start] = vectors[:, start:stop]
        out = np.zeros((round_up(m, TILE), round_up(b, lanes)))
        rows = self.formula, self.X, self.points, self.last_points
        state = self.is_symmetric, self.kept, self.is_made, grouped

        def work(*spans: int) -> None:
            _multiply(*rows, spans, *state, self.scratch(), self.spare(), out)

        cycles = _AREA * (16 + d + 2 * out.shape[1]) / lanes
        for tasks in _rounds(n, cycles) if self.is_symmetric else _bands(m, n, cycles):
            for_each(work, tasks)
        self.is_made = True
        return out[:m, :b]


def _rounds(n: int, square_cycles: float) -> list[list[tuple[int, ...]]]:
    """Every pair of stripes once, in rounds whose pairs share no stripe.

    The order of the rounds is that of each row's sum, so they depend on the shape alone.
    """
    n_sides = ceil_div(n, SIDE)
    width = min(max(n_sides // _LEAST_STRIPES, 3), int((_TASK_CYCLES / square_cycles) ** 0.5))
    stripes = row_blocks(n_sides, width)
    rounds: list[list[tuple[int, ...]]] = [[] for _ in stripes]
    for gap in reversed(range(len(stripes))):  # The half-sized tasks on the diagonal come last.
        for i in range(len(stripes) - gap):
            rounds[(2 * i + gap) % len(stripes)].append((*stripes[i], *stripes[i + gap]))
    return rounds


def _bands(m: int, n: int, square_cycles: float) -> list[list[tuple[int, ...]]]:
    """Rounds that each take all rows through a band of the points."""
    bands = row_blocks(ceil_div(n, SIDE), int(_TASK_CYCLES / square_cycles))
    stripes = split_rows(ceil_div(m, SIDE), square_cycles * bands[0][1])
    return [[(*stripe, *band) for stripe in stripes] for band in bands]


def kernel_times(formula: Formula, queries: Rows, points: Rows, vectors: np.ndarray) -> np.ndarray:
    return _Product(formula, queries, points, 0)(vectors)


def gram_operator(formula: Formula, points: Rows) -> Callable[[np.ndarray], np.ndarray]:
    n_sides = ceil_div(points.shape[0], SIDE)
    n_squares = n_sides * (n_sides + 1) // 2
    n_kept = min(n_squares, working_memory() * 3 // 4 // (_AREA * points.dtype.itemsize))
    is_dear = points.shape[1] >= _LEAST_COLUMNS_KEPT or n_squares <= _SQUARES_IN_CACHE
    pays = is_dear and n_kept >= _LEAST_SHARE_KEPT * n_squares
    return _Product(formula, None, points, n_kept if pays else 0)
