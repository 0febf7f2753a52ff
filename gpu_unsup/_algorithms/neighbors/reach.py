"""Following the edges of a directed graph that arrives in blocks and is too large to keep."""

import numpy as np
from scipy.sparse import csr_matrix, vstack
from scipy.sparse.csgraph import connected_components, dijkstra

_FEWEST_EDGES_TO_SHRINK = 2**20


class Reach:
    """On the host. Rows that all reach each other hand their edges to one of them, which merges
    repeats and changes nobody's reach. That leaves a few edges per row, if most run both ways.
    """

    def __init__(self, n_rows: int) -> None:
        self._n_rows = n_rows
        self._blocks: list[csr_matrix] = []
        self._room = max(4 * n_rows, _FEWEST_EDGES_TO_SHRINK)

    def add(self, edges: csr_matrix) -> None:
        """Take the edges, of positive weight, that leave the next rows."""
        if sum(block.nnz for block in self._blocks) > self._room:
            self._blocks = [self._shrunk()]
            self._room = max(self._room, 2 * self._blocks[0].nnz)
        self._blocks.append(edges)

    def lowest_sources(self, sources: np.ndarray) -> np.ndarray:
        """For each row, the lowest of `sources` that reaches it or is it, as int32; else -1."""
        # An added row has an edge to each source that costs its number. Other edges are free.
        n = self._n_rows
        entry = csr_matrix((sources.astype(np.float64), sources, [0, len(sources)]), (1, n))
        graph = _square([*self._blocks, entry], n + 1)
        graph.data[: graph.indptr[n]] = 0
        costs = dijkstra(graph, indices=n)[:n]
        return np.where(costs < np.inf, costs, -1).astype(np.int32)

    def _shrunk(self) -> csr_matrix:
        n, n_lines = self._n_rows, sum(block.shape[0] for block in self._blocks)
        graph = _square(self._blocks, n)
        n_groups, groups = connected_components(graph, connection="strong")
        leaders = np.empty(n_groups, np.int32)
        leaders[groups] = rows = np.arange(n, dtype=np.int32)
        to_leader = csr_matrix((np.ones(n), (rows, leaders[groups])), (n, n))
        return (to_leader.T.tocsr() @ graph + to_leader)[:n_lines]


def _square(blocks: list[csr_matrix], size: int) -> csr_matrix:
    graph = vstack(blocks, format="csr")
    graph.resize((size, size))
    return graph
