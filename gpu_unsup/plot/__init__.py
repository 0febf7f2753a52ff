"""Pictures of results, drawn with matplotlib. Each takes an Axes or makes one, and returns it."""

from importlib.util import find_spec

if find_spec("matplotlib") is None:
    raise ModuleNotFoundError(
        "Plots need matplotlib. Install it with: pip install matplotlib", name="matplotlib"
    )

from gpu_unsup.plot._components import explained_variance, loadings
from gpu_unsup.plot._curves import k_curve, k_distances, silhouettes
from gpu_unsup.plot._dendrogram import dendrogram
from gpu_unsup.plot._ellipses import ellipses
from gpu_unsup.plot._scatter import clusters

__all__ = [
    "clusters",
    "dendrogram",
    "ellipses",
    "explained_variance",
    "k_curve",
    "k_distances",
    "loadings",
    "silhouettes",
]
