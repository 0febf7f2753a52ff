"""The DBSCAN estimator, and a way to choose its eps."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import sparray
from sklearn import config_context
from sklearn.base import ClusterMixin
from sklearn.utils import Tags

from gpu_unsup._algorithms.dbscan import core_distances, find_clusters, rows_for_predicting
from gpu_unsup._algorithms.neighbors.fitted import FittedRows, brought_to
from gpu_unsup._algorithms.neighbors.options import POSITIVE, SEARCH_RULES, tagged_for
from gpu_unsup._algorithms.neighbors.scan import Search
from gpu_unsup._algorithms.neighbors.search import placed_for, search_among
from gpu_unsup._core import parameters as allow
from gpu_unsup._core.estimator import Estimator
from gpu_unsup._core.intake import Table, take_in, take_in_weights
from gpu_unsup._core.metric import Metric, resolve_metric
from gpu_unsup._core.placement import or_on_the_cpu
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.take import take_rows

_LABEL_TYPE = np.dtype(np.int64)


class DBSCAN(ClusterMixin, Estimator):
    """Clusters of rows that lie densely, with the rest as noise. Exact, and in linear memory.

    Parameters
    ----------
    eps : float, default=0.5
        Rows at most this far apart are neighbours. `k_distances` helps to choose it.
    min_samples : int, default=5
        A row is core if its neighbours, itself included, weigh at least this much.
    metric : str or callable, default="euclidean"
        Euclidean, Manhattan, cosine and haversine are the fast ones. With "precomputed", `X` is a
        square matrix of distances, and only the stored entries of a sparse one are neighbours.
    metric_params : dict, default=None
    algorithm : "auto", "ball_tree", "kd_tree" or "brute", default="auto"
    leaf_size : int, default=30
        These have no effect: every choice gives the same result.
    p : float, default=None
        Minkowski's power; None means 2.
    n_jobs : int, default=None
        Caps the threads on the CPU. None means every usable core.
    device : "auto", "cpu", "cuda", "cuda:N" or None, default=None
        None means the environment variable GPU_UNSUP_DEVICE, or else "auto".

    Attributes
    ----------
    labels_ : int64 array of shape (n_samples,)
        Clusters are numbered by their lowest core row, and noise is -1. A border row takes the
        lowest number that reaches it.
    core_sample_indices_ : int64 array of shape (n_core_samples,)
    components_ : array or sparse matrix of shape (n_core_samples, n_features)
        A copy of the core rows.
    device_ : str
        Where the fit ran: "cpu" or "cuda:N".
    n_features_in_ : int
    feature_names_in_ : array of str
        Only when `X` has string column names.

    Examples
    --------
    >>> from gpu_unsup import DBSCAN
    >>> model = DBSCAN(eps=1, min_samples=2).fit([[1], [2], [5], [8], [9]])
    >>> model.labels_.tolist(), model.predict([[10], [4]]).tolist()
    ([0, 0, -1, 1, 1], [1, -1])
    """

    _rules: ClassVar[allow.Rules] = {
        **SEARCH_RULES,
        "eps": (POSITIVE,),
        "min_samples": (allow.integer(1),),
    }

    def __init__(
        self,
        eps: float = 0.5,
        *,
        min_samples: int = 5,
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = None,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric
        self.metric_params = metric_params
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.n_jobs = n_jobs
        self.device = device

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster a dense array, a frame or a sparse matrix. Weights may be negative."""
        with self._fitting(X) as table:
            weights = take_in_weights(sample_weight, table.shape[0], signed=True)
            metric = resolve_metric(self.metric, self.metric_params, self.p)
            self._eps = float(self.eps)
            with placed_for(table, metric, self.device) as rows:
                device, deliver = rows.device, table.recipient.deliver
                # The index is freed before the core rows are copied.
                clusters = find_clusters(
                    _search(rows, metric), self._eps, int(self.min_samples), weights
                )
                core = take_rows(rows, clusters.core_rows)
                kept, self._kept_labels = rows_for_predicting(rows, core, clusters, metric)
                self._kept = FittedRows(Table(kept.values, device, table.recipient), metric)
                self.labels_ = deliver(clusters.labels, device, _LABEL_TYPE)
                self.core_sample_indices_ = deliver(clusters.core_rows, device)
                self.components_ = _deliver_rows(core, X, table)
                self.device_ = device.name
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, and return each row's cluster."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def predict(self, X: Any) -> Any:
        """The lowest-numbered cluster with a core row within eps of each row, or -1.

        Under "precomputed", `X` holds distances to all the fitted rows.
        """
        table = self._take_in_new(X)
        with self._kept.meeting(table, self.device, self.n_jobs) as (search, queries):
            labels = brought_to(search.device, self._kept_labels)
            found = search.lowest_within(queries, self._eps, labels)
            return table.recipient.deliver(found, search.device, _LABEL_TYPE)

    def __sklearn_tags__(self) -> Tags:
        return tagged_for(self.metric, super().__sklearn_tags__())


def dbscan(
    X: Any,
    eps: float = 0.5,
    *,
    metric: Any = "minkowski",
    sample_weight: Any = None,
    **options: Any,
) -> tuple[Any, Any]:
    """Fit `DBSCAN(eps, metric=metric, **options)`, and return its core rows' indices and labels."""
    model = DBSCAN(eps, metric=metric, **options).fit(X, sample_weight=sample_weight)
    return model.core_sample_indices_, model.labels_


@or_on_the_cpu
def k_distances(
    X: Any,
    min_samples: int = 5,
    *,
    metric: Any = "euclidean",
    metric_params: dict[str, Any] | None = None,
    p: float | None = None,
    device: str | None = None,
) -> Any:
    """The least eps at which `DBSCAN`, with the same parameters, makes each row core.

    That is the distance to the row's `min_samples`-th nearest, counting itself. The result is
    float64, in the rows' order. Sorted, it often has a knee, which is a good eps.

    Examples
    --------
    >>> from gpu_unsup import k_distances
    >>> k_distances([[1], [2], [5], [9]], min_samples=2).tolist()
    [1.0, 1.0, 3.0, 4.0]
    """
    rules = {name: DBSCAN._rules[name] for name in ("min_samples", "metric", "metric_params", "p")}
    allow.check_parameters("k_distances", locals(), rules)
    table, resolved = take_in(X), resolve_metric(metric, metric_params, p)
    if min_samples > table.shape[0]:
        raise ValueError(
            f"min_samples={min_samples} is more than the {table.shape[0]} rows of X, so no eps "
            "makes a row core. Lower it, or give more rows."
        )
    with placed_for(table, resolved, device) as rows:
        distances = core_distances(_search(rows, resolved), int(min_samples))
        return table.recipient.deliver(distances, rows.device)


def _search(rows: Rows, metric: Metric) -> Search:
    return search_among(rows, metric, implies_diagonal=True)


def _deliver_rows(rows: Rows, X: Any, table: Table) -> Any:
    if not rows.is_sparse:
        return table.recipient.deliver(rows.values, rows.device, table.dtype)
    # Arrays stay arrays and matrices stay matrices, since `*` differs between them.
    with config_context(sparse_interface="sparray" if isinstance(X, sparray) else "spmatrix"):
        return table.recipient.deliver_sparse(rows.values[:3], rows.shape[1], rows.device)
