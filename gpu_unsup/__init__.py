"""Unsupervised learning with scikit-learn's interface and answers, on the CPU or a CUDA GPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sklearn import config_context, get_config, set_config

    from gpu_unsup._core.errors import DeviceError, DeviceMemoryError
    from gpu_unsup.cluster import KMeans, MiniBatchKMeans, k_means, kmeans_plusplus
    from gpu_unsup.mixture import GaussianMixture

__version__ = "0.1.0"

__all__ = [
    "DeviceError",
    "DeviceMemoryError",
    "GaussianMixture",
    "KMeans",
    "MiniBatchKMeans",
    "config_context",
    "get_config",
    "k_means",
    "kmeans_plusplus",
    "set_config",
]

# Names load on first use: importing scikit-learn and Numba takes about a second.
_SUBPACKAGES = ("cluster", "mixture")
_HOMES = {
    "gpu_unsup.cluster": ("KMeans", "MiniBatchKMeans", "k_means", "kmeans_plusplus"),
    "gpu_unsup.mixture": ("GaussianMixture",),
    "gpu_unsup._core.errors": ("DeviceError", "DeviceMemoryError"),
    "sklearn": ("config_context", "get_config", "set_config"),
}


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"{__name__}.{name}")
    for module, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(module), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_SUBPACKAGES, "__version__"])
