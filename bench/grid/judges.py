"""One number for an answer, which must be near the first peer's.

They show that the libraries did the same job. That answers are exact is for the tests to show.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bench.embedding_checks import kept
from bench.grid.cell import Cell, Job

_MOST_VALUES = 10**6
_SHARE_OF_ORDER = 0.02


class Judge(NamedTuple):
    number: Callable[[Job, Any], float]
    tolerance: float
    is_loss: bool = False  # Then a somewhat lower number is right too.


def _checksum(job: Job, answer: Any) -> float:
    """Of magnitudes, since an axis may point either way; and weighted, to notice their order."""
    if isinstance(answer, tuple):
        answer = answer[job.name.endswith("argmin_min")]
    if sparse.issparse(answer):
        answer = abs(answer).sum(axis=1)
    elif getattr(answer, "dtype", None) == np.object_:
        answer = [row.sum() for row in answer]
    values = np.ravel(answer)
    values = values[:: 2 * (len(values) // _MOST_VALUES) + 1].astype(np.float64)
    values, weights = abs(values), np.random.default_rng(0).standard_normal(len(values))
    # In a weighted mean, the order would count for less as the values grow in number.
    order = (values - values.mean()) @ weights / np.sqrt(len(values))
    return float(values.mean() + _SHARE_OF_ORDER * order)


def _memberships(job: Job, vectors: np.ndarray) -> float:
    """Ties decide the clusters' numbers, and so the order of the columns."""
    return _checksum(job, np.sort(vectors, axis=1))


def _partition(job: Job, answer: Any) -> float:
    """Of the size of each row's cluster, which does not depend on the clusters' numbers."""
    labels = answer[1] if isinstance(answer, tuple) else getattr(answer, "labels_", answer)
    _, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    return _checksum(job, np.log1p(sizes)[codes])


def _inertia(job: Job, answer: Any) -> float:
    """Of some rows, about the centres."""
    from sklearn.metrics import pairwise_distances_argmin_min as nearest

    X = job.arguments[0] if sparse.issparse(job.arguments[0]) else np.asarray(job.arguments[0])
    centres = answer[0] if isinstance(answer, tuple) else answer.cluster_centers_
    rows = X[:: max(1, X.shape[0] // 5000)]
    metric = job.parameters.get("metric", "euclidean")
    return float(np.mean(nearest(rows, centres, metric=metric)[1] ** 2))


def _perplexity(job: Job, model: Any) -> float:
    return float(np.exp(-model.lower_bound_ / model.n_features_in_))


def _lost_neighbors(job: Job, embedding: np.ndarray) -> float:
    X = job.arguments[0]
    return 1 - kept(X if sparse.issparse(X) else np.asarray(X), embedding)


def _inverse_variance(job: Job, answer: Any) -> float:
    variances = getattr(answer, "explained_variance_", None)
    return 1 / float((np.var(answer, axis=0) if variances is None else variances).sum())


def _inverse_spanned(job: Job, whitened: np.ndarray) -> float:
    """Whitened columns have the same variance whichever axes they follow."""
    X = np.asarray(job.arguments[0])
    return 1 / float(np.sum((np.linalg.qr(whitened)[0].T @ (X - X.mean(axis=0))) ** 2))


def _spread(job: Job, answer: Any) -> float:
    return float(answer.scale_.sum() if hasattr(answer, "scale_") else answer[0].std())


def _medians(job: Job, summary: Any) -> float:
    is_ours = hasattr(summary, "medians")
    return _checksum(job, np.transpose([*summary.medians.values()]) if is_ours else summary)


def judge(cell: Cell) -> Judge:
    name, _, method = cell.call.partition(".")
    is_fit = method in ("fit", "partial_fit")
    if name in ("k_means", "kmeans_plusplus") or (name.endswith(("KMeans", "KMedoids")) and is_fit):
        return Judge(_inertia, 0.1, is_loss=True)  # Libraries draw different starts.
    if cell.call == "KMeans.fit_transform":
        return Judge(lambda job, distances: np.mean(distances.min(axis=1) ** 2), 0.1, is_loss=True)
    if name == "GaussianMixture" and is_fit:
        return Judge(_perplexity, 0.02, is_loss=True)
    if name.endswith("PCA") and (is_fit or method == "fit_transform"):
        number = _inverse_spanned if cell.options.get("whiten") else _inverse_variance
        return Judge(number, 0.01, is_loss=True)
    if name in ("TSNE", "UMAP"):
        return Judge(_lost_neighbors, 0.06, is_loss=True)
    if method == "membership_vectors":
        return Judge(_memberships, 1e-3)
    if name.upper().endswith(("DBSCAN", "CLUSTERING")):
        return Judge(_partition, 0.05 if name == "HDBSCAN" else 0.005)
    # The medoids differ a little, and so does a mixture's start on float32 rows.
    if cell.call in ("KMedoids.predict", "GaussianMixture.fit_predict"):
        return Judge(_partition, 0.05)
    if name.endswith("KMeans") and method == "predict":  # Rounding sends a few rows elsewhere.
        return Judge(_checksum, 0.004)
    if method == "sample" or (name == "StandardScaler" and is_fit):
        return Judge(_spread, 0.02)
    if name == "linkage":
        return Judge(lambda job, tree: float(tree[:, 2].sum()), 1e-4)
    if name == "describe_clusters":
        return Judge(_medians, 1e-9)
    # These models come from fits that scikit-learn, or the start, only approximates.
    return Judge(_checksum, 0.05 if name.endswith(("PCA", "Mixture")) else 1e-3)
