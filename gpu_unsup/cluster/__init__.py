"""Clustering."""

from gpu_unsup._core.absent import explain_absent_names
from gpu_unsup.cluster._agglomerative import AgglomerativeClustering, linkage
from gpu_unsup.cluster._dbscan import DBSCAN, dbscan, k_distances
from gpu_unsup.cluster._hdbscan import HDBSCAN
from gpu_unsup.cluster._kmeans import KMeans, k_means
from gpu_unsup.cluster._kmeans_plusplus import kmeans_plusplus
from gpu_unsup.cluster._kmedoids import KMedoids
from gpu_unsup.cluster._minibatch_kmeans import MiniBatchKMeans

__all__ = [
    "DBSCAN",
    "HDBSCAN",
    "AgglomerativeClustering",
    "KMeans",
    "KMedoids",
    "MiniBatchKMeans",
    "dbscan",
    "k_distances",
    "k_means",
    "kmeans_plusplus",
    "linkage",
]

explain_absent_names(__name__)
