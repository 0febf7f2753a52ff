"""The KNeighborsTransformer estimator."""

from typing import Any, ClassVar, Self

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state

from gpu_unsup._algorithms.neighbors.fitted import brought_to
from gpu_unsup._algorithms.neighbors.indexed import IndexedSearch
from gpu_unsup._algorithms.neighbors.lists import lists_of
from gpu_unsup._core import parameters as allow
from gpu_unsup._core.intake import Table
from gpu_unsup.neighbors._base import MODE, BaseNeighbors, deliver_graph


class KNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseNeighbors):
    """Rows to a sparse graph of their nearest fitted rows, for steps that take "precomputed".

    Parameters
    ----------
    mode : "distance" or "connectivity", default="distance"
        Whether entries are distances or ones.
    n_neighbors : int, default=5
        A fitted row is among its own neighbours, so "distance" mode gives one more than this.
    algorithm, leaf_size, metric, p, metric_params, n_jobs, device
        As for `NearestNeighbors`.
    approximate : bool, default=False
        Let the fitted rows' own graph miss up to 5% of the neighbours, where that saves time. It is
        then made by `fit`. New rows are always searched exactly.
    random_state : int, RandomState or None, default=None
        Used only with `approximate`.
    low_memory : bool, default=True
        PyNNDescent's hint, accepted and ignored.

    Attributes
    ----------
    recall_ : float
        The share of true neighbours in the fitted rows' graph, measured on a sample; 1 if exact.
    effective_metric_, effective_metric_params_, n_samples_fit_, device_, n_features_in_
        As for `NearestNeighbors`, and so is `feature_names_in_`.

    Examples
    --------
    >>> from gpu_unsup import KNeighborsTransformer
    >>> KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [3], [4]]).toarray().tolist()
    [[0.0, 3.0, 0.0], [0.0, 0.0, 1.0], [0.0, 1.0, 0.0]]
    """

    _rules: ClassVar[allow.Rules] = {
        **BaseNeighbors._rules,
        **MODE,
        "n_neighbors": (allow.integer(1),),
        "approximate": (allow.BOOLEAN,),
        "random_state": allow.RANDOM_STATE,
    }

    _distances: Any
    _indices: Any

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        approximate: bool = False,
        random_state: Any = None,
        low_memory: bool = True,
        device: str | None = None,
    ) -> None:
        self.mode = mode
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.approximate = approximate
        self.random_state = random_state
        self.low_memory = low_memory
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index a copy of a dense array, a frame or a sparse matrix; `y` is ignored."""
        with self._fitting(X) as table:
            self._keep(table, family="cells" if self.approximate else "index")
            self._distances, self._indices, self.recall_ = None, None, 1.0
            n_others = self._width - 1
            with self._searching(None) as (search, _, _):
                is_asked = self.approximate and 0 < n_others < table.shape[0]
                if is_asked and isinstance(search, IndexedSearch):
                    random_state = check_random_state(self.random_state)
                    graph = search.approximately_nearest(n_others, random_state)
                    self._distances, self._indices, self.recall_ = graph
        return self

    def transform(self, X: Any) -> Any:
        """A CSR matrix of shape (n_queries, n_samples_fit_), each line in order of distance."""
        return self._transform(self._take_in_new(X))

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit, and return the graph of the same rows."""
        return self.fit(X)._transform(None)

    def _transform(self, table: Table | None) -> Any:
        with self._searching(table) as (search, queries, recipient):
            device, xp = search.device, search.device.xp
            k = self._count(self._width, queries, skip_own=False)
            is_kept = self._indices is not None and self._indices.shape[1] == k - 1
            if queries is None and self.approximate and is_kept:
                own = xp.arange(self.n_samples_fit_, dtype=xp.int64, device=device.handle)
                zeros = device.full((self.n_samples_fit_, 1), 0, xp.float64)
                distances = xp.concat([zeros, brought_to(device, self._distances)], axis=1)
                indices = xp.concat([own[:, None], brought_to(device, self._indices)], axis=1)
            else:
                distances, indices = search.nearest(queries, k)
            return deliver_graph(lists_of(distances, indices, device), self.mode, search, recipient)

    @property
    def _width(self) -> int:
        return int(self.n_neighbors) + (self.mode == "distance")

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_
