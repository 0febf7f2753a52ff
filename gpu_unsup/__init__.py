"""Unsupervised learning with scikit-learn's interface and answers, on the CPU or a CUDA GPU."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpu_unsup._core.absent import absent

if TYPE_CHECKING:
    from sklearn import config_context as config_context
    from sklearn import get_config as get_config
    from sklearn import set_config as set_config

    from gpu_unsup._core.errors import DeviceError as DeviceError
    from gpu_unsup._core.errors import DeviceMemoryError as DeviceMemoryError
    from gpu_unsup.cluster import *  # noqa: F403
    from gpu_unsup.decomposition import *  # noqa: F403
    from gpu_unsup.description import *  # noqa: F403
    from gpu_unsup.manifold import *  # noqa: F403
    from gpu_unsup.metrics import *  # noqa: F403
    from gpu_unsup.mixture import *  # noqa: F403
    from gpu_unsup.model_selection import *  # noqa: F403
    from gpu_unsup.neighbors import *  # noqa: F403
    from gpu_unsup.patching import patch_report as patch_report
    from gpu_unsup.patching import patch_sklearn as patch_sklearn
    from gpu_unsup.patching import unpatch_sklearn as unpatch_sklearn
    from gpu_unsup.persistence import load as load
    from gpu_unsup.persistence import save as save
    from gpu_unsup.preprocessing import *  # noqa: F403

__version__ = "0.1.0"

# Names load on first use: importing scikit-learn and Numba takes about a second.
_SUBPACKAGES = {
    "cluster": (
        "AgglomerativeClustering",
        "DBSCAN",
        "HDBSCAN",
        "KMedoids",
        "linkage",
        "KMeans",
        "MiniBatchKMeans",
        "dbscan",
        "k_distances",
        "k_means",
        "kmeans_plusplus",
    ),
    "decomposition": ("KernelPCA", "PCA"),
    "description": ("describe_clusters",),
    "manifold": ("TSNE", "UMAP", "trustworthiness"),
    "metrics": (
        "adjusted_mutual_info_score",
        "adjusted_rand_score",
        "calinski_harabasz_score",
        "davies_bouldin_score",
        "mutual_info_score",
        "normalized_mutual_info_score",
        "pairwise_distances",
        "pairwise_distances_argmin",
        "pairwise_distances_argmin_min",
        "silhouette_samples",
        "silhouette_score",
    ),
    "mixture": ("GaussianMixture",),
    "model_selection": ("choose_k",),
    "neighbors": (
        "KNeighborsTransformer",
        "NearestNeighbors",
        "kneighbors_graph",
        "radius_neighbors_graph",
    ),
    "patching": ("patch_report", "patch_sklearn", "unpatch_sklearn"),
    "persistence": ("load", "save"),
    "preprocessing": ("StandardScaler",),
}
_HOMES = {
    **{name: f"{__name__}.{package}" for package, names in _SUBPACKAGES.items() for name in names},
    **dict.fromkeys(("DeviceError", "DeviceMemoryError"), f"{__name__}._core.errors"),
    **dict.fromkeys(("config_context", "get_config", "set_config"), "sklearn"),
}

if not TYPE_CHECKING:  # Type checkers cannot evaluate it, and go by the imports above.
    __all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES or name == "plot":  # Not in `dir`, as matplotlib is optional.
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        globals()[name] = getattr(import_module(_HOMES[name]), name)
        return globals()[name]
    raise absent(__name__, name, sys._getframe(1))


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_SUBPACKAGES, "__version__"])
