"""Dense copies of sparse rows, for work that has no sparse path."""

from dataclasses import replace

from gpu_unsup._core.blocks import blocks_within_budget, working_memory
from gpu_unsup.kernels.csr import csr_dense_rows
from gpu_unsup.kernels.rows import Rows


def densified(rows: Rows, owner: str) -> Rows:
    """`rows`, dense. If that would pass `working_memory`, the error names `owner`."""
    if not rows.is_sparse:
        return rows
    (n, d), device, xp = rows.shape, rows.device, rows.device.xp
    n_bytes = n * d * xp.finfo(rows.dtype).bits // 8
    if n_bytes > working_memory():
        raise ValueError(
            f"{owner} works on dense rows, and a dense copy of this {n:,} x {d:,} sparse matrix "
            f"would take {n_bytes / 2**20:,.0f} MiB, more than working_memory "
            f"({working_memory() / 2**20:,.0f} MiB). Reduce it with PCA first, or raise that "
            "setting with set_config."
        )
    dense = device.empty((n, d), rows.dtype)
    for start, stop in blocks_within_budget(n, 12 * d, 2**24):
        chosen = xp.arange(start, stop, dtype=xp.int64, device=device.handle)
        block = csr_dense_rows(rows.values, chosen, device)
        dense[start:stop, :] = xp.astype(block, rows.dtype, copy=False)
    return replace(rows, values=dense)
