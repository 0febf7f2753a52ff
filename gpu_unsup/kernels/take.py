"""Choosing rows by number, in either layout. The row numbers are int64, on the rows' device."""

from dataclasses import replace

from gpu_unsup._core.device import Array
from gpu_unsup._core.matrix import Csr
from gpu_unsup.kernels.csr import csr_dense_rows
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.widening import widened


def rows_as_centers(rows: Rows, indices: Array) -> Array:
    """The chosen rows, dense and float64."""
    if rows.is_sparse:
        return csr_dense_rows(rows.values, indices, rows.device)
    return widened(rows.device.xp.take(rows.values, indices, axis=0), rows.device)


def take_rows(rows: Rows, indices: Array) -> Rows:
    """The chosen rows with their weights. For CSR rows the host waits."""
    xp = rows.device.xp
    weights = None if rows.weights is None else xp.take(rows.weights, indices)
    if not rows.is_sparse:
        return replace(rows, values=xp.take(rows.values, indices, axis=0), weights=weights)

    source = rows.values
    starts = xp.take(source.indptr, indices)
    lengths = xp.take(source.indptr, indices + 1) - starts
    indptr = xp.cumulative_sum(lengths, include_initial=True)
    entries = xp.repeat(starts - indptr[:-1], lengths)
    entries += xp.arange(entries.shape[0], dtype=xp.int64, device=rows.device.handle)
    shape = (indices.shape[0], rows.shape[1])
    taken = Csr(xp.take(source.data, entries), xp.take(source.indices, entries), indptr, shape)
    return replace(rows, values=taken, weights=weights)
