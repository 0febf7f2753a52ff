"""The NearestNeighbors estimator."""

from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np

from gpu_unsup._algorithms.neighbors.lists import without_own
from gpu_unsup._algorithms.neighbors.options import POSITIVE
from gpu_unsup._algorithms.neighbors.radii import list_within_each
from gpu_unsup._algorithms.neighbors.scan import Search
from gpu_unsup._core import parameters as allow
from gpu_unsup._core.errors import ParameterError
from gpu_unsup._core.intake import Table, to_host
from gpu_unsup.kernels.lists import Lists, sorted_lists
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.neighbors._base import MODE, BaseNeighbors, deliver_graph

_RADIUS = (allow.real(0), POSITIVE)  # The second admits infinity.


class NearestNeighbors(BaseNeighbors):
    """Exact neighbour searches, by number or by radius.

    Parameters
    ----------
    n_neighbors : int, default=5
    radius : float, default=1.0
        The defaults of the searches.
    algorithm : "auto", "ball_tree", "kd_tree" or "brute", default="auto"
    leaf_size : int, default=30
        These have no effect: every choice gives the same result.
    metric : str or callable, default="minkowski"
        Euclidean, Manhattan, cosine and haversine are the fast ones. With "precomputed", rows are
        distances to the fitted rows, and only the stored entries of sparse ones are neighbours.
    p : float, default=2
        Minkowski's power.
    metric_params : dict, default=None
    n_jobs : int, default=None
        Caps the threads on the CPU. None means every usable core.
    device : "auto", "cpu", "cuda", "cuda:N" or None, default=None
        None means the environment variable GPU_UNSUP_DEVICE, or else "auto".

    Attributes
    ----------
    effective_metric_ : str or callable
    effective_metric_params_ : dict
    n_samples_fit_ : int
    device_ : str
        Where the fit ran: "cpu" or "cuda:N".
    n_features_in_ : int
    feature_names_in_ : array of str
        Only when `X` has string column names.

    Examples
    --------
    >>> from gpu_unsup import NearestNeighbors
    >>> model = NearestNeighbors(n_neighbors=2).fit([[0], [3], [4], [10]])
    >>> distances, indices = model.kneighbors([[5]])
    >>> distances.tolist(), indices.tolist()
    ([[1.0, 2.0]], [[2, 1]])
    """

    _rules: ClassVar[allow.Rules] = {**BaseNeighbors._rules, "radius": (*_RADIUS, allow.NONE)}

    def __init__(
        self,
        *,
        n_neighbors: int | None = 5,
        radius: float | None = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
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

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """The fitted rows at most `radius` from each query; it may be an array, one for each.

        Without `X`, the queries are the fitted rows, and none is its own neighbour.
        Returns distances, if asked for, and indices: NumPy object arrays of one array per query.
        Their order is arbitrary, or with `sort_results` by distance and then by index.
        """
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        with self._searching(self._queries(X)) as (search, queries, recipient):
            lists = self._within(search, queries, radius, skip_own=X is None, sort=sort_results)
            offsets = search.device.read(lists.offsets).tolist()
            indices = _split(recipient.deliver(lists.indices, search.device), offsets)
            if return_distance:
                return _split(recipient.deliver(lists.distances, search.device), offsets), indices
            return indices

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """The result of `radius_neighbors` as a CSR matrix of ones, or with "distance" of those."""
        sort = sort_results and mode == "distance"
        return self._radius_graph(self._queries(X), radius, mode, skip_own=X is None, sort=sort)

    def _radius_graph(
        self, table: Table | None, radius: Any, mode: str, *, skip_own: bool, sort: bool
    ) -> Any:
        allow.check_parameters("radius_neighbors_graph", {"mode": mode}, MODE)
        with self._searching(table) as (search, queries, recipient):
            lists = self._within(search, queries, radius, skip_own=skip_own, sort=sort)
            return deliver_graph(lists, mode, search, recipient)

    def _within(
        self, search: Search, queries: Rows | None, radius: Any, *, skip_own: bool, sort: bool
    ) -> Lists:
        radius, rows = self.radius if radius is None else radius, queries or search.rows
        radii = np.asarray(to_host(radius))
        is_numeric = radii.dtype.kind in "iuf" and radii.shape in ((), (1,), rows.shape[:1])
        if not (is_numeric and (radii >= 0).all()):
            raise ParameterError(
                "radius must be a number of at least 0, or one such for each of the "
                f"{rows.shape[0]:,} queries. Got {radius!r} instead."
            )
        if radii.size == 1:
            lists = search.list_within(queries, float(radii.item()))
        else:
            lists = list_within_each(search, rows, radii.astype(np.float64))
        if skip_own:
            lists = without_own(lists, search.device)
        return sorted_lists(lists, search.device) if sort else lists


def _split(array: Any, offsets: list[int]) -> np.ndarray:
    lines = (array[start:stop] for start, stop in pairwise(offsets))
    return np.fromiter(lines, object, len(offsets) - 1)
