"""The kernels of the silhouette."""

import numpy as np

from gpu_unsup._core.labels import Labels
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.selfcheck import Results
from gpu_unsup.kernels.silhouette import mean_distances, mean_given_distances, members_of

WIDTHS = {"float32": (3, 21), "float64": (3,), "csr float32": (3,), "csr float64": (3,)}
BUILDS_ON = ("distances",)
_N_ROWS = 140


def results(rows: Rows, X: np.ndarray) -> Results:
    device, xp = rows.device, rows.device.xp
    codes = np.sqrt(np.arange(_N_ROWS) % 50).astype(np.int32)  # Clusters of many sizes.
    members = members_of(Labels(device.put(codes), 8), device)
    given = device.put(np.outer(X[:9, 0], X[:_N_ROWS, 1]))
    given = xp.astype(given, xp.float64 if rows.is_sparse else rows.dtype)
    yield "means of given distances", xp.stack(mean_given_distances(given, 3, members, device))
    if not rows.is_sparse:
        for metric in "euclidean", "manhattan":
            means = mean_distances(rows.unweighted().between(0, _N_ROWS), metric, members)
            yield f"mean {metric} distances", xp.stack(means)
