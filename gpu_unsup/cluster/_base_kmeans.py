"""What KMeans and MiniBatchKMeans share: starts, and everything that follows a fit."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils import Tags

from gpu_unsup._algorithms.kmeans.objective import inertia_of, label_rows
from gpu_unsup._algorithms.kmeans.starts import greedy_kmeans_plusplus, random_rows
from gpu_unsup._core import parameters as allow
from gpu_unsup._core.device import Array
from gpu_unsup._core.estimator import Estimator
from gpu_unsup._core.intake import Table, take_in_small, take_in_weights
from gpu_unsup.kernels.distances import distances_to_all
from gpu_unsup.kernels.placing import placed, within_range
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.take import rows_as_centers


def check_enough_rows(n_rows: int, n_clusters: int) -> None:
    if n_rows < n_clusters:
        raise ValueError(
            f"n_samples={n_rows} should be >= n_clusters={n_clusters}. Ask for fewer clusters, or "
            "give more rows."
        )


class BaseKMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):
    _rules: ClassVar[allow.Rules] = {
        "n_clusters": (allow.integer(1),),
        "init": (allow.one_of("k-means++", "random"), allow.CALLABLE, allow.ARRAY),
        "n_init": (allow.one_of("auto"), allow.integer(1)),
        "max_iter": (allow.integer(1),),
        "tol": (allow.real(0),),
        "verbose": allow.VERBOSE,
        "random_state": allow.RANDOM_STATE,
    }

    n_clusters: int
    init: Any
    n_init: int | str
    verbose: int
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
        with self._meeting_centers(table) as (rows, centers):
            return table.recipient.deliver(label_rows(rows, centers), rows.device)

    def transform(self, X: Any) -> Any:
        """Each row's Euclidean distance to each centre, of shape (n_samples, n_clusters)."""
        return self._transform(X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the weighted sum of squared distances to the nearest centres."""
        with self._meeting_centers(self._take_in_new(X), sample_weight) as (rows, centers):
            return -inertia_of(rows, centers, label_rows(rows, centers))

    def _transform(self, X: Any) -> Any:
        # Apart from `transform`, which `set_output` wraps, so that nothing is wrapped twice.
        table = self._take_in_new(X)
        with self._meeting_centers(table) as (rows, centers):
            return table.recipient.deliver(
                distances_to_all(rows, centers), rows.device, table.dtype
            )

    @contextmanager
    def _meeting_centers(
        self, table: Table, sample_weight: Any = None, centers: np.ndarray | None = None
    ) -> Iterator[tuple[Rows, Array]]:
        """New rows and the fitted centres, on one device."""
        if centers is None:
            centers = take_in_small(self.cluster_centers_, "cluster_centers_")
        self._check_width(centers, table, "cluster_centers_")
        weights = take_in_weights(sample_weight, table.shape[0])
        with placed(
            table, self.device, operations_per_value=len(centers), weights=weights, centers=centers
        ) as rows:
            yield rows, rows.device.put(centers)

    @contextmanager
    def _starting(
        self, table: Table, sample_weight: Any, *, passes: float
    ) -> Iterator[tuple[Rows, np.ndarray | None]]:
        """Rows for a fit of about this many passes, and the start if `init` is an array."""
        check_enough_rows(table.shape[0], self.n_clusters)
        weights = take_in_weights(sample_weight, table.shape[0])
        given = self._checked_start(self.init, table) if self._has_given_start() else None
        work = passes * int(self.n_clusters)
        with placed(
            table, self.device, operations_per_value=work, weights=weights, centers=given
        ) as rows:
            yield rows, given

    def _has_given_start(self) -> bool:
        return not (isinstance(self.init, str) or callable(self.init))

    def _count_starts(self, default: int) -> int:
        if self.n_init == "auto":
            is_careful = self._has_given_start() or self.init == "k-means++"
            return 1 if is_careful else default
        if self._has_given_start() and self.n_init != 1:
            warnings.warn(
                "Explicit initial center position passed: performing only one init in "
                f"{type(self).__name__} instead of n_init={self.n_init}.",
                RuntimeWarning,
                stacklevel=3,
            )
            return 1
        return int(self.n_init)

    def _draw_start(
        self,
        table: Table,
        rows: Rows,
        given: np.ndarray | None,
        random_state: np.random.RandomState,
    ) -> tuple[Rows, Array]:
        """Starting centres, and the rows made fit to meet them."""
        k = int(self.n_clusters)
        if callable(self.init):
            X = table.recipient.deliver_matrix(rows.values, rows.device)
            given = self._checked_start(self.init(X, k, random_state=random_state), table)
        if given is not None:
            return within_range(rows, given), rows.device.put(given)
        if self.init == "random":
            return rows, rows_as_centers(rows, random_rows(rows, k, random_state))
        seeds = greedy_kmeans_plusplus(rows, k, random_state, verbose=bool(self.verbose))
        return rows, rows_as_centers(rows, seeds)

    def _checked_start(self, start: Any, table: Table) -> np.ndarray:
        centers = take_in_small(start, "init")
        if len(centers) != self.n_clusters:
            raise ValueError(
                f"The shape of the initial centers {centers.shape} does not match the number of "
                f"clusters {self.n_clusters}. Give one row for each cluster."
            )
        self._check_width(centers, table, "the initial centers")
        return centers

    def _store_centers(self, table: Table, rows: Rows, centers: Array) -> None:
        self.cluster_centers_ = table.recipient.deliver(centers, rows.device, table.dtype)
        self.device_ = rows.device.name

    @property
    def _n_features_out(self) -> int:
        return self.cluster_centers_.shape[0]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
