"""The UMAP estimator."""

import math
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state

from gpu_unsup._algorithms.embedding.neighbors import (
    Neighbors,
    first_copies,
    given_neighbors,
    neighbors_among,
    neighbors_of_new,
)
from gpu_unsup._algorithms.embedding.order import local_order
from gpu_unsup._algorithms.neighbors.fitted import brought_to, fitted_copy
from gpu_unsup._algorithms.neighbors.options import tagged_for
from gpu_unsup._algorithms.neighbors.search import placed_for, search_among
from gpu_unsup._algorithms.umap import descent, graph, start
from gpu_unsup._core.device import CPU, Array, move
from gpu_unsup._core.errors import ParameterError, warn
from gpu_unsup._core.intake import Table, take_in_small, to_host
from gpu_unsup._core.labels import take_in_labels
from gpu_unsup._core.matrix import Csr
from gpu_unsup._core.metric import Metric, resolve_metric
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.manifold._umap_parameters import UMAPParameters

_LARGEST_DISTANCE = {"cosine": 2.0, "correlation": 2.0, "jaccard": 1.0, "dice": 1.0}
_MOST_ROWS_FOR_LONG_DESCENT = 10_000
_GUIDE_ROWS = 1000
_TRANSFORM_EPOCHS = 30


class UMAP(ClassNamePrefixFeaturesOutMixin, TransformerMixin, UMAPParameters):
    """Uniform manifold approximation and projection: few dimensions that keep near rows near.

    The sizes of clusters in the result, and the gaps between them, are not those of the data.

    Parameters
    ----------
    n_neighbors : int, default=15
        The size of a neighbourhood, the row itself included.
    n_components : int, default=2
        At most 128.
    metric : str or callable, default="euclidean"
        As for `NearestNeighbors`, "precomputed" included.
    metric_kwds : dict or None, default=None
        The metric's parameters, by SciPy's names.
    n_epochs : int or None, default=None
        None is 500 for up to 10,000 rows, and 200 for more.
    learning_rate : float, default=1.0
    init : "auto", "spectral", "tswspectral", "pca", "random" or array, default="auto"
        The first three are the same. An array is of shape (n_samples, n_components), in any unit.
    min_dist, spread : float, default=0.1 and 1.0
        How closely points may pack, and the scale over which their likeness then fades.
    set_op_mix_ratio : float, default=1.0
        From 1, where either row's choice of the other makes an edge, to 0, where it takes both.
    local_connectivity : float, default=1.0
        How many of a row's nearest neighbours get the full weight.
    repulsion_strength : float, default=1.0
    negative_sample_rate : int, default=5
        The random points that push a row away, for each edge that pulls it.
    a, b : float or None, default=None
        Points at distance d are alike by 1 / (1 + a d^2b). Unless both are given, both follow from
        `min_dist` and `spread`.
    random_state : int, RandomState or None, default=None
        A seed fixes the result at any thread count, and costs no speed.
    target_weight : float, default=0.5
        From 0 to 1: how strongly the labels in `y` part the classes.
    transform_seed : int, default=42
    verbose : bool, default=False
    disconnection_distance : float or None, default=None
        In `fit`, neighbours this far or farther get no edge. None is the largest possible distance.
    precomputed_knn : tuple, default=(None, None, None)
        Indices and distances, each of shape (n_samples, at least n_neighbors), in which every row
        is its own neighbour. A third item is ignored.
    output_metric, target_metric, transform_mode, unique, densmap, output_dens
        Only their defaults are supported.
    n_jobs : int or None, default=-1
        Caps the threads on the CPU. -1 and None mean every usable core.
    low_memory, transform_queue_size, angular_rp_forest, force_approximation_algorithm
        Accepted and ignored.
    compatibility_layout, nearest_neighbor_backend, tqdm_kwds
        Likewise.
    device : {"auto", "cpu", "cuda", "cuda:N"} or None, default=None
        None reads GPU_UNSUP_DEVICE, and otherwise means "auto".

    Attributes
    ----------
    embedding_ : array of shape (n_samples, n_components)
    graph_ : float32 CSR matrix of shape (n_samples, n_samples)
        The symmetric weights, from 0 to 1, that the embedding lays out.
    n_features_in_, feature_names_in_, device_

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpu_unsup import UMAP
    >>> X = load_iris().data
    >>> model = UMAP(random_state=0).fit(X[::2])
    >>> model.embedding_.shape, model.transform(X[1:20:2]).shape
    ((75, 2), (10, 2))
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Embed the rows. Class labels in `y` draw classes apart; -1 means unlabelled."""
        with self._fitting(X) as table:
            labels = None if y is None else _class_numbers(y, table.shape[0])
            metric = resolve_metric(self.metric, self.metric_kwds)
            with placed_for(table, metric, self.device, "umap") as rows:
                self._embed(table, rows, metric, labels)
            self._fitted_rows = fitted_copy(table, metric, "umap")
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit, and return `embedding_`."""
        return self.fit(X, y).embedding_

    def transform(self, X: Any) -> Any:
        """Place each new row by itself in the fitted embedding, which stays as it is.

        A fitted row gets its own place. Under "precomputed", `X` has distances to the fitted rows.
        """
        table = self._take_in_new(X)
        with self._fitted_rows.meeting(table, self.device, self.n_jobs) as (search, queries):
            device, xp = search.device, search.device.xp
            fixed = brought_to(device, self._positions)
            if queries is None:
                return table.recipient.deliver(xp.asarray(fixed, copy=True), device, table.dtype)
            neighbors, twins = neighbors_of_new(search, queries, self._weighing.n_neighbors - 1)
            edges = graph.edges_of_new(neighbors, self._weighing, fixed.shape[0], device)
            placed = descent.place_among(fixed, edges, self._placing, device)
            of_twins = xp.take(fixed, xp.maximum(twins, 0), axis=0)
            placed = xp.where(twins[:, None] < 0, placed, of_twins)
            return table.recipient.deliver(placed, device, table.dtype)

    def _embed(self, table: Table, rows: Rows, metric: Metric, labels: np.ndarray | None) -> None:
        device, xp, n = rows.device, rows.device.xp, rows.shape[0]
        forces, rng = self._forces(), check_random_state(self.random_state)
        guide = self._guide(rows, metric, rng)
        neighbors = self._neighbors(rows, metric, rng)
        edges = self._graph(neighbors, rows, metric, labels)
        copies = first_copies(neighbors, rows, metric)
        order, places = local_order(neighbors.indices, device)
        del neighbors

        ordered, guide = graph.among(edges, order, places, device), xp.take(guide, order, axis=1)
        if isinstance(self.init, str) and self.init not in ("pca", "random"):
            points = start.spectral_start(ordered, guide, device)
            guide = points if metric.is_precomputed else start.thickened(points, guide, device)
        first = start.spread_out(guide, rng, device)
        usual = 500 if n <= _MOST_ROWS_FOR_LONG_DESCENT else 200
        plan = descent.Descent(
            forces,
            usual if self.n_epochs is None else int(self.n_epochs),
            descent.rounds_for(ordered, device),
            int(self.negative_sample_rate),
            float(self.learning_rate),
            int(rng.randint(2**31 - 1)),
        )
        positions = descent.lay_out(ordered, first, plan, device, verbose=bool(self.verbose))
        positions = xp.take(positions, xp.take(places, copies), axis=0)

        self._placing = plan._replace(
            n_epochs=_TRANSFORM_EPOCHS,
            learning_rate=plan.learning_rate / 4,
            seed=int(self.transform_seed),
        )
        self._positions = move(xp.asarray(positions, copy=True), device, table.device)
        self.embedding_ = table.recipient.deliver(positions, device, table.dtype)
        self.graph_ = table.recipient.deliver_sparse(edges[:3], n, device)
        self.device_ = device.name

    def _guide(self, rows: Rows, metric: Metric, rng: np.random.RandomState) -> Array:
        """The start, an axis to a line; or for a spectral one, rough coordinates to refine."""
        n, c = shape = rows.shape[0], int(self.n_components)
        if n < 2 or n * c >= 2**31:
            raise ValueError(
                f"UMAP needs at least 2 rows, and an embedding of under 2^31 values. Got "
                f"n_samples={n} and n_components={c}."
            )
        if not isinstance(self.init, str):
            given = take_in_small(self.init, "init")
            if given.shape != shape or not np.isfinite(given).all():
                raise ValueError(
                    f"init must have shape {shape} and finite values. Its shape is {given.shape}."
                )
            return rows.device.put(given.T.astype(np.float64))
        if self.init == "pca" and metric.is_precomputed:
            raise ParameterError("init='pca' needs the rows, and not precomputed distances.")
        if self.init == "random" or metric.is_precomputed:
            return rows.device.put(rng.uniform(-1, 1, shape).T)
        return start.principal_coordinates(rows, c, n if self.init == "pca" else _GUIDE_ROWS)

    def _neighbors(self, rows: Rows, metric: Metric, rng: np.random.RandomState) -> Neighbors:
        n = rows.shape[0]
        if self.n_neighbors > n:
            message = f"n_neighbors={self.n_neighbors} is more than the {n} rows; using {n}."
            warn(message, UserWarning)
        k = min(int(self.n_neighbors), n) - 1
        if self.precomputed_knn is None or self.precomputed_knn[0] is None:
            return neighbors_among(search_among(rows, metric), k, rng)
        indices, distances = (np.asarray(to_host(array)) for array in self.precomputed_knn[:2])
        return given_neighbors(distances, indices, n, k, rows.device)

    def _graph(
        self, neighbors: Neighbors, rows: Rows, metric: Metric, labels: np.ndarray | None
    ) -> Csr:
        device, share = rows.device, float(self.set_op_mix_ratio)
        cutoff = self.disconnection_distance or _LARGEST_DISTANCE.get(metric.name, math.inf)
        self._weighing = graph.weighing_for(neighbors, float(self.local_connectivity), device)
        edges = graph.fuzzy_graph(neighbors, self._weighing, share, float(cutoff), device)
        if labels is not None:
            edges = graph.with_labels(edges, labels, float(self.target_weight), device)
        is_alone = edges.indptr[1:] == edges.indptr[:-1]
        if n_alone := int(device.read(device.xp.count_nonzero(is_alone))):
            warn(
                f"{n_alone:,} rows have no edge in the graph, so their places mean nothing. Raise "
                "disconnection_distance or set_op_mix_ratio, or lower target_weight.",
                UserWarning,
            )
        return edges

    @property
    def _n_features_out(self) -> int:
        return self.embedding_.shape[1]

    def __sklearn_tags__(self) -> Tags:
        tags = tagged_for(self.metric, super().__sklearn_tags__())
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _class_numbers(y: Any, n_rows: int) -> Array:
    codes = take_in_labels(y, CPU, n_rows=n_rows, name="y").codes
    return np.where(np.asarray(to_host(y)).reshape(-1) == -1, -1, codes)
