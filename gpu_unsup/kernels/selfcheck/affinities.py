"""The bandwidth search, the symmetric graph and its components, under t-SNE and UMAP."""

import numpy as np

from gpu_unsup.kernels.affinities import decaying_weights, symmetric_graph
from gpu_unsup.kernels.connected import components_of, joined_by_first_links
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.selfcheck import Results

WIDTHS = {"float32": (9,), "float64": (9,), "csr float32": (9,), "csr float64": (9,)}
BUILDS_ON = ("index", "kmeans")


def results(rows: Rows, X: np.ndarray) -> Results:
    device, lines = rows.device, X[:37].astype(np.float64)
    gaps, starts, floors = map(device.put, (lines, lines.min(axis=1), np.zeros(len(lines))))
    for gaussian in True, False:
        weights, _ = decaying_weights(gaps, starts, floors, 1.5, device, gaussian=gaussian)
        yield f"weights, {gaussian=}", weights
    indices = (np.arange(37)[:, None] + 4 * np.arange(1, 10)) % 37
    indices = device.put(indices.astype(np.int32))
    graph = symmetric_graph(weights, indices, device, of_sum=1, of_product=-1)
    yield "the graph's weights", graph.data
    yield "the graph's columns", graph.indices
    yield "the graph's components", components_of(graph, device)[1]
    sources, targets = map(device.put, (30 * X[:40, :2].T - 30).astype(np.int32))
    yield "joined groups", joined_by_first_links(sources, targets, 31, device)[1]
