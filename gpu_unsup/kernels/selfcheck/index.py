"""The kernels of the neighbour index."""

import math

import numpy as np

from gpu_unsup.kernels.index import build_index
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.selfcheck import Results
from gpu_unsup.kernels.space import space_of

WIDTHS = {"float32": (3, 21), "float64": (3, 21)}
BUILDS_ON = ()
# Shifted copies make enough rows for the library sort, and for queries to be dealt out over parts.
_SHIFTS = np.array([0, 0, 0.25, 1, 2, 4, 8], np.float32)


def results(rows: Rows, X: np.ndarray) -> Results:
    device, xp = rows.device, rows.device.xp
    copies = xp.astype(device.put(np.concatenate(X + _SHIFTS[:, None, None])), rows.dtype)
    index = build_index(space_of(Rows(copies, device, 10.0), "euclidean"))
    queries = space_of(rows.between(0, 50), "euclidean")
    limit = float(np.sort(((X - X[0]) ** 2).sum(axis=1))[2])
    rng, n = np.random.default_rng(0), copies.shape[0]

    yield from zip(("distances", "neighbours"), index.nearest(queries, 9), strict=True)
    yield "weights", index.weigh_within(queries, limit, device.put(rng.random(n)), math.inf)
    distances, found, offsets = index.list_within(queries, limit)
    yield "listed distances", xp.sort(distances)
    yield "listed rows", xp.sort(found)
    yield "offsets", offsets
    components = index.connect(device.put(rng.random(n) < 0.3), limit)
    yield "components", components
    yield "lowest labels", index.lowest_within(queries, limit, components)
