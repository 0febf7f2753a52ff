"""The kernels of spanning trees."""

import numpy as np

from gpu_unsup.kernels.cuda.index import Index as CudaIndex
from gpu_unsup.kernels.cuda.links import Components as CudaComponents
from gpu_unsup.kernels.cuda.sieve import can_sift
from gpu_unsup.kernels.index import build_index
from gpu_unsup.kernels.links import Components, indexed_components
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.selfcheck import Results
from gpu_unsup.kernels.selfcheck.index import sq_distances
from gpu_unsup.kernels.space import space_of

WIDTHS = {"float32": (3, 21), "float64": (3, 21)}
BUILDS_ON = ("index",)
SPARSE_FAMILY = "distances"
_N_GROUPS = 7


def results(rows: Rows, X: np.ndarray) -> Results:
    device, (floors, table) = rows.device, _weights(X)
    index = build_index(space_of(rows, "euclidean"))
    if isinstance(index, CudaIndex) and can_sift(index.space, index.space):
        components: Components = CudaComponents(index, device.put(floors), sifts=True)
    else:
        components = indexed_components(index, device.put(floors))
    for count in len(X), _N_GROUPS:
        numbers = np.arange(len(X), dtype=np.int32) % count
        components.merge(device.put(numbers), count)
        links = components.shortest_links()
        yield f"weights of {count} links", links.weights
        # Any link of that weight will do, if it joins what it claims to.
        sources, targets, reached = map(device.read, links[1:])
        is_true = (numbers[sources] == np.arange(count)) & (numbers[targets] == reached)
        yield f"ends of {count} links", device.put(table[sources, targets] * is_true)


def expected(X: np.ndarray) -> Results:
    table = _weights(X)[1]
    for count in len(X), _N_GROUPS:
        numbers = np.arange(len(X)) % count
        outward = np.where(numbers[:, None] == numbers, np.inf, table).min(axis=1)
        lightest = np.array([outward[number::count].min() for number in range(count)])
        yield f"weights of {count} links", lightest
        yield f"ends of {count} links", lightest


def _weights(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the rows' floors, and of all links."""
    floors = (X[:, 0].astype(np.float64) - 1) / 100
    return floors, np.maximum(sq_distances(X, X), np.maximum.outer(floors, floors))
