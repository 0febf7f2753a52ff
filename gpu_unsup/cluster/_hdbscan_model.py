"""Everything that follows an HDBSCAN fit."""

import math
import numbers
from typing import Any

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.utils.validation import check_is_fitted

from gpu_unsup._algorithms.hierarchy import hdbscan, hdbscan_input, hdbscan_membership
from gpu_unsup._algorithms.hierarchy.hdbscan_reach import Reachability
from gpu_unsup._algorithms.neighbors.fitted import FittedRows
from gpu_unsup._algorithms.neighbors.scan import Search
from gpu_unsup._core import parameters as allow
from gpu_unsup._core.device import CPU
from gpu_unsup._core.estimator import Estimator
from gpu_unsup.kernels.rows import Rows

_HEIGHT = allow.Allowed("a number", lambda v: isinstance(v, numbers.Real) and not math.isnan(v))


class FittedHDBSCAN(ClusterMixin, Estimator):
    device: str | None
    n_jobs: int | None
    _reach: Reachability
    _merges: np.ndarray  # SciPy's matrix
    _flaws: np.ndarray  # For each given row, 0 or the label of its NaN or infinity
    _kept: FittedRows  # The finite rows, by which the next two go
    _labels: np.ndarray
    _exits: np.ndarray
    _limits: np.ndarray  # These two go by label, as in `hdbscan.Clusters`.
    _ends: np.ndarray

    def predict(self, X: Any) -> Any:
        """The cluster that each row would lie in, by itself and with the model as it is.

        Under "precomputed", `X` holds distances to all the fitted rows.
        """
        table = self._take_in_new(X)
        finite, flaws = hdbscan_input.searchable(table, self._kept.metric)
        labels = flaws.astype(np.int64)
        if finite.shape[0]:
            with self._kept.meeting(finite, self.device, self.n_jobs) as (search, queries):
                labels[flaws == 0] = self._labels_and_exits(search, queries)[0]
        return table.recipient.deliver(labels, CPU)

    def membership_vectors(self, X: Any = None) -> Any:
        """How much each row belongs to each cluster, as an array of shape (n_rows, n_clusters).

        None means the fitted rows. A clustered row's shares sum to its `probabilities_`, and the
        largest is its own cluster's. Noise leans towards the clusters that are nearest.
        Under "precomputed", `X` is needed, and holds dense distances to all the fitted rows.
        """
        check_is_fitted(self)
        if X is not None:
            table = self._take_in_new(X)
            finite, flaws = hdbscan_input.searchable(table, self._kept.metric)
        elif self._kept.metric.is_precomputed:
            raise ValueError("A model keeps no precomputed distances. Pass them again as X.")
        else:
            table, finite, flaws = self._kept.table, None, self._flaws
        vectors = np.zeros((len(flaws), len(self._ends)), table.dtype)
        vectors[flaws == hdbscan_input.MISSING] = np.nan
        (places,) = np.nonzero(flaws == 0)
        if len(places) and len(self._ends):
            with self._kept.meeting(finite, self.device, self.n_jobs) as (search, queries):
                exemplars = hdbscan_membership.exemplars_of(self._labels, self._exits, search)
                labels, exits = self._labels_and_exits(search, queries)
                for start, stop, gaps in hdbscan_membership.gaps_to(exemplars, search, queries):
                    vectors[places[start:stop]] = hdbscan_membership.shares(
                        gaps / self._reach.alpha, labels[start:stop], exits[start:stop], self._ends
                    )
        return table.recipient.deliver(vectors, CPU)

    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> Any:
        """Label the groups that are joined below `cut_distance`: DBSCAN without border rows.

        They are numbered by their lowest row. Those under `min_cluster_size` rows are noise.
        """
        check_is_fitted(self)
        rules = {"cut_distance": (_HEIGHT,), "min_cluster_size": (allow.integer(0),)}
        allow.check_parameters("dbscan_clustering", locals(), rules)
        labels = hdbscan.labels_at(self._merges, cut_distance, min_cluster_size, self._flaws == 0)
        return self._kept.table.recipient.deliver(np.where(self._flaws, self._flaws, labels), CPU)

    def _labels_and_exits(self, search: Search, queries: Rows | None) -> tuple[np.ndarray, ...]:
        if queries is None:
            return self._labels, self._exits
        labels, partners, heights = self._reach.joined(search, queries, self._labels, self._limits)
        return labels, np.maximum(heights, self._exits[partners])
