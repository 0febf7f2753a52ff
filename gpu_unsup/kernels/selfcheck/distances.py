"""The kernels of pairwise distances."""

import numpy as np

from gpu_unsup._core.metric import TUNED
from gpu_unsup.kernels.distances import csr_pairs, distances_to_all
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.selfcheck import Results

WIDTHS = {"float32": (21,), "float64": (3,), "csr float32": (9,), "csr float64": (9,)}
BUILDS_ON = ("kmeans",)


def results(rows: Rows, X: np.ndarray) -> Results:
    device, xp = rows.device, rows.device.xp
    if rows.is_sparse:
        wide = Rows(rows.values._replace(data=xp.astype(rows.values.data, xp.float64)), device, 2.5)
        for metric in "euclidean", "manhattan":
            yield f"{metric} distances", csr_pairs(wide, wide, metric).block(5, 9)
        return
    for metric in TUNED:
        yield f"{metric} distances", distances_to_all(rows, device.put(X[:5]), metric)
