"""What NearestNeighbors and KNeighborsTransformer share: the fit, and the k nearest."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any, ClassVar

from scipy.sparse import issparse
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpu_unsup._algorithms.neighbors.fitted import FittedRows, copied
from gpu_unsup._algorithms.neighbors.lists import lists_of
from gpu_unsup._algorithms.neighbors.options import SEARCH_RULES, tagged_for
from gpu_unsup._algorithms.neighbors.scan import Search
from gpu_unsup._core import parameters as allow
from gpu_unsup._core.estimator import Estimator
from gpu_unsup._core.intake import Table
from gpu_unsup._core.metric import resolve_metric
from gpu_unsup._core.output import Recipient
from gpu_unsup.kernels.lists import Lists
from gpu_unsup.kernels.rows import Rows

MODE: allow.Rules = {"mode": (allow.one_of("connectivity", "distance"),)}


def deliver_graph(lists: Lists, mode: str, search: Search, recipient: Recipient) -> Any:
    device = search.device
    if mode == "connectivity":
        lists = lists._replace(distances=device.full(lists.indices.shape, 1, device.xp.float64))
    return recipient.deliver_sparse(lists, search.rows.shape[0], device)


class BaseNeighbors(Estimator):
    _rules: ClassVar[allow.Rules] = {**SEARCH_RULES, "n_neighbors": (allow.integer(1), allow.NONE)}

    n_neighbors: Any
    metric: Any
    p: float | None
    metric_params: dict[str, Any] | None
    device: str | None

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Each query's nearest fitted rows, closest first; ties go to the lowest index.

        Without `X`, the queries are the fitted rows, and none is its own neighbour.
        Returns float64 distances, if asked for, and int64 indices, of shape (m, n_neighbors).
        """
        with self._searching(self._queries(X)) as (search, queries, recipient):
            k = self._count(n_neighbors, queries, skip_own=X is None)
            distances, indices = search.nearest(queries, k, skip_own=X is None)
            indices = recipient.deliver(indices, search.device)
            if return_distance:
                return recipient.deliver(distances, search.device), indices
            return indices

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """The result of `kneighbors` as a CSR matrix of ones, or with "distance" of distances."""
        return self._kneighbors_graph(self._queries(X), n_neighbors, mode, skip_own=X is None)

    def _kneighbors_graph(
        self, table: Table | None, n_neighbors: int | None, mode: str, *, skip_own: bool
    ) -> Any:
        allow.check_parameters("kneighbors_graph", {"mode": mode}, MODE)
        with self._searching(table) as (search, queries, recipient):
            k = self._count(n_neighbors, queries, skip_own=skip_own)
            lists = lists_of(*search.nearest(queries, k, skip_own=skip_own), search.device)
            return deliver_graph(lists, mode, search, recipient)

    def _fitting(self, X: Any, *, continues: bool = False) -> Any:
        return super()._fitting(self._as_stored(X), continues=continues)

    def _take_in_new(self, X: Any) -> Table:
        return super()._take_in_new(self._as_stored(X))

    def _as_stored(self, X: Any) -> Any:
        """Keep the intake from sorting a graph by column: it usually comes in order of distance."""
        if self.metric == "precomputed" and issparse(X) and X.format == "csr":
            X = copy(X)  # Shallow.
            X.has_canonical_format = True
        return X

    def _keep(self, table: Table, *, copies: bool = True, family: str = "index") -> None:
        """Only a model that the caller never sees can do without its own copy of the rows."""
        metric = resolve_metric(self.metric, self.metric_params, self.p)
        self._fitted_rows = FittedRows(copied(table) if copies else table, metric, family)
        with self._searching(None) as (search, _, _):
            self.device_ = search.device.name
        self.n_samples_fit_ = table.shape[0]
        self.effective_metric_ = metric.name if self.metric == "minkowski" else self.metric
        unweighted = {"w": None} if metric.name == "minkowski" else {}
        self.effective_metric_params_ = {**unweighted, **metric.params}

    def _queries(self, X: Any) -> Table | None:
        if X is not None:
            return self._take_in_new(X)
        check_is_fitted(self)
        return None

    @contextmanager
    def _searching(self, table: Table | None) -> Iterator[tuple[Search, Rows | None, Recipient]]:
        with self._fitted_rows.meeting(table, self.device, self.n_jobs) as (search, queries):
            yield search, queries, (table or self._fitted_rows.table).recipient

    def _count(self, n_neighbors: int | None, queries: Rows | None, *, skip_own: bool) -> int:
        k, n = self.n_neighbors if n_neighbors is None else n_neighbors, self.n_samples_fit_
        rule = {"n_neighbors": (allow.integer(1),)}
        allow.check_parameters(type(self).__name__, {"n_neighbors": k}, rule)
        if int(k) + skip_own > n:
            raise ValueError(
                f"Expected n_neighbors {'<' if skip_own else '<='} n_samples_fit, but n_neighbors "
                f"= {k}, n_samples_fit = {n}, n_samples = {queries.shape[0] if queries else n}. "
                "Ask for fewer neighbours, or fit on more rows."
            )
        return int(k)

    def __sklearn_tags__(self) -> Tags:
        return tagged_for(self.metric, super().__sklearn_tags__())
