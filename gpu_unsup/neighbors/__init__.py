"""Nearest neighbours."""

from gpu_unsup._core.absent import explain_absent_names
from gpu_unsup.neighbors._graphs import kneighbors_graph, radius_neighbors_graph
from gpu_unsup.neighbors._nearest_neighbors import NearestNeighbors
from gpu_unsup.neighbors._transformer import KNeighborsTransformer

__all__ = [
    "KNeighborsTransformer",
    "NearestNeighbors",
    "kneighbors_graph",
    "radius_neighbors_graph",
]

explain_absent_names(__name__)
