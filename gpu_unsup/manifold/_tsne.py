"""t-SNE."""

import math
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state

from gpu_unsup._algorithms.distances.host import fitted_metric
from gpu_unsup._algorithms.embedding.neighbors import neighbors_of_new
from gpu_unsup._algorithms.neighbors.fitted import fitted_copy
from gpu_unsup._algorithms.neighbors.options import SEARCH_RULES, tagged_for
from gpu_unsup._algorithms.tsne import embed
from gpu_unsup._algorithms.tsne.descent import EARLY_ITERATIONS, Schedule, descend, divergence_of
from gpu_unsup._core import parameters as allow
from gpu_unsup._core.device import Array
from gpu_unsup._core.errors import ParameterError
from gpu_unsup._core.estimator import Estimator
from gpu_unsup._core.intake import Table, take_in, take_in_small
from gpu_unsup._core.metric import Metric, resolve_metric
from gpu_unsup._core.progress import log_for, progress
from gpu_unsup.kernels.placing import measured, placed, placed_unchecked, within_range
from gpu_unsup.kernels.rows import Rows

_OPERATIONS_PER_ROW = 5e6
_POSITIVE = allow.Allowed("a finite number above 0", lambda v: allow.real(0).holds(v) and v > 0)


class TSNE(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """A picture of the rows in few dimensions, in which neighbours stay neighbours.

    The sizes of the clusters in it, and the gaps between them, are not data.

    Parameters
    ----------
    n_components : int, default=2
        Above 3, the time grows with the square of the number of rows.
    perplexity : float, default=30.0
        About how many neighbours each row is drawn to. Less than n_samples.
    early_exaggeration : float, default=12.0
        How much stronger the attraction is in the first 250 iterations.
    learning_rate : float or "auto", default="auto"
        "auto" is ``max(n_samples / early_exaggeration / 4, 50)``, without the 50 above 3
        components.
    max_iter : int, default=1000
        At least 250.
    n_iter_without_progress : int, default=300
        Stop when the divergence, which is checked every 50 iterations, has not fallen for longer.
    min_grad_norm : float, default=1e-7
        Stop when the gradient is this small.
    metric : str or callable, default="euclidean"
        As in `pairwise_distances`. With "precomputed", `X` is a matrix of distances, or a sparse
        graph of them with at least ``3 * perplexity + 1`` other rows in each line.
    metric_params : dict or None, default=None
    init : "pca", "random" or array of shape (n_samples, n_components), default="pca"
        "pca" cannot be used with precomputed distances.
    verbose : int, bool or "bars", default=0
        Show a progress bar on standard error, and print the divergence on standard output.
        "bars" prints no lines.
    random_state : int, RandomState or None, default=None
        A seed fixes the result on one device, at any number of threads.
    method : "barnes_hut" or "exact", default="barnes_hut"
        "barnes_hut" means the fast approximation: attraction to the ``3 * perplexity + 1`` nearest
        rows, and repulsion through a mesh. "exact" takes time and memory for all pairs.
    angle : float, default=0.5
        From 0 to 1. The mesh's spacing grows with its root, and 0 sums all pairs.
    n_jobs : int or None, default=None
        Caps the threads on the CPU. None means every usable core.
    device : "auto", "cpu", "cuda", "cuda:N" or None, default=None
        None means the environment variable GPU_UNSUP_DEVICE, or else "auto".

    Attributes
    ----------
    embedding_ : float32 array of shape (n_samples, n_components)
    kl_divergence_ : float
        Of `embedding_` from the affinities.
    learning_rate_ : float
    n_iter_ : int
        The number of the last iteration, counted from 0.
    n_features_in_ : int
    feature_names_in_ : array of str
        Only if `X` has string column names.
    device_ : str
        Where the fit ran.

    Examples
    --------
    >>> X = [[0, 0, 0], [0, 1, 1], [9, 0, 1], [9, 1, 1]]
    >>> TSNE(perplexity=2, random_state=0).fit_transform(X).shape
    (4, 2)
    """

    _rules: ClassVar[allow.Rules] = {
        "n_components": (allow.integer(1),),
        "perplexity": (_POSITIVE,),
        "early_exaggeration": (allow.real(1),),
        "learning_rate": (allow.one_of("auto"), _POSITIVE),
        "max_iter": (allow.integer(EARLY_ITERATIONS),),
        "n_iter_without_progress": (allow.integer(-1),),
        "min_grad_norm": (allow.real(0),),
        "init": (allow.one_of("pca", "random"), allow.ARRAY),
        "verbose": allow.VERBOSE,
        "random_state": allow.RANDOM_STATE,
        "method": (allow.one_of("barnes_hut", "exact"),),
        "angle": (allow.Allowed("from 0 to 1", lambda v: allow.real(0).holds(v) and v <= 1),),
        **{name: SEARCH_RULES[name] for name in ("metric", "metric_params", "n_jobs")},
    }

    def __init__(
        self,
        n_components: int = 2,
        *,
        perplexity: float = 30.0,
        early_exaggeration: float = 12.0,
        learning_rate: float | str = "auto",
        max_iter: int = 1000,
        n_iter_without_progress: int = 300,
        min_grad_norm: float = 1e-7,
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        init: Any = "pca",
        verbose: int | str = 0,
        random_state: Any = None,
        method: str = "barnes_hut",
        angle: float = 0.5,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.n_components = n_components
        self.perplexity = perplexity
        self.early_exaggeration = early_exaggeration
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.n_iter_without_progress = n_iter_without_progress
        self.min_grad_norm = min_grad_norm
        self.metric = metric
        self.metric_params = metric_params
        self.init = init
        self.verbose = verbose
        self.random_state = random_state
        self.method = method
        self.angle = angle
        self.n_jobs = n_jobs
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Embed a dense array, a frame or a sparse matrix; `y` is ignored."""
        with self._fitting(X) as table:
            metric, work = resolve_metric(self.metric, self.metric_params), _OPERATIONS_PER_ROW
            with placed_unchecked(
                table, self.device, operations_per_value=work / table.shape[1], family="tsne"
            ) as rows:
                rows = measured(rows) if metric.is_precomputed else within_range(measured(rows))
                metric = fitted_metric(metric, rows)
                self._fit(table, rows, metric)
            self._fitted_rows = fitted_copy(table, metric, "tsne")
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit, and return `embedding_`."""
        return self.fit(X).embedding_

    def transform(self, X: Any) -> Any:
        """Place new rows in the fitted picture, each by itself, as float32.

        A row that equals a fitted row gets its point. With
        ``metric="precomputed"``, `X` holds distances to the fitted rows.
        """
        table = self._take_in_new(X)
        with self._fitted_rows.meeting(table, self.device, self.n_jobs) as (search, queries):
            device, embedding = search.device, take_in(self.embedding_)
            found, twins = neighbors_of_new(search, queries, self._n_new_neighbors)
            with placed(embedding, device.name, operations_per_value=0, family="tsne") as fixed:
                points = device.xp.astype(fixed.values, device.xp.float32)
                points = embed.place_new(found, twins, points, self._coarseness, device)
                return table.recipient.deliver(points, device)

    def _fit(self, table: Table, rows: Rows, metric: Metric) -> None:
        device, n, is_exact = rows.device, rows.shape[0], self.method == "exact"
        if n == 1:
            raise ValueError("X has only 1 sample. t-SNE needs at least 2 rows.")
        if self.perplexity >= n:
            raise ValueError(
                f"perplexity ({self.perplexity}) must be less than n_samples ({n}). Lower it."
            )
        if is_exact and metric.is_precomputed and rows.is_sparse:
            raise ParameterError(
                "method='exact' needs the distances of all pairs, and X is a sparse graph. Use "
                "method='barnes_hut', or pass dense distances."
            )
        # In many dimensions the attraction is nearly a spring, which the usual floor overshoots.
        automatic = max(n / self.early_exaggeration / 4, 50 if self.n_components <= 3 else 0)
        self.learning_rate_ = float(
            automatic if self.learning_rate == "auto" else self.learning_rate
        )
        self._coarseness = 0.0 if is_exact else math.sqrt(2 * self.angle)
        schedule = Schedule(
            float(self.early_exaggeration),
            self.learning_rate_,
            self.max_iter,
            self.n_iter_without_progress,
            self.min_grad_norm,
            self._coarseness,
        )
        random_state, log = check_random_state(self.random_state), log_for(self.verbose)
        start = self._start(rows, metric, random_state)
        k = n - 1 if is_exact else min(n - 1, int(3 * self.perplexity + 1))
        graph, order, places, copies = embed.affinities(
            rows, metric, self.perplexity, k, random_state, log
        )
        start = device.xp.take(start, order, axis=0)
        nudges = embed.nudges_for(copies, start.shape[1], random_state, device)
        with progress("t-SNE", self.max_iter, shown=bool(self.verbose)) as advance:
            points, self.n_iter_ = descend(graph, start, nudges, schedule, device, advance, log)
        points = device.xp.take(points, copies, axis=0)
        self.kl_divergence_ = divergence_of(graph, points, self._coarseness, device)
        self.embedding_ = table.recipient.deliver(device.xp.take(points, places, axis=0), device)
        self._n_features_out, self._n_new_neighbors = points.shape[1], min(k, embed.NEW_NEIGHBORS)
        self.device_ = device.name

    def _start(self, rows: Rows, metric: Metric, random_state: np.random.RandomState) -> Array:
        shape = (rows.shape[0], int(self.n_components))
        if not isinstance(self.init, str):
            given = take_in_small(self.init, "init")
            if given.shape != shape or not abs(given).max() < 1e15:
                raise ValueError(
                    f"init must hold finite values below 1e15 in the shape (n_samples, "
                    f"n_components) = {shape}. Its shape is {given.shape}."
                )
            return rows.device.put(given.astype(np.float32))
        if self.init == "random":
            return rows.device.put(embed.random_start(*shape, random_state))
        if metric.is_precomputed:
            raise ValueError(
                'The parameter init="pca" cannot be used with metric="precomputed". Use '
                'init="random", or give an array.'
            )
        return embed.principal_start(rows, shape[1], random_state)

    def __sklearn_tags__(self) -> Tags:
        tags = tagged_for(self.metric, super().__sklearn_tags__())
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
