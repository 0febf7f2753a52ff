"""Principal components."""

from gpu_unsup.decomposition._pca import PCA

__all__ = ["PCA"]
