"""The kernels of Ward's, complete and average linkage, which all work in float64."""

import numpy as np

from gpu_unsup.kernels.distances import distances_to_all
from gpu_unsup.kernels.merging import Runs, nearest_clusters, pool_distances
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.selfcheck import Results

WIDTHS = dict.fromkeys(("float32", "float64", "csr float32", "csr float64"), (3, 21))
BUILDS_ON = ("distances",)


def results(rows: Rows, X: np.ndarray) -> Results:
    device, n = rows.device, len(X)
    points, sizes = Rows(device.put(X.astype(np.float64)), device, 2.5), 1.0 + np.arange(n) % 7
    found = nearest_clusters(points, device.put(sizes), device.put(np.arange(0, n, 2)))
    yield "Ward's heights", found.heights
    yield "Ward's partners", found.partners

    lines = Runs(device.put(np.array([0, 1, 1, 9])), device.put(sizes[:9]))
    columns = Runs(device.put(np.array([0, 2, 3, 150, n])), device.put(sizes))
    for metric, largest in ("euclidean", False), ("manhattan", True):
        block = distances_to_all(points.between(0, 9), points.values, metric)
        pooled = pool_distances(block, lines, columns, device, largest=largest)
        yield f"pooled {metric} distances", pooled
