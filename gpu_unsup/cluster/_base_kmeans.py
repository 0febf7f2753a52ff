"""What KMeans and MiniBatchKMeans share: starts, and everything that follows a fit."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils import Tags

from gpu_unsup._algorithms.kmeans import sphere
from gpu_unsup._algorithms.kmeans.methods import starting_centers
from gpu_unsup._algorithms.kmeans.objective import inertia_under, label_rows
from gpu_unsup._core import parameters as allow
from gpu_unsup._core.device import CPU, Array
from gpu_unsup._core.errors import warn
from gpu_unsup._core.estimator import Estimator
from gpu_unsup._core.intake import Table, counted, take_in_small, weights_for
from gpu_unsup._core.sources import Source, part_bytes
from gpu_unsup.kernels.csr import narrowed
from gpu_unsup.kernels.distances import distances_to_all
from gpu_unsup.kernels.parts import Data, Parts, added, fold, per_row, place_of
from gpu_unsup.kernels.placing import checked, measured, within_range
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.sourcing import placed_in_parts


def _meeting(function: Callable[[Rows, Array], Any], centers: np.ndarray, rows: Rows) -> Any:
    """`function` of unchecked rows and host centres. A part is checked in the same pass."""
    rows, centers = narrowed(measured(rows), centers)
    return function(within_range(rows, centers), rows.device.put(centers))


class _Measures(NamedTuple):
    """Functions of host centres and unchecked rows."""

    labels: Callable[[np.ndarray, Rows], Array]
    inertia: Callable[[np.ndarray, Rows], float]
    distances: Callable[[np.ndarray, Rows], Array]


_MEASURES = {
    "euclidean": _Measures(
        partial(_meeting, label_rows),
        partial(_meeting, inertia_under),
        partial(_meeting, distances_to_all),
    ),
    "cosine": _Measures(sphere.cosine_labels, sphere.cosine_inertia, sphere.cosine_distances),
}


def check_enough_rows(n_rows: int, n_clusters: int) -> None:
    if n_rows < n_clusters:
        raise ValueError(
            f"n_samples={n_rows} should be >= n_clusters={n_clusters}. Ask for fewer clusters, or "
            "give more rows."
        )


class BaseKMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):
    _takes_parts = True
    _rules: ClassVar[allow.Rules] = {
        "n_clusters": (allow.integer(1),),
        "init": (allow.one_of("k-means++", "k-means||", "random"), allow.CALLABLE, allow.ARRAY),
        "n_init": (allow.one_of("auto"), allow.integer(1)),
        "max_iter": (allow.integer(1),),
        "tol": (allow.real(0),),
        "verbose": allow.VERBOSE,
        "random_state": allow.RANDOM_STATE,
        "metric": (allow.one_of(*_MEASURES),),
    }

    n_clusters: int
    init: Any
    n_init: int | str
    verbose: int | str
    metric: str
    device: str | None
    cluster_centers_: Any
    labels_: Any

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, and return each row's cluster."""
        self.fit(X, sample_weight=sample_weight)
        return self.labels_ if hasattr(self, "labels_") else self.predict(X)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, and return each row's distance to each centre."""
        return self.fit(X, sample_weight=sample_weight)._transform(X)

    def predict(self, X: Any) -> Any:
        """Each row's nearest centre, as int32; ties go to the lowest index."""
        table = self._take_in_new(X)
        centers = self._fitted_centers(table)
        with self._placed(table, len(centers)) as data:
            return self._labels(table, data, centers)

    def transform(self, X: Any) -> Any:
        """Each row's distance to each centre under `metric`, of shape (n_samples, n_clusters)."""
        return self._transform(X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the weighted sum of squared, or cosine, distances to the nearest centres."""
        table = counted(self._take_in_new(X))
        centers = self._fitted_centers(table)
        with self._placed(table, len(centers), sample_weight) as data:
            return -fold(data, partial(_MEASURES[self.metric].inertia, centers), added)

    def _transform(self, X: Any) -> Any:
        # Apart from `transform`, which `set_output` wraps, so that nothing is wrapped twice.
        table = self._take_in_new(X)
        centers = self._fitted_centers(table)
        distances, k = partial(_MEASURES[self.metric].distances, centers), len(centers)
        with self._placed(table, k, result_width=k) as data:
            return per_row(data, distances, table.recipient, table.dtype, k)

    @property
    def _is_spherical(self) -> bool:
        return self.metric == "cosine"

    def _labels(self, table: Table, data: Data, centers: np.ndarray) -> Any:
        labels = partial(_MEASURES[self.metric].labels, centers)
        return per_row(data, labels, table.recipient, np.int32)

    def _fitted_labels(
        self, table: Table, prepared: sphere.Prepared, centers: Array, labels: Array | None
    ) -> Any:
        """`labels_`, given any labels that the fit has for these centres."""
        device = prepared.rows.device
        if labels is None or prepared.n_blank:
            return self._labels(table, prepared.source, device.read(centers))
        return table.recipient.deliver(labels, device)

    def _fitted_inertia(self, prepared: sphere.Prepared, squares: float) -> float:
        return squares / 2 + prepared.blank_weight if self._is_spherical else squares

    def _fitted_centers(self, table: Table) -> np.ndarray:
        centers = take_in_small(self.cluster_centers_, "cluster_centers_")
        self._check_width(centers, table, "cluster_centers_")
        return sphere.unit_centers(centers, "cluster_centers_") if self._is_spherical else centers

    def _placed(
        self, table: Table, work: float, sample_weight: Any = None, **options: Any
    ) -> AbstractContextManager[Data]:
        weights = weights_for(table, sample_weight)
        options |= {"operations_per_value": work, "family": "kmeans", "weights": weights}
        if self._is_spherical:
            width = table.shape[1] + options.get("result_width", 0)  # Room for the unit rows.
            options |= {"family": "distances", "result_width": width}
            X = table.values
            is_large = table.device is CPU and isinstance(X, np.ndarray) and X.nbytes > part_bytes()
            if is_large and not options.get("repeated"):  # One pass needs no whole copy.
                table = table._replace(values=Source(X))
        return placed_in_parts(table, self.device, **options)

    def _prepared(self, data: Data, centers: np.ndarray | None) -> sphere.Prepared:
        if self._is_spherical:
            return sphere.on_the_sphere(data)
        rows = checked(data, centers)
        return sphere.Prepared(rows, rows)

    @contextmanager
    def _starting(
        self, table: Table, sample_weight: Any, *, passes: float
    ) -> Iterator[tuple[sphere.Prepared, np.ndarray | None]]:
        """Rows for a fit of about this many passes, and the start if `init` is an array."""
        check_enough_rows(table.shape[0], self.n_clusters)
        given = self._checked_start(self.init, table) if self._has_given_start() else None
        work = passes * int(self.n_clusters)
        with self._placed(table, work, sample_weight, repeated=True) as data:
            prepared = self._prepared(data, given)
            if not prepared.has_weight:
                raise ValueError(
                    "Every row of X is all zeros or has a sample_weight of 0, so metric='cosine' "
                    "has no direction to start from."
                )
            yield prepared, given

    def _has_given_start(self) -> bool:
        return not (isinstance(self.init, str) or callable(self.init))

    def _count_starts(self, default: int) -> int:
        if self.n_init == "auto":
            is_careful = self._has_given_start() or self.init in ("k-means++", "k-means||")
            return 1 if is_careful else default
        if self._has_given_start() and self.n_init != 1:
            warn(
                "Explicit initial center position passed: performing only one init in "
                f"{type(self).__name__} instead of n_init={self.n_init}.",
                RuntimeWarning,
            )
            return 1
        return int(self.n_init)

    def _draw_start(
        self,
        table: Table,
        rows: Data,
        given: np.ndarray | None,
        random_state: np.random.RandomState,
    ) -> tuple[Data, Array]:
        """Starting centres, and the rows made fit to meet them, as they are for `given` ones."""
        k = int(self.n_clusters)
        if callable(self.init):
            if isinstance(rows, Parts):
                X = rows.source.shown()
            else:
                X = table.recipient.deliver_matrix(rows.values, rows.device)
            given = self._checked_start(self.init(X, k, random_state=random_state), table)
            rows = within_range(rows, given)
        if given is not None:
            return rows, rows.device.put(given)
        start = starting_centers(rows, self.init, k, random_state, verbose=bool(self.verbose))
        if self._is_spherical:  # With too few directions, a later seed may be a row of zeros.
            start = sphere.directed(start, start[:1, :], rows.device)
            start = sphere.normalized(start, rows.device)
        return rows, start

    def _checked_start(self, start: Any, table: Table) -> np.ndarray:
        centers = take_in_small(start, "init")
        if len(centers) != self.n_clusters:
            raise ValueError(
                f"The shape of the initial centers {centers.shape} does not match the number of "
                f"clusters {self.n_clusters}. Give one row for each cluster."
            )
        self._check_width(centers, table, "the initial centers")
        return sphere.unit_centers(centers, "init") if self._is_spherical else centers

    def _store_centers(self, table: Table, rows: Data, centers: Array) -> None:
        self.cluster_centers_ = table.recipient.deliver(centers, rows.device, table.dtype)
        self.device_ = place_of(rows)

    def __getattr__(self, name: str) -> Any:
        message = f"{type(self).__name__!r} object has no attribute {name!r}"
        had_labels = "inertia_" in vars(self) and vars(self).get("compute_labels", True)
        if name == "labels_" and had_labels:
            message += (
                ". Lazy labels from Dask are left out when a model is saved, pickled or copied. "
                "Call predict(X), or first set model.labels_ = model.labels_.compute()."
            )
        raise AttributeError(message)

    @property
    def _n_features_out(self) -> int:
        return self.cluster_centers_.shape[0]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
