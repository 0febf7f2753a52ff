"""CSR rows in fewer columns, for work that would spend as long on each empty one."""

from dataclasses import replace

import numpy as np

from gpu_unsup.kernels.rows import Rows


def used_columns(indices: np.ndarray, d: int) -> np.ndarray:
    """The distinct `indices`, ascending."""
    is_used = np.zeros(d, bool)
    is_used[indices] = True
    return np.flatnonzero(is_used)


def in_columns(rows: Rows, used: np.ndarray, n_more: int = 0) -> tuple[Rows, np.ndarray]:
    """Rows in those columns, and the new number of each old one.

    `n_more` columns follow, of which the first stands for all the others. With none, the others
    must be empty.
    """
    device, csr, (n, d) = rows.device, rows.values, rows.shape
    places = np.full(d, len(used), np.int32)
    places[used] = np.arange(len(used))
    indices = device.xp.take(device.put(places), csr.indices)
    narrow = csr._replace(indices=indices, shape=(n, len(used) + n_more))
    return replace(rows, values=narrow), places
