"""The kernels of the approximate neighbour graph."""

import numpy as np

from gpu_unsup.kernels.cells import nearest_in_cells
from gpu_unsup.kernels.index import build_index
from gpu_unsup.kernels.listed import closest_listed
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.selfcheck import Results
from gpu_unsup.kernels.selfcheck.index import nearest_in, sq_distances
from gpu_unsup.kernels.space import space_of

WIDTHS = {"float32": (21,), "float64": (21,)}
BUILDS_ON = ("index", "distances")
SPARSE_FAMILY = "distances"
_N_CELLS = 7
_K = 5


def results(rows: Rows, X: np.ndarray) -> Results:
    index, probes = build_index(space_of(rows, "sqeuclidean")), rows.device.put(_probes(X))
    found = nearest_in_cells(index, probes, _N_CELLS, _K)
    yield from zip(("distances", "neighbours"), found, strict=True)
    order = rows.device.put(np.arange(len(X))[::-1])
    yield "listed distances", closest_listed(index.space, found[1], order, _K - 1)[0]


def expected(X: np.ndarray) -> Results:
    probes = _probes(X)
    is_probed = (probes[:, :, None] == probes[:, 0]).any(axis=1) & ~np.eye(len(X), dtype=bool)
    found = dict(nearest_in(np.where(is_probed, sq_distances(X, X), np.inf), _K))
    yield from found.items()
    yield "listed distances", found["distances"][:, :-1]


def _probes(X: np.ndarray) -> np.ndarray:
    return np.argsort(X[:, :_N_CELLS], axis=1)[:, :3].astype(np.int32)
