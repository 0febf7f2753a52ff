"""The bodies of `kernel_times` and `gram_operator`."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from gpu_unsup._core.blocks import blocks_within_budget, ceil_div, row_blocks, working_memory
from gpu_unsup._core.device import Array
from gpu_unsup.kernels.cuda.catalog import TILE_ROWS, constant
from gpu_unsup.kernels.cuda.launching import Launcher, rows_of
from gpu_unsup.kernels.gram import Formula, kernel_matrix
from gpu_unsup.kernels.rows import Rows

VECTOR_BYTES = constant("gram.cu", "VECTOR_BYTES")
TERMS_PER_SUM = 4096
_FORMULA_STEPS = 48  # A kernel value and its products take as long as this many columns.
# The fused kernels make the matrix again for each VECTOR_BYTES. Past this many times, and for
# repeated use of wide rows, storing a block of it for cuBLAS takes fewer operations.
MOST_FUSED_GROUPS, _LEAST_COLUMNS_KEPT = 4, 32


def kernel_times(formula: Formula, queries: Rows, points: Rows, vectors: Array) -> Array:
    launch, xp = Launcher(points.device, points.dtype), points.device.xp
    groups = row_blocks(vectors.shape[1], VECTOR_BYTES // launch.itemsize)
    if len(groups) <= MOST_FUSED_GROUPS:
        fused = partial(_fused, formula, queries, points)
        return xp.concat([fused(vectors[:, start:stop]) for start, stop in groups], axis=1)
    out = points.device.empty((queries.shape[0], vectors.shape[1]), xp.float64)
    for start, stop in blocks_within_budget(queries.shape[0], 24 * TERMS_PER_SUM, 2**29):
        bands = _bands(formula, queries.between(start, stop), points)
        out[start:stop, :] = _sum_of_products(bands, vectors, points)
    return out


def gram_operator(formula: Formula, points: Rows) -> Callable[[Array], Array]:
    (n, d), itemsize = points.shape, Launcher(points.device, points.dtype).itemsize
    if d < _LEAST_COLUMNS_KEPT or n * (n + TERMS_PER_SUM) * itemsize > working_memory() * 3 // 4:
        return partial(kernel_times, formula, points, points)
    return partial(_sum_of_products, list(_bands(formula, points, points)), points=points)


def _bands(formula: Formula, queries: Rows, points: Rows) -> Iterator[tuple[int, int, Array]]:
    """The kernel matrix, a range of columns at a time."""
    for start, stop in row_blocks(points.shape[0], TERMS_PER_SUM):
        yield start, stop, kernel_matrix(formula, queries, points.between(start, stop))


def _sum_of_products(
    bands: Iterable[tuple[int, int, Array]], vectors: Array, points: Rows
) -> Array:
    xp = points.device.xp
    rounded = xp.astype(vectors, points.dtype, copy=False)
    return sum(xp.astype(band @ rounded[start:stop, :], xp.float64) for start, stop, band in bands)


def _fused(formula: Formula, queries: Rows, points: Rows, vectors: Array) -> Array:
    (m, d), (n, b), device = queries.shape, vectors.shape, points.device
    launch, xp = Launcher(device, points.dtype), device.xp
    width = VECTOR_BYTES // launch.itemsize
    padded, out = device.full((n, width), 0, points.dtype), device.full((m, width), 0, xp.float64)
    padded[:, :b] = xp.astype(vectors, points.dtype, copy=False)
    is_rbf = formula.name == "rbf"
    function = "add_rbf_products" if is_rbf else "add_dot_products"
    parameters = (formula.gamma,) if is_rbf else formula.arguments()

    spans, batch_rows = launch.tile_spans(min(n, TERMS_PER_SUM), d + _FORMULA_STEPS)
    for start, stop in row_blocks(m, batch_rows):
        X, sums = rows_of(queries.values, start, stop), rows_of(out, start, stop)
        for first, last in row_blocks(n, spans[0][1]):
            some = rows_of(points.values, first, last), last - first
            blocks, weights = ceil_div(stop - start, TILE_ROWS), rows_of(padded, first, last)
            launch(function, blocks, X, *X.shape, *some, *parameters, weights, sums)
    return out[:, :b]
