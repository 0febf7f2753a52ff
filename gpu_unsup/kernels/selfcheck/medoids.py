"""The kernels of the medoids' swaps."""

import numpy as np
from scipy.spatial.distance import cdist

from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.selfcheck import Results
from gpu_unsup.kernels.swaps import (
    Assignment,
    clusters_of,
    least_changes,
    least_given_changes,
    make_swaps,
)

# For wide rows, the CPU's lower bounds are looser than the comparison allows.
WIDTHS = {"float32": (5,), "float64": (3,), "csr float32": (3,), "csr float64": (3,)}
BUILDS_ON = ("distances",)
_N_ROWS, _N_MEDOIDS, _N_CANDIDATES = 70, 3, 6


def results(rows: Rows, X: np.ndarray) -> Results:
    device, xp, X = rows.device, rows.device.xp, X[:_N_ROWS]
    distances = cdist(X, X)
    two = np.argsort(distances[:, :_N_MEDOIDS], axis=1)[:, :2]
    arrays = [
        *two.T.astype(np.int32),
        *np.take_along_axis(distances, two, 1).T,
        np.linspace(0.5, 1, _N_ROWS),
    ]
    assignment = Assignment._make([*map(device.put, arrays), _N_MEDOIDS])
    chosen = np.arange(_N_MEDOIDS, _N_MEDOIDS + _N_CANDIDATES, dtype=np.int64)
    candidates = device.put(chosen)

    for dtype in xp.float32, xp.float64:  # Rows of either dtype are screened in both.
        clusters = clusters_of(assignment, dtype, device)
        given = xp.astype(device.put(distances), dtype)
        changes = [least_given_changes(given, candidates, clusters, device)]
        points = Rows(xp.astype(device.put(X), dtype), device, 2.5)
        for metric in "euclidean", "manhattan":
            changes.append(least_changes(points, metric, candidates, clusters, None))
        yield f"changes in {xp.finfo(dtype).bits} bits", xp.stack(changes)

    loss = float(arrays[2] @ arrays[4])
    slots, unsure = make_swaps(device.put(distances[chosen]), assignment, loss, device)
    yield "swaps", xp.concat([slots, xp.astype(unsure, xp.int32), *assignment[:2]])
    yield "distances after swaps", xp.stack(assignment[2:4])
