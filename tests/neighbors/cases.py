"""Rows in each metric and layout, with their distances by SciPy in float64."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import cosine_distances, haversine_distances


class Case(NamedTuple):
    options: dict
    X: Any
    new: Any
    own_distances: np.ndarray
    new_distances: np.ndarray

    def radius(self, share):
        """It takes in about this share of the pairs, and is well clear of any distance."""
        values = np.unique(np.r_[self.own_distances.ravel(), self.new_distances.ravel()].round(9))
        above = np.searchsorted(values, np.quantile(self.own_distances, share) + 1e-8)
        return float(values[above - 1 : above + 1].mean())


def uphill(a, b):
    """A distance that is not symmetric."""
    return float(np.maximum(b - a, (a - b) / 4).sum())


def _grid(rng, n, dtype=np.float64):
    """Many ties, and some equal rows."""
    return rng.integers(0, 11, (n, 2)).astype(dtype)


def _words(rng, n):
    return rng.integers(1, 4, (n, 60)) * (rng.permuted(np.eye(1, 60).repeat(n, 0), axis=1) * 1.0)


def _directions(rng, n, d, density):
    """Some rows are all zeros."""
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < density)
    X[:, :2] = rng.normal(size=(n, 2))
    X[1::9] = 0
    return X


# The rows, the options, the reference, and the layout.
_RECIPES = {
    "euclidean": (_grid, {}, cdist, np.asarray),
    "float32": (lambda r, n: _grid(r, n, np.float32) + 5e6, {}, cdist, np.asarray),
    "wide": (lambda r, n: r.normal(size=(n, 40)), {}, cdist, np.asarray),
    "manhattan": (_grid, {"metric": "minkowski", "p": 1}, "cityblock", np.asarray),
    "cosine": (lambda r, n: _directions(r, n, 3, 1), {"metric": "cosine"}, None, np.asarray),
    "haversine": (
        lambda r, n: r.uniform(-1.5, 1.5, (n, 2)) * [1, 2],
        {"metric": "haversine"},
        haversine_distances,
        np.asarray,
    ),
    "correlation": (
        lambda r, n: r.normal(3, size=(n, 5)),
        {"metric": "correlation"},
        "correlation",
        np.asarray,
    ),
    "chebyshev": (_grid, {"metric": "chebyshev"}, "chebyshev", np.asarray),
    "callable": (_grid, {"metric": lambda a, b: abs(a - b).sum()}, "cityblock", np.asarray),
    "narrow csr": (_grid, {}, cdist, csr_array),
    "csr": (lambda r, n: _words(r, n) + _words(r, n), {}, cdist, csr_array),
    "csr cosine": (lambda r, n: _directions(r, n, 90, 0.01), {"metric": "cosine"}, None, csr_array),
    "precomputed": (_grid, {"metric": "precomputed"}, uphill, np.asarray),
    "graph": (_grid, {"metric": "precomputed"}, uphill, None),
}
NAMES = list(_RECIPES)


def stored_in_full(distances):
    """Zeros are stored too."""
    graph = csr_array(np.ones_like(distances))
    graph.data[:] = distances.ravel()
    return graph


def case(name, n=70, m=12, seed=0):
    draw, options, measure, layout = _RECIPES[name]
    X, new = np.split(draw(np.random.default_rng(seed), n + m), [n])
    measure = measure or cosine_distances
    if isinstance(measure, str) or measure is uphill:
        own, far = cdist(X, X, measure), cdist(new, X, measure)
    else:
        own, far = measure(X, X), measure(new, X)
    np.fill_diagonal(own, 0)
    if options.get("metric") == "precomputed":
        X, new, layout = own, far, layout or stored_in_full
    return Case(options, layout(X), layout(new), own, far)
