"""Which criteria suit an estimator, and how each scores a fit."""

import math
from typing import Any

import numpy as np

from gpu_unsup import metrics
from gpu_unsup._algorithms.scores import dispersion
from gpu_unsup._core.errors import ParameterError
from gpu_unsup._core.intake import Table
from gpu_unsup._core.labels import Labels, take_in_labels
from gpu_unsup._core.metric import Metric, resolve_metric
from gpu_unsup._core.output import NUMPY
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.take import take_rows

LIKELIHOODS = ("bic", "aic")
SEPARATIONS = ("silhouette", "davies_bouldin", "calinski_harabasz")
HIGHER_IS_BETTER = ("silhouette", "calinski_harabasz")


def metric_of(estimator: Any) -> Metric:
    name = getattr(estimator, "metric", None) or "euclidean"
    return resolve_metric(name, getattr(estimator, "metric_params", None))


def suitable_criterion(criterion: str | None, estimator: Any) -> str:
    """`criterion` if it can score the estimator's fits, or for None the usual one."""
    name, metric = type(estimator).__name__, metric_of(estimator)
    if str(getattr(estimator, "affinity", "")).startswith("precomputed"):
        raise ParameterError(f"No criterion can score {name} on affinities. Give it the rows.")
    if criterion is None and hasattr(estimator, "bic"):
        return "bic"
    if criterion is None:
        criterion = "elbow" if metric.name == "euclidean" else "silhouette"
    if criterion == "silhouette" and callable(metric.name) and hasattr(estimator, "linkage"):
        raise ParameterError(
            f"{name}'s callable metric takes all of X, but the silhouette needs one of two rows. "
            "Use metric='precomputed', and give choose_k the callable's result."
        )
    if criterion in LIKELIHOODS and not hasattr(estimator, criterion):
        raise ParameterError(
            f"criterion={criterion!r} needs a model with a likelihood, such as GaussianMixture, "
            f"and {name} has no {criterion} method. Use 'elbow' or 'silhouette'."
        )
    if metric.is_precomputed and criterion != "silhouette":
        raise ParameterError(
            f"criterion={criterion!r} needs rows, not precomputed distances. Use 'silhouette'."
        )
    return criterion


class Scorer:
    """Scores fits of one estimator to `data`, whose rows are `rows`."""

    def __init__(
        self, criterion: str, data: Any, rows: Rows, metric: Metric, sample: np.ndarray | None
    ) -> None:
        self._criterion, self._data, self._metric = criterion, data, metric
        self._sample = None if sample is None else rows.device.put(sample)
        self._rows = rows if sample is None else take_rows(rows, self._sample)

    def __call__(self, model: Any, labels: Labels) -> float:
        rows, device = self._rows, self._rows.device
        if self._criterion in LIKELIHOODS:
            return float(getattr(model, self._criterion)(self._data))
        if self._criterion == "elbow":
            # Without labels, MiniBatchKMeans's inertia is only a running estimate.
            if hasattr(model, "inertia_") and hasattr(model, "labels_"):
                return float(model.inertia_)
            if hasattr(model, "inertia_") and self._metric.name == "cosine":
                return -float(model.score(self._data))
            return dispersion.within_sum_of_squares(rows, labels)
        if self._sample is not None:
            labels = take_in_labels(device.xp.take(labels.codes, self._sample), device)
        if not 1 < labels.n_distinct < rows.shape[0]:
            return math.nan
        if self._criterion == "davies_bouldin":
            return dispersion.davies_bouldin(rows, labels)
        if self._criterion == "calinski_harabasz":
            return dispersion.calinski_harabasz(rows, labels)
        table, (metric, params) = Table(rows.values, device, NUMPY), self._metric
        return metrics.silhouette_score(
            table, labels.codes, metric=metric, device=device.name, **params
        )
