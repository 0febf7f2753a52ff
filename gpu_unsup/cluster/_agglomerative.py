"""The AgglomerativeClustering estimator, and SciPy's `linkage`."""

import math
from typing import Any, ClassVar, Self

import numpy as np
from scipy.spatial.distance import squareform
from sklearn.base import ClusterMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpu_unsup._algorithms.distances.blocks import check_precomputed_shape
from gpu_unsup._algorithms.hierarchy.agglomerate import Tree, agglomerate, agglomerate_given
from gpu_unsup._algorithms.hierarchy.clusters import are_few
from gpu_unsup._algorithms.hierarchy.cutting import cut_tree
from gpu_unsup._algorithms.neighbors.search import operations_per_value
from gpu_unsup._core import metric as metrics
from gpu_unsup._core import parameters as allow
from gpu_unsup._core.copying import copy_rows
from gpu_unsup._core.device import CPU
from gpu_unsup._core.errors import ParameterError
from gpu_unsup._core.estimator import Estimator
from gpu_unsup._core.intake import Table, take_in, to_host
from gpu_unsup._core.metric import resolve_metric
from gpu_unsup._core.output import recipient_for
from gpu_unsup._core.placement import or_on_the_cpu, parse_device
from gpu_unsup.kernels.chains import METHODS, order_as_prim
from gpu_unsup.kernels.placing import placed

_METHOD = (allow.one_of(*METHODS, "single"),)
_CUT_RULES: allow.Rules = {
    "n_clusters": (allow.integer(1), allow.NONE),
    "distance_threshold": (allow.real(0), allow.NONE),
}
# Under these, scikit-learn's single linkage lists the lower-numbered child first, as SciPy does.
_SORTS_CHILDREN = ("correlation", "cosine", "jensenshannon", "precomputed", "sqeuclidean", "yule")


class AgglomerativeClustering(ClusterMixin, Estimator):
    """Joins the two nearest clusters again and again. Exact, and with no n x n matrix.

    Parameters
    ----------
    n_clusters : int or None, default=2
        Must be None if `distance_threshold` is given.
    metric : str or callable, default="euclidean"
        Euclidean, Manhattan, cosine and haversine are the fast ones; "ward" takes only the first.
        With "precomputed", `X` is a square matrix, whose upper triangle is read. A callable takes
        `X` and returns such a matrix.
    memory : str, joblib.Memory or None, default=None
        Has no effect: `cut` gives other clusters without a new fit.
    connectivity : None
        Anything else raises an error.
    compute_full_tree : "auto" or bool, default="auto"
        Has no effect: the whole tree is always built. False is refused with a threshold.
    linkage : "ward", "complete", "average" or "single", default="ward"
    distance_threshold : float, default=None
        Merges at this height or above are not made.
    compute_distances : bool, default=False
        Has no effect: `distances_` is always there.
    device : "auto", "cpu", "cuda", "cuda:N" or None, default=None
        None means the environment variable GPU_UNSUP_DEVICE, or else "auto".

    Attributes
    ----------
    labels_ : int64 array of shape (n_samples,)
    n_clusters_ : int
    children_ : int64 array of shape (n_samples - 1, 2)
        The two nodes that each merge joins. Rows are the nodes below `n_samples`, and merge i makes
        node `n_samples + i`.
    distances_ : float64 array of shape (n_samples - 1,)
        The merges' heights, ascending.
    linkage_matrix_ : float64 array of shape (n_samples - 1, 4)
        The tree as SciPy's `dendrogram` and `fcluster` take it.
    n_leaves_ : int
    n_connected_components_ : int
        Always 1.
    device_ : str
        Where the fit ran: "cpu" or "cuda:N".
    n_features_in_ : int
    feature_names_in_ : array of str
        Only when `X` has string column names.

    Examples
    --------
    >>> from gpu_unsup import AgglomerativeClustering
    >>> model = AgglomerativeClustering(linkage="average").fit([[1], [2], [5], [12], [14]])
    >>> model.labels_.tolist(), model.distances_.round(1).tolist()
    ([0, 0, 0, 1, 1], [1.0, 2.0, 3.5, 10.3])
    >>> model.cut(distance_threshold=3).tolist()
    [1, 1, 2, 0, 0]
    """

    _rules: ClassVar[allow.Rules] = {
        **_CUT_RULES,
        "metric": metrics.RULE,
        "memory": (
            allow.Allowed("a path", lambda value: isinstance(value, str)),
            allow.Allowed("a joblib.Memory", lambda value: hasattr(value, "cache")),
            allow.NONE,
        ),
        "compute_full_tree": (allow.one_of("auto"), allow.BOOLEAN),
        "linkage": _METHOD,
        "compute_distances": (allow.BOOLEAN,),
    }

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: Any = "euclidean",
        memory: Any = None,
        connectivity: None = None,
        compute_full_tree: str | bool = "auto",
        linkage: str = "ward",
        distance_threshold: float | None = None,
        compute_distances: bool = False,
        device: str | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.memory = memory
        self.connectivity = connectivity
        self.compute_full_tree = compute_full_tree
        self.linkage = linkage
        self.distance_threshold = distance_threshold
        self.compute_distances = compute_distances
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Build the tree of a dense array, a frame or a sparse matrix, and cut it."""
        with self._fitting(X) as table:
            if self.connectivity is not None:
                raise ParameterError(
                    "connectivity is not supported: any two clusters may merge here. If it was "
                    "there to save time or memory, leave it out; otherwise use scikit-learn."
                )
            if self.distance_threshold is not None and not self.compute_full_tree:
                raise ParameterError(
                    "A threshold cuts the whole tree, so compute_full_tree must be True if you "
                    "give one, or else 'auto'."
                )
            _check_rows(table)
            _check_cut(self.n_clusters, self.distance_threshold, table.shape[0])
            _check_method(self.linkage, self.metric)
            given, metric = table, self.metric
            if callable(metric):
                given, metric = _call_metric(metric, table), "precomputed"
            tree, self.device_ = _tree_of(given, self.linkage, metric, self.device)
            children = tree.matrix[:, :2].astype(np.int64)
            if tree.edges and metric not in _SORTS_CHILDREN:
                order_as_prim(children, tree.edges.firsts, tree.edges.seconds)
            heights, deliver = tree.matrix[:, 2].copy(), table.recipient.deliver
            self.n_clusters_ = _count(self.n_clusters, self.distance_threshold, heights)
            self.labels_ = deliver(cut_tree(children, self.n_clusters_), CPU)
            self.children_, self.distances_ = deliver(children, CPU), deliver(heights, CPU)
            self.linkage_matrix_ = table.recipient.deliver_unrounded(tree.matrix)
            self.n_leaves_, self.n_connected_components_ = table.shape[0], 1
        return self

    def cut(self, n_clusters: int | None = None, *, distance_threshold: float | None = None) -> Any:
        """The labels that a fit with one of these would give, in linear time. The model stays."""
        check_is_fitted(self)
        allow.check_parameters("cut", locals(), _CUT_RULES)
        _check_cut(n_clusters, distance_threshold, self.n_leaves_)
        heights, children = (np.asarray(to_host(a)) for a in (self.distances_, self.children_))
        count = _count(n_clusters, distance_threshold, heights)
        labels = cut_tree(np.array(children, np.int64), count)
        return recipient_for(self.labels_).deliver(labels, CPU)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags


@or_on_the_cpu
def linkage(
    y: Any, method: str = "single", metric: Any = "euclidean", *, device: str | None = None
) -> Any:
    """The tree of merges as SciPy's `linkage` gives it: float64 of shape (n - 1, 4).

    Parameters
    ----------
    y : array, frame or sparse matrix of shape (n, d), or array of shape (n (n - 1) / 2,)
        Rows, or condensed distances as from `pdist`, for which `metric` is not used.
    method : "single", "complete", "average" or "ward", default="single"
    metric : str or callable, default="euclidean"
        As for `AgglomerativeClustering`, but a callable takes two rows, as in SciPy.
    device : "auto", "cpu", "cuda", "cuda:N" or None, default=None

    Examples
    --------
    >>> from gpu_unsup import linkage
    >>> linkage([[1], [2], [5]], "complete").tolist()
    [[0.0, 1.0, 1.0, 2.0], [2.0, 3.0, 4.0, 3.0]]
    """
    allow.check_parameters("linkage", locals(), {"method": _METHOD, "metric": metrics.RULE})
    if len(y.shape if hasattr(y, "shape") else np.shape(y)) == 1:
        parse_device(device)
        return recipient_for(y).deliver_unrounded(agglomerate_given(_expanded(y), method).matrix)
    table = take_in(y)
    _check_rows(table)
    _check_method(method, metric)
    return table.recipient.deliver_unrounded(_tree_of(table, method, metric, device)[0].matrix)


def _tree_of(table: Table, method: str, name: Any, option: str | None) -> tuple[Tree, str]:
    """The tree, and the name of the device that built it."""
    metric = resolve_metric(name)
    if metric.is_precomputed:  # All that is left is serial work, which suits the host.
        parse_device(option)
        with placed(table, "cpu", operations_per_value=0) as rows:
            check_precomputed_shape(rows, rows.shape[0])
            copy_rows(rows.values, distances := np.empty(rows.shape))
            return agglomerate_given(distances, method), CPU.name
    work = operations_per_value(table.shape, metric)
    if work and method in ("complete", "average"):
        work = table.shape[0]
    with placed(
        table,
        option,
        operations_per_value=work,
        family="links" if method == "single" and not are_few(table.shape[0]) else "merging",
        dense_for="Ward's method" if method == "ward" else None,
    ) as rows:
        return agglomerate(rows, method, metric), rows.device.name


def _call_metric(function: Any, table: Table) -> Table:
    result = function(table.recipient.deliver_matrix(table.values, table.device))
    if getattr(result, "shape", None) != (table.shape[0],) * 2:
        raise ValueError(
            "A callable metric must take X and return the square array of distances between its "
            "rows. For a function of two rows, use linkage(X, method, metric)."
        )
    return take_in(result)


def _expanded(condensed: Any) -> np.ndarray:
    column = take_in(np.asarray(to_host(condensed))[:, None], "y")
    with placed(column, "cpu", operations_per_value=0, name="y") as rows:
        count = rows.shape[0]
        if math.isqrt(8 * count + 1) ** 2 != 8 * count + 1:
            raise ValueError(
                f"A 1D y holds condensed distances, but {count:,} is not n (n - 1) / 2 for any n. "
                "If these are rows of one column, pass y.reshape(-1, 1)."
            )
        return squareform(rows.values[:, 0].astype(np.float64, copy=False))


def _check_rows(table: Table) -> None:
    if table.shape[0] < 2:
        raise ValueError("X has 1 sample, but a tree of merges needs a minimum of 2.")


def _check_method(method: str, metric: Any) -> None:
    if method == "ward" and resolve_metric(metric).name != "euclidean":
        raise ParameterError(
            f"Ward's method works only with Euclidean distances between rows, but metric is "
            f"{metric!r}. Use 'average' or 'complete' linkage for that metric."
        )


def _check_cut(n_clusters: int | None, threshold: float | None, n_rows: int) -> None:
    if (n_clusters is None) == (threshold is None):
        raise ParameterError(
            "Exactly one of n_clusters and distance_threshold must be given, and the other None. "
            f"Got {n_clusters!r} and {threshold!r}."
        )
    if n_clusters is not None and n_clusters > n_rows:
        raise ValueError(
            f"n_clusters={n_clusters} is more than the {n_rows} rows of X. Lower it, or give more "
            "rows."
        )


def _count(n_clusters: int | None, threshold: float | None, heights: np.ndarray) -> int:
    return int(n_clusters or np.count_nonzero(heights >= threshold) + 1)
