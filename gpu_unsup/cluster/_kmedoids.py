"""The KMedoids estimator."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state

from gpu_unsup._algorithms.distances.blocks import check_precomputed
from gpu_unsup._algorithms.distances.host import fitted_metric
from gpu_unsup._algorithms.medoids.search import Plan, find_medoids
from gpu_unsup._algorithms.medoids.served import distances_to_medoids, nearest_medoids
from gpu_unsup._algorithms.medoids.starts import STARTS
from gpu_unsup._algorithms.neighbors.options import SEARCH_RULES, tagged_for
from gpu_unsup._core import parameters as allow
from gpu_unsup._core.device import Array
from gpu_unsup._core.errors import ParameterError, warn
from gpu_unsup._core.estimator import Estimator
from gpu_unsup._core.intake import Table, take_in_small, take_in_weights, to_host
from gpu_unsup._core.metric import Metric, resolve_metric
from gpu_unsup.cluster._base_kmeans import check_enough_rows
from gpu_unsup.kernels.placing import placed
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.take import rows_as_centers

_LABEL_TYPE = np.dtype(np.int64)
_USUAL_PASSES = 4
_FEWEST_SAMPLED, _SAMPLED_PER_CLUSTER = 20_000, 100


class KMedoids(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):
    """Choose the rows that minimise the sum of distances from each row to the nearest of them.

    The fit ends where no swap of a medoid for another row lowers that sum. It takes time in
    proportion to the square of the rows, and needs no matrix of distances.

    Parameters
    ----------
    n_clusters : int, default=8
    metric : str or callable, default="euclidean"
        Euclidean, squared Euclidean, Manhattan, cosine and haversine are the fast ones. With
        "precomputed", `X[i, j]` is the distance from row i to fitted row j.
    metric_params : dict, default=None
    method : "fasterpam", "pam" or "clara", default="fasterpam"
        "fasterpam" makes many swaps in each pass over the rows, and "pam" only the best.
        "clara" runs "fasterpam" on a sample, for data too large to compare all pairs.
    init : "random", "k-medoids++", "build", "heuristic" or array, default="random"
        "build" adds the best row `n_clusters` times, at a pass each, and "heuristic" takes the
        most central rows. An array holds the numbers of `n_clusters` different rows.
    max_iter : int, default=300
        The most passes. With 0, the start is the result.
    sample_size : int, default=None
        The rows that "clara" draws. None means 20,000, or 100 for each cluster if that is more.
    verbose : int, default=0
        Show a progress bar.
    random_state : int, RandomState or None, default=None
    device : "auto", "cpu", "cuda", "cuda:N" or None, default=None
        None means the environment variable GPU_UNSUP_DEVICE, or else "auto".

    Attributes
    ----------
    medoid_indices_ : int64 array of shape (n_clusters,)
    cluster_centers_ : array of shape (n_clusters, n_features), or None under "precomputed"
    labels_ : int64 array of shape (n_samples,)
    inertia_ : float
        The weighted sum of the distances from all rows to their medoids.
    n_iter_ : int
    device_ : str
        Where the fit ran: "cpu" or "cuda:N".
    n_features_in_ : int
    feature_names_in_ : array of str
        Only when `X` has string column names.

    Examples
    --------
    >>> from gpu_unsup import KMedoids
    >>> model = KMedoids(2, random_state=0).fit([[1], [2], [4], [20], [21], [29]])
    >>> sorted(model.medoid_indices_.tolist()), model.inertia_
    ([1, 4], 12.0)
    """

    _rules: ClassVar[allow.Rules] = {
        "n_clusters": (allow.integer(1),),
        "metric": SEARCH_RULES["metric"],
        "metric_params": SEARCH_RULES["metric_params"],
        "method": (allow.one_of("fasterpam", "pam", "clara"),),
        "init": (allow.one_of(*STARTS), allow.ARRAY),
        "max_iter": (allow.integer(0),),
        "sample_size": (allow.integer(1), allow.NONE),
        "verbose": allow.VERBOSE,
        "random_state": allow.RANDOM_STATE,
    }

    def __init__(
        self,
        n_clusters: int = 8,
        metric: Any = "euclidean",
        *,
        metric_params: dict[str, Any] | None = None,
        method: str = "fasterpam",
        init: Any = "random",
        max_iter: int = 300,
        sample_size: int | None = None,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        device: str | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.metric_params = metric_params
        self.method = method
        self.init = init
        self.max_iter = max_iter
        self.sample_size = sample_size
        self.verbose = verbose
        self.random_state = random_state
        self.device = device

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster a dense array, a frame or a sparse matrix."""
        with self._fitting(X) as table:
            n, metric = table.shape[0], resolve_metric(self.metric, self.metric_params)
            plan, weights = self._plan(n), take_in_weights(sample_weight, n)
            searched = min(n, plan.sample_size or n)
            work = _USUAL_PASSES * searched**2 / n + plan.n_clusters
            with self._placed(table, metric, work, weights, n_fitted=n) as rows:
                device, deliver = rows.device, table.recipient.deliver
                self._metric = metric = fitted_metric(metric, rows)
                found = find_medoids(rows.unweighted(), metric, weights, plan)
                medoids = device.put(found.medoids)
                self.medoid_indices_, self.cluster_centers_ = deliver(medoids, device), None
                if not metric.is_precomputed:
                    medoids = rows_as_centers(rows, medoids)
                    self.cluster_centers_ = deliver(medoids, device, table.dtype)
                labels, self.inertia_ = nearest_medoids(rows, medoids, metric)
                self.labels_ = deliver(labels, device, _LABEL_TYPE)
                self.n_iter_, self.device_ = found.n_iter, device.name
                n_filled = device.xp.unique_values(labels).shape[0]

        if plan.max_iter and not found.converged:
            warn(
                f"KMedoids stopped at max_iter={self.max_iter}, and a swap may still lower the "
                "loss. Raise max_iter.",
                ConvergenceWarning,
            )
        if n_filled < plan.n_clusters:
            warn(
                f"Only {n_filled} of the {self.n_clusters} clusters have rows, because some "
                "medoids are equal. X may have fewer distinct rows than n_clusters.",
                ConvergenceWarning,
            )
        return self

    def predict(self, X: Any) -> Any:
        """Each row's nearest medoid; ties go to the lowest index."""
        table = self._take_in_new(X)
        with self._meeting_medoids(table) as (rows, medoids):
            labels, _ = nearest_medoids(rows, medoids, self._metric)
            return table.recipient.deliver(labels, rows.device, _LABEL_TYPE)

    def transform(self, X: Any) -> Any:
        """Each row's distance to each medoid, of shape (n_samples, n_clusters)."""
        table = self._take_in_new(X)
        with self._meeting_medoids(table) as (rows, medoids):
            distances = distances_to_medoids(rows, medoids, self._metric)
            return table.recipient.deliver(distances, rows.device, table.dtype)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the weighted sum of distances to the nearest medoids."""
        with self._meeting_medoids(self._take_in_new(X), sample_weight) as (rows, medoids):
            return -nearest_medoids(rows, medoids, self._metric)[1]

    def _plan(self, n_rows: int) -> Plan:
        k, size = int(self.n_clusters), None
        check_enough_rows(n_rows, k)
        if self.method == "clara":
            size = int(self.sample_size or max(_FEWEST_SAMPLED, _SAMPLED_PER_CLUSTER * k))
            if size < k:
                raise ParameterError(f"sample_size={size} must be at least n_clusters={k}.")
        elif self.sample_size is not None:
            raise ParameterError(
                "Only method='clara' draws a sample. Name it, or drop sample_size."
            )
        start = self.init if isinstance(self.init, str) else _row_numbers(self.init, k, n_rows)
        is_eager, random_state = self.method != "pam", check_random_state(self.random_state)
        return Plan(k, start, is_eager, int(self.max_iter), size, random_state, bool(self.verbose))

    @contextmanager
    def _placed(
        self,
        table: Table,
        metric: Metric,
        work: float,
        weights: np.ndarray | None,
        *,
        n_fitted: int,
        centers: np.ndarray | None = None,
    ) -> Iterator[Rows]:
        with placed(
            table,
            self.device,
            operations_per_value=work if metric.is_tuned else 0,
            weights=weights,
            centers=centers,
            family="medoids",
            dense_for=None if metric.is_tuned or metric.is_precomputed else "This metric",
        ) as rows:
            if metric.is_precomputed:
                check_precomputed(rows, n_fitted)
            yield rows

    @contextmanager
    def _meeting_medoids(
        self, table: Table, sample_weight: Any = None
    ) -> Iterator[tuple[Rows, Array]]:
        weights, centers = take_in_weights(sample_weight, table.shape[0]), None
        if self._metric.is_precomputed:
            medoids = np.asarray(to_host(self.medoid_indices_))
        else:
            medoids = centers = take_in_small(self.cluster_centers_, "cluster_centers_")
            self._check_width(centers, table, "cluster_centers_")
        with self._placed(
            table, self._metric, len(medoids), weights, n_fitted=table.shape[1], centers=centers
        ) as rows:
            yield rows, rows.device.put(medoids)

    @property
    def _n_features_out(self) -> int:
        return self.medoid_indices_.shape[0]

    def __sklearn_tags__(self) -> Tags:
        tags = tagged_for(self.metric, super().__sklearn_tags__())
        tags.input_tags.sparse = not tags.input_tags.pairwise
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _row_numbers(init: Any, k: int, n_rows: int) -> np.ndarray:
    rows = np.asarray(to_host(init))
    is_list = rows.shape == (k,) and rows.dtype.kind in "iu"
    if not is_list or rows.min() < 0 or rows.max() >= n_rows or len(np.unique(rows)) < k:
        raise ParameterError(
            f"As an array, init must hold n_clusters={k} different row numbers from 0 to "
            f"{n_rows - 1}. To start near given points, pass pairwise_distances_argmin(points, X)."
        )
    return rows.astype(np.int64)
