"""Clustering."""

from gpu_unsup.cluster._kmeans import KMeans, k_means
from gpu_unsup.cluster._kmeans_plusplus import kmeans_plusplus
from gpu_unsup.cluster._minibatch_kmeans import MiniBatchKMeans

__all__ = ["KMeans", "MiniBatchKMeans", "k_means", "kmeans_plusplus"]
