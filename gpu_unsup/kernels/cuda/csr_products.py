"""The bodies for products with CSR rows, and for sums down their columns."""

from collections.abc import Callable

from gpu_unsup._core.device import Array, Device
from gpu_unsup._core.matrix import Csr
from gpu_unsup.kernels.cuda.launching import Launcher, threads_for
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.widening import widened

PIECE = 256  # The most stored values that one thread adds.


def _counting(stop: int, device: Device, step: int = 1) -> Array:
    return device.xp.arange(0, stop, step, dtype=device.xp.int64, device=device.handle)


def _multiplier(
    data: Array | None, indices: Array | None, indptr: Array, n_values: int, launch: Launcher
) -> Callable[[Array], Array]:
    device, xp = launch.device, launch.device.xp
    cuts = xp.sort(xp.concat([indptr, _counting(n_values, device, PIECE)]))
    first_pieces = xp.astype(xp.searchsorted(cuts, indptr), xp.int64)

    def run(data: Array | None, indices: Array | None, indptr: Array, dense: Array) -> Array:
        n, width = indptr.shape[0] - 1, dense.shape[1]
        out = device.empty((n, width), xp.float64)
        arguments = data, indices, indptr, n, dense, width, out
        steps = launch.float64_steps(PIECE)
        launch.in_turns("multiply_csr", threads_for(n * width), steps, *arguments)
        return out

    def multiply(dense: Array) -> Array:
        dense = device.adopt(widened(dense, device))
        return run(None, None, first_pieces, run(data, indices, cuts, dense))

    return multiply


def csr_multiplier(matrix: Csr, device: Device) -> Callable[[Array], Array]:
    return _multiplier(*matrix[:3], matrix.data.shape[0], Launcher(device, matrix.dtype))


def csr_transposed(matrix: Csr, device: Device) -> Csr:
    xp = device.xp
    order = xp.argsort(matrix.indices)  # It is stable, so rows ascend within a column.
    rows = xp.astype(xp.searchsorted(matrix.indptr, order, side="right") - 1, xp.int32)
    columns = xp.astype(xp.take(matrix.indices, order), xp.int64)
    indptr = xp.astype(xp.searchsorted(columns, _counting(matrix.shape[1] + 1, device)), xp.int64)
    return Csr(xp.take(matrix.data, order), rows, indptr, matrix.shape[::-1])


def stored_sums(rows: Rows, about: Array) -> Array:
    """The three column sums over stored values, NaN's weight, and the count of positive weights."""
    device, xp = rows.device, rows.device.xp
    data, owners, indptr, _ = csr_transposed(rows.values, device)
    n_values = data.shape[0]
    add_up = _multiplier(None, None, indptr, n_values, Launcher(device, rows.dtype))
    weights = device.full(n_values, 1.0, xp.float64)
    if rows.weights is not None:
        weights = xp.take(rows.weights, owners)
    origins = xp.take(about, xp.searchsorted(indptr, _counting(n_values, device), side="right") - 1)
    is_nan = xp.isnan(data)
    gaps = xp.where(is_nan, 0.0, widened(data, device) - origins)

    def total(terms: Array) -> Array:
        return add_up(terms[:, None])[:, 0]

    return xp.stack(
        [
            total(xp.where(is_nan, 0.0, weights)),
            total(weights * gaps),
            total(weights * gaps * gaps),
            total(xp.where(is_nan, weights, 0.0)),
            total(weights > 0),
        ]
    )
