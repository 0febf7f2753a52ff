"""The methods and their options. The help, the checks and the estimators all come from here."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from gpu_unsup.cli import values
from gpu_unsup.cli.values import or_auto, whole_number


class Option(NamedTuple):
    meaning: str
    takes: Callable[[str], Any] | tuple[str, ...]  # A parser, or the choices.
    default: Any = None  # None leaves the estimator's own.


class Method(NamedTuple):
    estimator: str
    meaning: str
    parameters: Mapping[str, str | None]  # Each option's; None if the command itself acts on it.
    needs: tuple[str, ...] = ()  # Exactly one of these options must be given.
    peers: tuple[str, ...] = ()  # Other libraries' estimators that take the same parameters.
    takes_new_rows: bool = True
    only_metrics: tuple[str, ...] = ()  # If it takes no others. Its peers then have no `metric`.

    def takes(self, option: str, value: Any) -> bool:
        if option == "metric" and self.only_metrics:
            return value in self.only_metrics
        return option in self.parameters


OPTIONS = {
    "k": Option("the number of clusters, or auto", or_auto(whole_number(1))),
    "max_k": Option("the most clusters that --k auto tries", whole_number(3), 12),
    "criterion": Option(
        "how --k auto chooses; by default bic for gmm, and otherwise elbow, or silhouette if "
        "distances are not Euclidean",
        ("elbow", "silhouette", "davies_bouldin", "calinski_harabasz", "bic", "aic"),
    ),
    "seed": Option("picks the start", whole_number(0, 2**32 - 1), 0),
    "n_init": Option("keep the best of this many starts", whole_number(1)),
    "max_iter": Option("the most iterations", whole_number(1)),
    "batch_size": Option("the rows in a step", whole_number(1), 1024),
    "covariance": Option("the clusters' shape", ("full", "tied", "diag", "spherical"), "full"),
    "eps": Option(
        "how near a neighbour is: a number, 5km for places, or auto", or_auto(values.distance)
    ),
    "min_samples": Option("the neighbours, itself included, of a core row", whole_number(1)),
    "min_cluster_size": Option("the fewest rows in a cluster", whole_number(2), 5),
    "linkage": Option(
        "the distance between clusters; by default ward, or average if distances are not Euclidean",
        ("ward", "average", "complete", "single"),
    ),
    "distance_threshold": Option("merge clusters nearer than this, without --k", values.distance),
    "metric": Option(
        "the distance between rows; cosine suits embeddings, and k-means has no manhattan",
        ("euclidean", "manhattan", "cosine"),
        "euclidean",
    ),
    "components": Option(
        "the number of new columns; for pca also a share of the variance", values.count_or_share, 2
    ),
    "kernel": Option("the similarity of rows", ("rbf", "poly", "sigmoid", "cosine"), "rbf"),
    "gamma": Option("the kernel's scale; by default 1 / columns", values.positive),
    "perplexity": Option("about how many neighbours a row has", values.positive, 30.0),
    "neighbors": Option("how many neighbours a row has", whole_number(2), 15),
    "min_dist": Option("how tightly points may pack", values.not_negative, 0.1),
}

_AUTO_K = {"max_k": None, "criterion": None}
_SEED = {"seed": "random_state"}
_RESTARTS = {**_SEED, "n_init": "n_init", "max_iter": "max_iter"}
_METRIC = {"metric": "metric"}
_METRICS_WITH_MEANS = ("euclidean", "cosine")
_COMPONENTS = {"components": "n_components", **_SEED}


def _in(libraries: str, estimator: str) -> tuple[str, ...]:
    return tuple(f"{library}.{estimator}" for library in libraries.split())


# Without --method, the first that takes every option given is used.
CLUSTERERS = {
    "kmeans": Method(
        "KMeans",
        "round clusters of similar size",
        {"k": "n_clusters", **_AUTO_K, **_RESTARTS, **_METRIC},
        needs=("k",),
        peers=(*_in("sklearn sklearnex cuml", "cluster.KMeans"), "faiss.Kmeans"),
        only_metrics=_METRICS_WITH_MEANS,
    ),
    "minibatch": Method(
        "MiniBatchKMeans",
        "k-means on small batches, quicker and rougher",
        {"k": "n_clusters", **_AUTO_K, **_RESTARTS, **_METRIC, "batch_size": "batch_size"},
        needs=("k",),
        peers=("sklearn.cluster.MiniBatchKMeans",),
        only_metrics=_METRICS_WITH_MEANS,
    ),
    "gmm": Method(
        "GaussianMixture",
        "oval clusters that may overlap",
        {"k": "n_components", **_AUTO_K, **_RESTARTS, "covariance": "covariance_type"},
        needs=("k",),
        peers=("sklearn.mixture.GaussianMixture",),
    ),
    "kmedoids": Method(
        "KMedoids",
        "a real row at each centre, under any distance",
        {"k": "n_clusters", **_AUTO_K, **_SEED, **_METRIC, "max_iter": "max_iter"},
        needs=("k",),
        peers=("kmedoids.KMedoids",),
    ),
    "hdbscan": Method(
        "HDBSCAN",
        "any shape and density, with noise",
        {"min_cluster_size": "min_cluster_size", "min_samples": "min_samples", **_METRIC},
        peers=(*_in("sklearn cuml", "cluster.HDBSCAN"), "fast_hdbscan.HDBSCAN"),
    ),
    "dbscan": Method(
        "DBSCAN",
        "any shape at one density, with noise",
        {"eps": "eps", "min_samples": "min_samples", **_METRIC},
        needs=("eps",),
        peers=_in("sklearn sklearnex cuml", "cluster.DBSCAN"),
    ),
    "agglomerative": Method(
        "AgglomerativeClustering",
        "a hierarchy of merges, cut at one level",
        {"k": "n_clusters", "distance_threshold": "distance_threshold", "linkage": "linkage"}
        | _AUTO_K
        | _METRIC,
        needs=("k", "distance_threshold"),
        peers=_in("sklearn cuml", "cluster.AgglomerativeClustering"),
        takes_new_rows=False,
    ),
}

REDUCERS = {
    "pca": Method(
        "PCA",
        "the directions of most variance",
        _COMPONENTS,
        peers=_in("sklearn sklearnex cuml", "decomposition.PCA"),
    ),
    "kernel-pca": Method(
        "KernelPCA",
        "the same along curves",
        {**_COMPONENTS, "kernel": "kernel", "gamma": "gamma"},
        peers=("sklearn.decomposition.KernelPCA",),
    ),
    "umap": Method(
        "UMAP",
        "a map that keeps neighbours together",
        {**_COMPONENTS, "neighbors": "n_neighbors", "min_dist": "min_dist", **_METRIC},
        peers=("umap.UMAP", "cuml.manifold.UMAP"),
    ),
    "tsne": Method(
        "TSNE",
        "the same, with clearer gaps between groups",
        {**_COMPONENTS, "perplexity": "perplexity", "max_iter": "max_iter", **_METRIC},
        peers=_in("sklearn sklearnex cuml", "manifold.TSNE"),
    ),
}
