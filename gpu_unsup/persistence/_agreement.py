"""Whether a model's arrays fit one another. Kernels index them without checking bounds."""

from types import SimpleNamespace
from typing import Any

import numpy as np

_ROWS = {"_fitted_rows.table": "nd"}

# A letter for each axis. Equal letters are equal sizes, and d is `n_features_in_`.
_AXES = {
    "DBSCAN": {"_kept.table": "nd", "_kept_labels": "n"},
    "GaussianMixture": {"means_": "kd", "weights_": "k"},
    "HDBSCAN": {
        "_kept.table": "nd",
        "_labels": "n",
        "_exits": "n",
        "_flaws": "m",
        "labels_": "m",
        "_limits": "k",
        "_ends": "k",
    },
    "KMeans": {"cluster_centers_": "kd"},
    "KMedoids": {"cluster_centers_": "kd"},
    "KNeighborsTransformer": {**_ROWS, "_distances": "nk", "_indices": "nk"},
    "KernelPCA": {"X_fit_": "nd", "_weights": "mk", "_dual": "nd", "X_transformed_fit_": "nk"},
    "MiniBatchKMeans": {"cluster_centers_": "kd", "_state.centers": "md", "_state.counts": "m"},
    "NearestNeighbors": _ROWS,
    "PCA": {"components_": "kd", "mean_": "d", "_stream.moments.mean": "d"},
    "StandardScaler": {"mean_": "d", "scale_": "d", "var_": "d"},
    "TSNE": {**_ROWS, "embedding_": "nk"},
    "UMAP": {**_ROWS, "_positions": "nk"},
}
# Each tree, and an array with an entry for each of its leaves.
_TREES = {"AgglomerativeClustering": ("children_", "labels_"), "HDBSCAN": ("_merges", "_flaws")}


def disagreement(kind: str, fitted: dict[str, Any]) -> str | None:
    """The first fault among an estimator's attributes, in words."""
    sizes = {"d": fitted["n_features_in_"]} if "n_features_in_" in fitted else {}
    for path, axes in _AXES.get(kind, {}).items():
        value: Any = SimpleNamespace(**fitted)
        for name in path.split("."):
            value = getattr(value, name, None)
        if value is None:
            continue
        shape = tuple(value.shape if hasattr(value, "shape") else np.shape(value))
        if len(shape) != len(axes) or shape != tuple(map(sizes.setdefault, axes, shape)):
            return f"{path.split('.')[0]} has the shape {shape}, which does not fit the rest"
    if kind in _TREES:
        tree, leaves = _TREES[kind]
        children = np.asarray(fitted[tree])[:, :2]
        n_leaves = np.shape(fitted[leaves])[0] if leaves in fitted else len(children) + 1
        if not _is_tree(children, n_leaves):
            return f"{tree} is not a tree of the fitted rows"
    return None


def _is_tree(children: np.ndarray, n_leaves: int) -> bool:
    """Whether merge i joins two nodes that exist by then, and no node is merged twice."""
    return bool(
        children.shape == (n_leaves - 1, 2)
        and ((children >= 0) & (children < n_leaves + np.arange(n_leaves - 1)[:, None])).all()
        and np.bincount(children.astype(np.int64).ravel()).all()
        and children.max(initial=-1) == children.size - 1
    )
