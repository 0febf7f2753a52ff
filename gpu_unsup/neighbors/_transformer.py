"""The KNeighborsTransformer estimator."""

from typing import Any, ClassVar, Self

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from gpu_unsup._core import parameters as allow
from gpu_unsup._core.intake import Table
from gpu_unsup.neighbors._base import MODE, BaseNeighbors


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

    Attributes
    ----------
    Those of `NearestNeighbors`.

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
    }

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
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index a copy of a dense array, a frame or a sparse matrix; `y` is ignored."""
        with self._fitting(X) as table:
            self._keep(table)
        return self

    def transform(self, X: Any) -> Any:
        """A CSR matrix of shape (n_queries, n_samples_fit_), each line in order of distance."""
        return self._transform(self._take_in_new(X))

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit, and return the graph of the same rows."""
        return self.fit(X)._transform(None)

    def _transform(self, table: Table | None) -> Any:
        k = self.n_neighbors + (self.mode == "distance")
        return self._kneighbors_graph(table, k, self.mode, skip_own=False)

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_
