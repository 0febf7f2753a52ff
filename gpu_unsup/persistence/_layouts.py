"""What is stored of each estimator, and under which names.

These names are the format. To change them or what they hold, add a step to `_versions.py`.
"""

from typing import Any, NamedTuple

from gpu_unsup._algorithms.hierarchy.hdbscan_reach import Reachability
from gpu_unsup._algorithms.kmeans.minibatch import MiniBatchState
from gpu_unsup._algorithms.pca.axes import Request
from gpu_unsup._algorithms.pca.stream import Stream
from gpu_unsup._algorithms.scaling import ColumnMoments
from gpu_unsup._algorithms.umap.descent import Descent
from gpu_unsup._algorithms.umap.graph import Weighing
from gpu_unsup._core.metric import Metric
from gpu_unsup.kernels.gram import Formula
from gpu_unsup.kernels.layout import Forces

# Named tuples, which are stored field by field.
RECORDS: dict[str, Any] = {
    "column_moments": ColumnMoments,
    "kernel_formula": Formula,
    "metric": Metric,
    "minibatch_state": MiniBatchState,
    "pca_request": Request,
    "pca_stream": Stream,
    "reachability": Reachability,
    "umap_descent": Descent,
    "umap_forces": Forces,
    "umap_weighing": Weighing,
}

_OF_ALL = {
    **{name: name for name in ("device_", "feature_names_in_", "n_features_in_")},
    "output": "_sklearn_output_config",
}


class Layout(NamedTuple):
    """Each string lists names with spaces between.

    A public attribute is stored under its own name. A private one is written "stored=_attribute",
    so that it can be renamed here without touching the format.
    """

    needed: str  # Without these, the model is not fitted.
    optional: str = ""
    family: str = "index"  # The GPU kernels to check before its rows are searched.

    def attributes(self) -> dict[str, str]:
        """The attribute behind each stored name."""
        return {**_OF_ALL, **_pairs(self.needed), **_pairs(self.optional)}

    def lacking(self, stored: dict[str, Any]) -> list[str]:
        return [name for name in _pairs(self.needed) if name not in stored]


def _pairs(names: str) -> dict[str, str]:
    return {name.split("=")[0]: name.split("=")[-1] for name in names.split()}


_NEIGHBORS = "rows=_fitted_rows n_samples_fit_ effective_metric_ effective_metric_params_"

LAYOUTS = {
    "AgglomerativeClustering": Layout(
        "children_ distances_",
        "labels_ linkage_matrix_ n_clusters_ n_connected_components_ n_leaves_",
    ),
    "DBSCAN": Layout(
        "rows=_kept row_labels=_kept_labels radius=_eps", "components_ core_sample_indices_ labels_"
    ),
    "GaussianMixture": Layout(
        "means_ precisions_cholesky_ weights_",
        "converged_ covariances_ lower_bound_ lower_bounds_ n_iter_ precisions_ "
        "unrounded=_unrounded float32_limit=_float32_limit",
    ),
    "HDBSCAN": Layout(
        "rows=_kept row_labels=_labels flaws=_flaws limits=_limits merges=_merges reach=_reach "
        "exits=_exits ends=_ends",
        "centroids_ condensed_tree_ labels_ medoids_ outlier_scores_ probabilities_ "
        "single_linkage_tree_",
    ),
    "KMeans": Layout("cluster_centers_", "inertia_ labels_ n_iter_"),
    "KMedoids": Layout(
        "cluster_centers_ medoid_indices_ metric=_metric", "inertia_ labels_ n_iter_"
    ),
    "KNeighborsTransformer": Layout(
        f"{_NEIGHBORS} graph_distances=_distances graph_indices=_indices", "recall_"
    ),
    "KernelPCA": Layout(
        "X_fit_ eigenvalues_ kernel=_kernel weights=_weights offset=_offset dual=_dual "
        "needs_float64=_needs_float64",
        "X_transformed_fit_ dual_coef_ eigenvectors_ gamma_",
    ),
    "MiniBatchKMeans": Layout(
        "cluster_centers_",
        "inertia_ labels_ n_iter_ n_steps_ progress=_state batch_size=_batch_size random=_stream",
    ),
    "NearestNeighbors": Layout(_NEIGHBORS),
    "PCA": Layout(
        "n_samples_ statistics=_stream pending=_pending",
        "components_ explained_variance_ explained_variance_ratio_ mean_ n_components_ "
        "noise_variance_ singular_values_ unrounded=_unrounded",
    ),
    "StandardScaler": Layout("mean_ scale_", "n_samples_seen_ var_"),
    "TSNE": Layout(
        "embedding_ rows=_fitted_rows coarseness=_coarseness n_new_neighbors=_n_new_neighbors "
        "n_components=_n_features_out",
        "kl_divergence_ learning_rate_ n_iter_",
        family="tsne",
    ),
    "UMAP": Layout(
        "embedding_ rows=_fitted_rows positions=_positions placing=_placing weighing=_weighing",
        "graph_",
        family="umap",
    ),
}
