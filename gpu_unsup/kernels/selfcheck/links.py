"""The kernels of spanning trees."""

import numpy as np

from gpu_unsup.kernels.index import build_index
from gpu_unsup.kernels.links import indexed_components
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.selfcheck import Results
from gpu_unsup.kernels.space import space_of

WIDTHS = {"float32": (3, 21), "float64": (3, 21)}
BUILDS_ON = ("index",)
_N_GROUPS = 7


def results(rows: Rows, X: np.ndarray) -> Results:
    device = rows.device
    floors = device.put(X[:, 0].astype(np.float64) / 100)
    components = indexed_components(build_index(space_of(rows, "euclidean")), floors)
    yield "links of rows", components.shortest_links().weights
    components.merge(device.put(np.arange(len(X), dtype=np.int32) % _N_GROUPS), _N_GROUPS)
    yield "links of groups", components.shortest_links().weights
