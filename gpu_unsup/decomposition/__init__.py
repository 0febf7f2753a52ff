"""Principal components."""

from gpu_unsup._core.absent import explain_absent_names
from gpu_unsup.decomposition._kernel_pca import KernelPCA
from gpu_unsup.decomposition._pca import PCA

__all__ = ["PCA", "KernelPCA"]

explain_absent_names(__name__)
