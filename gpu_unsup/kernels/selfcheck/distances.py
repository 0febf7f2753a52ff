"""The kernels of pairwise distances, and of their ranks."""

import numpy as np

from gpu_unsup._core.device import CPU, Array
from gpu_unsup._core.matrix import stored_values
from gpu_unsup._core.metric import TUNED
from gpu_unsup.kernels.bodies import bodies_for
from gpu_unsup.kernels.distances import csr_pairs, distances_to_all
from gpu_unsup.kernels.ranks import ranks_in_lines
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.selfcheck import Results
from gpu_unsup.kernels.unit import unit_rows

WIDTHS = {"float32": (21,), "float64": (3,), "csr float32": (9,), "csr float64": (9,)}
BUILDS_ON = ("kmeans",)


def results(rows: Rows, X: np.ndarray) -> Results:
    device, xp = rows.device, rows.device.xp
    for name, dtype in ("unit rows", rows.dtype), ("wide unit rows", xp.float64):
        yield name, stored_values(unit_rows(rows, dtype)[0].values)
    if rows.is_sparse:
        wide = Rows(rows.values._replace(data=xp.astype(rows.values.data, xp.float64)), device, 2.5)
        for metric in "euclidean", "manhattan":
            yield f"{metric} distances", csr_pairs(wide, wide, metric).block(5, 9, rows.dtype)
        rows = Rows(device.put(X.astype(np.float64)), device, 2.5)
    yield (
        "ranks",
        ranks_in_lines(rows.values[:9, :], device.put(np.eye(9, 2, dtype=np.int64)), device),
    )
    # Short of the sphere's diameter, so that no distance is clipped.
    near = Rows(rows.values / 4, device, 2.5)
    for metric in TUNED:
        yield f"dense {metric} distances", distances_to_all(near, near.values[:5, :], metric)
    yield "distances from products", _from_products(near, near.values[:5, :])
    yield "shares of products that cancel", _shares_cancelling(near)


def _from_products(rows: Rows, centers: Array) -> Array:
    """What `distances_between` does for larger input than this."""
    if rows.device is CPU:
        return distances_to_all(rows, centers)
    expanded = bodies_for(rows.device, "expanded").expanded_distances
    return expanded(rows, centers, centers[0, :], TUNED.index("euclidean"))


def _shares_cancelling(rows: Rows) -> Array:
    """About a far origin every pair cancels, and about the only centre none does."""
    if rows.device is CPU:
        return np.array([1.0, 0.0])
    share, center = bodies_for(rows.device, "expanded").share_cancelling, rows.values[:1, :]
    return rows.device.put(np.array([share(rows, center, center[0, :] + far) for far in (99, 0)]))
