"""The MiniBatchKMeans estimator."""

import math
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state

from gpu_unsup._algorithms.kmeans.minibatch import (
    MiniBatchState,
    StepOptions,
    minibatch_kmeans,
    sample_rows,
    step_on_all,
)
from gpu_unsup._algorithms.kmeans.objective import (
    absolute_tolerance,
    inertia_under,
    labels_and_inertia,
)
from gpu_unsup._algorithms.kmeans.sphere import Prepared
from gpu_unsup._algorithms.rounding import rounded_to
from gpu_unsup._core import parameters as allow
from gpu_unsup._core.device import CPU, Array
from gpu_unsup._core.errors import warn
from gpu_unsup._core.estimator import is_rounding_of
from gpu_unsup._core.intake import Table, to_host
from gpu_unsup._core.matrix import Csr
from gpu_unsup._core.progress import log_for
from gpu_unsup.cluster._base_kmeans import BaseKMeans
from gpu_unsup.kernels.parts import Data, added, fold, gathered, total_weight
from gpu_unsup.kernels.placing import within_range
from gpu_unsup.kernels.rows import Rows

# In multiply-adds: what a CPU does while the host queues one step for a GPU, and its cost to move
# one value of a centre.
_LEAST_STEP_FOR_A_GPU, _COST_TO_MOVE = 2**26, 32


class MiniBatchKMeans(BaseKMeans):
    """k-means from small random batches: quicker than `KMeans`, with a little more inertia.

    Parameters
    ----------
    n_clusters : int, default=8
    init : "k-means++", "k-means||", "random", array of shape (n_clusters, n_features) or callable
    max_iter : int, default=100
        Passes over the data, at most.
    batch_size : int, default=1024
    verbose : int, bool or "bars", default=0
        Show progress bars on standard error, and print why the fit ended on standard output.
        "bars" prints no lines.
    compute_labels : bool, default=True
        Label all rows after a fit. Otherwise there is no `labels_`, and `inertia_` is estimated.
    random_state : int, RandomState or None, default=None
    tol : float, default=0.0
        Stop when a step moves the centres by at most `tol` times the columns' mean variance,
        squared and in total; 0 turns this off.
    max_no_improvement : int or None, default=10
        Stop after this many steps that do not lower the smoothed inertia; None turns this off.
    init_size : int, default=None
        Rows sampled for each start; None means ``3 * batch_size``.
    n_init : "auto" or int, default="auto"
        Starts to compare; only the best is run. "auto" is 3 for "random" and callables, else 1.
    reassignment_ratio : float, default=0.01
        Centres with less than this share of the heaviest one's weight move to random rows.
    metric : "euclidean" or "cosine", default="euclidean"
        "cosine" is spherical k-means: only the rows' directions count, and the centres have unit
        length. `transform`, `score` and `inertia_` then measure cosine distances.
    device : "auto", "cpu", "cuda", "cuda:N" or None, default=None
        None means the environment variable GPU_UNSUP_DEVICE, or else "auto".

    Attributes
    ----------
    cluster_centers_ : array of shape (n_clusters, n_features)
    labels_ : int32 array of shape (n_samples,)
    inertia_ : float
    n_iter_ : int
        Passes over the data that were begun.
    n_steps_ : int
        Batches processed.
    device_ : str
        Where the last fit ran: "cpu" or "cuda:N".
    n_features_in_ : int
    feature_names_in_ : array of str
        Only when `X` has string column names.
    """

    _rules: ClassVar[allow.Rules] = {
        **BaseKMeans._rules,
        "batch_size": (allow.integer(1),),
        "compute_labels": (allow.BOOLEAN,),
        "max_no_improvement": (allow.integer(0), allow.NONE),
        "init_size": (allow.integer(1), allow.NONE),
        "reassignment_ratio": (allow.real(0),),
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        max_iter: int = 100,
        batch_size: int = 1024,
        verbose: int | str = 0,
        compute_labels: bool = True,
        random_state: Any = None,
        tol: float = 0.0,
        max_no_improvement: int | None = 10,
        init_size: int | None = None,
        n_init: int | str = "auto",
        reassignment_ratio: float = 0.01,
        metric: str = "euclidean",
        device: str | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.verbose = verbose
        self.compute_labels = compute_labels
        self.random_state = random_state
        self.tol = tol
        self.max_no_improvement = max_no_improvement
        self.init_size = init_size
        self.n_init = n_init
        self.reassignment_ratio = reassignment_ratio
        self.metric = metric
        self.device = device

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of a dense array, a frame or a sparse matrix; `y` is ignored."""
        with self._fitting(X) as table:
            n_rows, n_starts = table.shape[0], self._count_starts(default=3)
            options = self._options(n_rows, check_random_state(self.random_state))
            passes = 2 * _repays_a_gpu(table, int(self.n_clusters), options.batch_size)
            with self._starting(table, sample_weight, passes=passes) as (prepared, given):
                rows, start = self._best_start(table, prepared.rows, given, options, n_starts)
                state, self.n_steps_, mean_cost = minibatch_kmeans(
                    rows,
                    start,
                    options,
                    max_steps=int(self.max_iter) * n_rows // options.batch_size,
                    tol=absolute_tolerance(rows, self.tol, weighted=self._is_spherical),
                    patience=self.max_no_improvement,
                    verbose=bool(self.verbose),
                    log=log_for(self.verbose),
                )
                self.n_iter_ = math.ceil(self.n_steps_ * options.batch_size / n_rows)
                self._store(table, prepared._replace(rows=rows), state, options.batch_size, None)
                if not self.compute_labels:
                    squares = float(mean_cost * total_weight(rows))
                    self.inertia_ = self._fitted_inertia(prepared, squares)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Update the centres from one batch. The first batch also supplies the start."""
        continues = hasattr(self, "cluster_centers_")
        with self._fitting(X, continues=continues) as table:
            if continues:
                state = self._resumed_state(table)
                stream = self._stream or check_random_state(self.random_state)
                options = StepOptions(
                    self._batch_size, self.reassignment_ratio, stream, self._is_spherical
                )
                self._check_width(state.centers, table, "cluster_centers_")
                with self._placed(table, len(state.centers), sample_weight, repeated=True) as rows:
                    prepared = self._prepared(rows, state.centers)
                    centers = rows.device.put(state.centers)
                    self._step(table, prepared, state._replace(centers=centers), options)
            else:
                options = self._options(table.shape[0], check_random_state(self.random_state))
                with self._starting(table, sample_weight, passes=2) as (prepared, given):
                    size = self._init_size(table.shape[0], options)
                    rows, start = self._sampled_start(table, prepared.rows, given, options, size)
                    state = MiniBatchState(start, np.zeros(start.shape[0]))
                    self._step(table, prepared._replace(rows=rows), state, options)
            self.n_steps_ = getattr(self, "n_steps_", 0) + 1
        return self

    def _options(self, n_rows: int, random_state: np.random.RandomState) -> StepOptions:
        size = min(int(self.batch_size), n_rows)
        return StepOptions(size, self.reassignment_ratio, random_state, self._is_spherical)

    def _init_size(self, n_rows: int, options: StepOptions) -> int:
        size = 3 * options.batch_size if self.init_size is None else int(self.init_size)
        if size < self.n_clusters:
            if self.init_size is not None:
                warn(
                    f"init_size={size} should be larger than n_clusters={self.n_clusters}. "
                    "Setting it to min(3*n_clusters, n_samples)",
                    RuntimeWarning,
                )
            size = 3 * int(self.n_clusters)
        return min(size, n_rows)

    def _sampled_start(
        self, table: Table, rows: Data, given: np.ndarray | None, options: StepOptions, size: int
    ) -> tuple[Data, Array]:
        sample = rows
        if size < rows.shape[0]:
            sample = sample_rows(rows, size, options.random_state)
        elif not isinstance(rows, Rows):
            sample = gathered(rows, np.arange(size))
        sample, start = self._draw_start(table, sample, given, options.random_state)
        return within_range(rows.reaching(sample.magnitude)), start

    def _best_start(
        self, table: Table, rows: Data, given: np.ndarray | None, options: StepOptions, count: int
    ) -> tuple[Data, Array]:
        """The start with the least inertia on one sample of the rows."""
        size = self._init_size(rows.shape[0], options)
        held_out = sample_rows(rows, size, options.random_state)

        def cost(start: tuple[Data, Array]) -> float:
            return inertia_under(within_range(held_out.reaching(start[0].magnitude)), start[1])

        starts = (self._sampled_start(table, rows, given, options, size) for _ in range(count))
        return min(starts, key=cost) if count > 1 else next(starts)

    def _resumed_state(self, table: Table) -> MiniBatchState:
        # In float32, late steps would be too small to register.
        kept = self._state.shown(self._is_spherical, CPU)
        if is_rounding_of(kept, np.asarray(to_host(self.cluster_centers_))):
            return self._state
        return self._state._replace(centers=self._fitted_centers(table))

    def _step(
        self, table: Table, prepared: Prepared, state: MiniBatchState, options: StepOptions
    ) -> None:
        state = step_on_all(prepared.rows, state, options)
        self._store(table, prepared, state, options.batch_size, options.random_state)

    def _store(
        self,
        table: Table,
        prepared: Prepared,
        state: MiniBatchState,
        batch_size: int,
        stream: np.random.RandomState | None,
    ) -> None:
        rows = prepared.rows
        self._state = state._replace(centers=rows.device.read(state.centers))
        self._batch_size, self._stream = batch_size, stream
        centers = state.centers
        if self._is_spherical:  # On the host, so that `_resumed_state` finds the same bits.
            centers = rows.device.put(self._state.shown(True, CPU))
        centers = rounded_to(table.dtype.name, centers, rows.device)
        self._store_centers(table, rows, centers)
        if not self.compute_labels:
            return
        if isinstance(rows, Rows):
            labels, squares = labels_and_inertia(rows, centers)
        else:
            labels, squares = None, fold(rows, inertia_under, added, centers)
        self.inertia_ = self._fitted_inertia(prepared, squares)
        self.labels_ = self._fitted_labels(table, prepared, centers, labels)


def _repays_a_gpu(table: Table, k: int, batch_size: int) -> bool:
    (n, d), values = table.shape, table.values
    per_row = values.data.shape[0] / n if isinstance(values, Csr) else d
    return k * (batch_size * per_row + _COST_TO_MOVE * d) >= _LEAST_STEP_FOR_A_GPU
