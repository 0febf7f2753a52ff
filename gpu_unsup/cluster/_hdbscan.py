"""The HDBSCAN estimator."""

import math
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags

from gpu_unsup._algorithms.hierarchy import hdbscan, hdbscan_input
from gpu_unsup._algorithms.hierarchy.hdbscan_reach import Reachability, centroids, medoids
from gpu_unsup._algorithms.neighbors.fitted import FittedRows, empty_graph
from gpu_unsup._algorithms.neighbors.options import SEARCH_RULES, tagged_for
from gpu_unsup._algorithms.neighbors.search import operations_per_value, search_among
from gpu_unsup._core import parameters as allow
from gpu_unsup._core.device import CPU
from gpu_unsup._core.errors import ParameterError
from gpu_unsup._core.intake import Table
from gpu_unsup._core.matrix import Csr, map_arrays
from gpu_unsup._core.metric import Metric, resolve_metric
from gpu_unsup.cluster._hdbscan_model import FittedHDBSCAN
from gpu_unsup.kernels.placing import placed

# Core distances are multiplied by it, and their squares must stay finite.
_SCALE = allow.Allowed(
    "a number from 1e-9 to 1e9", lambda v: allow.real(1e-9).holds(v) and v <= 1e9
)
_ALGORITHMS = (
    *("auto", "ball_tree", "kd_tree", "brute"),
    *("best", "generic", "prims_kdtree", "prims_balltree", "boruvka_kdtree", "boruvka_balltree"),
)


class HDBSCAN(FittedHDBSCAN):
    """The clusters that last longest as DBSCAN's eps shrinks. Exact, and in linear memory.

    Parameters
    ----------
    min_cluster_size : int, default=5
    min_samples : int, default=None
        A row's core distance is that to its `min_samples`-th nearest, counting itself. More makes
        more rows noise. None means `min_cluster_size`.
    cluster_selection_epsilon : float, default=0.0
        Clusters that part only below this distance stay together.
    max_cluster_size : int, default=None
        "eom" passes over larger clusters.
    metric : str or callable, default="euclidean"
        Euclidean, Manhattan, cosine and haversine are the fast ones. With "precomputed", `X` is a
        symmetric matrix of distances, in which infinity means no edge, or a sparse graph.
    metric_params : dict, default=None
    alpha : float, default=1.0
        Divides the distances between rows, but not the core distances.
    algorithm : "auto", "ball_tree", "kd_tree", "brute" or a name of `hdbscan`'s, default="auto"
    leaf_size : int, default=40
        These have no effect: every choice gives the same result. As in scikit-learn, "ball_tree"
        and "kd_tree" refuse sparse rows, and metrics that such a tree cannot serve.
    n_jobs : int, default=None
        Caps the threads on the CPU. None means every usable core.
    cluster_selection_method : "eom" or "leaf", default="eom"
        The most stable clusters (excess of mass), or the smallest.
    allow_single_cluster : bool, default=False
    store_centers : "centroid", "medoid", "both" or None, default=None
    copy : bool, default=True
        Has no effect: `X` is never written to.
    prediction_data, gen_min_span_tree, approx_min_span_tree, core_dist_n_jobs
        The `hdbscan` package's hints, accepted and ignored. The tree is always exact, and every
        model can predict.
    device : "auto", "cpu", "cuda", "cuda:N" or None, default=None
        None means the environment variable GPU_UNSUP_DEVICE, or else "auto".

    Attributes
    ----------
    labels_ : int64 array of shape (n_samples,)
        Noise is -1, a row with infinity -2, and a row with NaN -3.
    probabilities_ : array of shape (n_samples,)
        From 1, for rows that stay in their cluster to its end, down to 0 for noise.
    outlier_scores_ : array of shape (n_samples,)
        GLOSH: from 0, at the densest place of a row's surroundings, up to 1.
    centroids_, medoids_ : arrays of shape (n_clusters, n_features)
        Only with `store_centers`. Rows weigh as much as their probabilities.
    single_linkage_tree_ : float64 array of shape (n_samples - 1, 4)
        SciPy's linkage matrix, under mutual reachability.
    condensed_tree_ : float64 array with 4 columns
        Parent, child, 1 / distance at which the child leaves, and its size. Clusters are numbered
        from n_samples, which is the root.
    device_ : str
        Where the fit ran: "cpu" or "cuda:N".
    n_features_in_ : int
    feature_names_in_ : array of str
        Only when `X` has string column names.

    Examples
    --------
    >>> from gpu_unsup import HDBSCAN
    >>> model = HDBSCAN(min_cluster_size=3).fit([[1], [2], [3], [20], [22], [24], [70]])
    >>> model.labels_.tolist(), model.predict([[25], [-40]]).tolist()
    ([0, 0, 0, 1, 1, 1, -1], [1, -1])
    """

    _rules: ClassVar[allow.Rules] = {
        **{name: rule for name, rule in SEARCH_RULES.items() if name != "p"},
        "algorithm": (allow.one_of(*_ALGORITHMS),),
        "min_cluster_size": (allow.integer(2),),
        "min_samples": (allow.integer(1), allow.NONE),
        "cluster_selection_epsilon": (allow.real(0),),
        "max_cluster_size": (allow.integer(1), allow.NONE),
        "alpha": (_SCALE,),
        "cluster_selection_method": (allow.one_of("eom", "leaf"),),
        "allow_single_cluster": (allow.BOOLEAN,),
        "store_centers": (allow.one_of("centroid", "medoid", "both"), allow.NONE),
        "copy": (allow.BOOLEAN, allow.one_of("warn")),
    }

    def __init__(
        self,
        min_cluster_size: int = 5,
        min_samples: int | None = None,
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 40,
        n_jobs: int | None = None,
        cluster_selection_method: str = "eom",
        allow_single_cluster: bool = False,
        store_centers: str | None = None,
        copy: bool | str = True,
        *,
        prediction_data: bool = False,
        gen_min_span_tree: bool = False,
        approx_min_span_tree: bool = True,
        core_dist_n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.min_cluster_size = min_cluster_size
        self.min_samples = min_samples
        self.cluster_selection_epsilon = cluster_selection_epsilon
        self.max_cluster_size = max_cluster_size
        self.metric = metric
        self.metric_params = metric_params
        self.alpha = alpha
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_jobs = n_jobs
        self.cluster_selection_method = cluster_selection_method
        self.allow_single_cluster = allow_single_cluster
        self.store_centers = store_centers
        self.copy = copy
        self.prediction_data = prediction_data
        self.gen_min_span_tree = gen_min_span_tree
        self.approx_min_span_tree = approx_min_span_tree
        self.core_dist_n_jobs = core_dist_n_jobs
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster a dense array, a frame or a sparse matrix."""
        with self._fitting(X) as table:
            metric = resolve_metric(self.metric, self.metric_params)
            deliver = table.recipient.deliver
            self._check_algorithm(table)
            if self.store_centers and metric.is_precomputed:
                raise ParameterError(
                    "Cannot store centers when using a precomputed distance matrix. Leave "
                    "store_centers=None, or pass the rows themselves."
                )
            finite, self._flaws = hdbscan_input.searchable(table, metric)
            self._build_tree(finite, metric, table.dtype)

            # The finite rows outlast the others, even if they are too few for a cluster.
            tree = hdbscan.condensed(self._merges, min(int(self.min_cluster_size), finite.shape[0]))
            selection = hdbscan.Selection(
                self.cluster_selection_method,
                float(self.cluster_selection_epsilon),
                self.max_cluster_size or math.inf,
                bool(self.allow_single_cluster),
            )
            labels, shares, limits, ends = hdbscan.select_clusters(tree, selection)
            is_finite, scores = self._flaws == 0, hdbscan.outlier_scores(tree)
            self._labels, self._limits = labels[is_finite], limits
            self._exits, self._ends = tree.exits[is_finite], ends
            if self.store_centers:
                clusters = hdbscan.Clusters(self._labels, shares[is_finite], limits, ends)
                self._store_centers(clusters, table.dtype)

            is_missing = self._flaws == hdbscan_input.MISSING
            shares[is_missing] = scores[is_missing] = np.nan
            self.labels_ = deliver(np.where(is_finite, labels, self._flaws), CPU)
            self.probabilities_ = deliver(shares, CPU, table.dtype)
            self.outlier_scores_ = deliver(scores, CPU, table.dtype)
            self.single_linkage_tree_ = table.recipient.deliver_unrounded(self._merges.copy())
            self.condensed_tree_ = table.recipient.deliver_unrounded(hdbscan.condensed_table(tree))
        return self

    def _check_algorithm(self, table: Table) -> None:
        """Only a hint, but code that is written here should also run on scikit-learn."""
        if self.algorithm not in ("ball_tree", "kd_tree"):
            return

        from sklearn.neighbors import BallTree, KDTree

        remedy = f"for algorithm={self.algorithm!r}. Use algorithm='auto', which takes any."
        if self.metric not in (KDTree if self.algorithm == "kd_tree" else BallTree).valid_metrics:
            raise ParameterError(f"{self.metric} is not a valid metric {remedy}")
        if isinstance(table.values, Csr):
            raise ParameterError(f"A sparse matrix is not valid input {remedy}")

    def _build_tree(self, table: Table, metric: Metric, dtype: np.dtype) -> None:
        n, min_samples = table.shape[0], int(self.min_samples or self.min_cluster_size)
        if n < max(min_samples, 2):
            raise ValueError(
                f"X has n_samples={n} finite rows. HDBSCAN needs more than one, and min_samples "
                f"({min_samples}) must be at most their number. Lower it, or give more rows."
            )
        no_edge = hdbscan_input.NO_EDGE if metric.is_precomputed else math.inf
        self._reach = Reachability(min_samples, float(self.alpha), no_edge)
        work = operations_per_value(table.shape, metric)
        with placed(table, self.device, operations_per_value=work, family="links") as rows:
            device, search = rows.device, search_among(rows, metric)
            if metric.is_precomputed and not rows.is_sparse:
                search.rows = hdbscan_input.symmetric(rows, dtype)
            self._merges = self._reach.merges(search, self._flaws == 0)
            del search  # The index is freed before the rows are copied.
            if metric.is_precomputed:
                kept = empty_graph(n, device)
            else:
                kept = map_arrays(lambda array: device.xp.asarray(array, copy=True), rows.values)
        self._kept = FittedRows(Table(kept, device, table.recipient), metric)
        self.device_ = device.name

    def _store_centers(self, clusters: hdbscan.Clusters, dtype: np.dtype) -> None:
        table, metric = self._kept.table, self._kept.metric
        with placed(table, self.device_, operations_per_value=0, family="distances") as rows:
            deliver = table.recipient.deliver
            if self.store_centers != "medoid":
                self.centroids_ = deliver(centroids(rows, clusters), rows.device, dtype)
            if self.store_centers != "centroid":
                self.medoids_ = deliver(medoids(rows, clusters, metric), rows.device, dtype)

    def __sklearn_tags__(self) -> Tags:
        tags = tagged_for(self.metric, super().__sklearn_tags__())
        tags.input_tags.allow_nan = self.metric != "precomputed"
        return tags
