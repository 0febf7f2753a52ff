"""Awkward inputs for the primitives: shapes that fill no tile, and values that defeat a screen."""

from typing import NamedTuple

import numpy as np
import scipy.sparse

from gpu_unsup._core.intake import take_in
from gpu_unsup._core.matrix import map_arrays
from gpu_unsup.kernels.placing import within_range
from gpu_unsup.kernels.rows import Rows


class Case(NamedTuple):
    X: np.ndarray
    centers: np.ndarray  # float64
    weights: np.ndarray | None
    sparse: bool

    @property
    def every_weight(self):
        return np.ones(len(self.X)) if self.weights is None else self.weights

    def rows_on(self, device):
        values = take_in(scipy.sparse.csr_array(self.X) if self.sparse else self.X).values
        weights = None if self.weights is None else device.put(self.weights)
        # Twice the centres, to leave them room to move.
        rows = Rows(map_arrays(device.put, values), device, float(abs(self.X).max()), weights)
        return within_range(rows, 2 * self.centers)


def _plain(rng, n, d, k, dtype):
    return rng.normal(size=(n, d)), rng.normal(size=(k, d))


def _exact_ties(rng, n, d, k, dtype):
    centers = rng.integers(0, 3, (k, d)).astype(float)
    centers[-1] = centers[0]
    return rng.integers(0, 3, (n, d)).astype(float), centers


def _near_ties(rng, n, d, k, dtype):
    """Rows between two centres, off the midpoint by anything from 1e-2 to 1e-9 of the gap."""
    centers = rng.normal(size=(k, d))
    first = rng.integers(0, k, n)
    gap = centers[(first + 1) % k] - centers[first]
    nudge = rng.choice([-1, 1], (n, 1)) * 10 ** rng.uniform(-9, -2, (n, 1))
    return centers[first] + gap * (0.5 + nudge), centers


def _twin_centers(rng, n, d, k, dtype):
    """Pairs of centres that float32 cannot tell apart."""
    X, centers = _plain(rng, n, d, k, dtype)
    centers[1::2] = centers[: k - 1 : 2] + 1e-9 * rng.normal(size=(k // 2, d))
    return X, centers


def _offset(rng, n, d, k, dtype):
    X, centers = _near_ties(rng, n, d, k, dtype)
    offset = (1e4 if dtype == "float32" else 1.7e9) * rng.uniform(0.5, 1, d)
    return X + offset, centers + offset


def _far_groups(rng, n, d, k, dtype):
    """No one shift brings both halves near the origin."""
    X, centers = _plain(rng, n, d, k, dtype)
    for points in X, centers:
        points[::2] += 1e4 if dtype == "float32" else 1e9
    return X, centers


def _outliers(rng, n, d, k, dtype):
    X, centers = _near_ties(rng, n, d, k, dtype)
    X[0], X[n // 2, 0], centers[-1] = 1e14, -1e9, 3e13
    return X, centers


def _scaled(float32_factor, float64_factor):
    def make(rng, n, d, k, dtype):
        factor = float32_factor if dtype == "float32" else float64_factor
        return (factor * points for points in _near_ties(rng, n, d, k, dtype))

    return make


def _mixed_scales(rng, n, d, k, dtype):
    X, centers = _plain(rng, n, d, k, dtype)
    return (points * 10 ** rng.uniform(-6, 6, (len(points), 1)) for points in (X, centers))


def _duplicates(rng, n, d, k, dtype):
    centers = rng.normal(size=(k, d)).astype(dtype).astype(float)
    return centers[rng.integers(0, max(1, k // 2), n)], centers


def _large_columns(rng, n, d, k, dtype):
    """Like text beside a year and a timestamp: the expanded square cancels in every pair."""
    X, centers = _plain(rng, n, d, k, dtype)
    X *= rng.random(X.shape) < 0.2
    for points in X, centers:
        points[:, 0], points[:, -1] = 2020 + points[:, 0], 1.7e9
    return X, centers


def _zeros(rng, n, d, k, dtype):
    return np.zeros((n, d)), np.zeros((k, d))


KINDS = {
    "plain": _plain,
    "exact_ties": _exact_ties,
    "near_ties": _near_ties,
    "twin_centers": _twin_centers,
    "offset": _offset,
    "far_groups": _far_groups,
    "outliers": _outliers,
    "tiny": _scaled(1e-8, 1e-90),
    "huge": _scaled(1e13, 1e90),
    "beyond_float32": _scaled(1e30, 1e-30),
    "mixed_scales": _mixed_scales,
    "duplicates": _duplicates,
    "large_columns": _large_columns,
    "zeros": _zeros,
}


class Recipe(NamedTuple):
    kind: str
    n: int
    d: int
    k: int
    dtype: str
    sparse: bool = False

    def __str__(self):
        return f"{self.kind}-{self.n}x{self.d}-k{self.k}-{self.dtype}{'-csr' * self.sparse}"

    def make(self, seed=0):
        rng = np.random.default_rng([seed, self.n, self.d, self.k])
        X, centers = KINDS[self.kind](rng, self.n, self.d, self.k, self.dtype)
        if self.sparse and self.kind in ("plain", "exact_ties"):
            X = X * (rng.random(X.shape) < 0.2)
            X[self.n // 2] = 0
        weights = None
        if (self.n + self.d) % 2:
            weights = rng.integers(0, 4, self.n) * rng.uniform(0.5, 1, self.n)
            weights[-1] = 1
        return Case(X.astype(self.dtype), centers, weights, self.sparse)


DTYPES = ("float32", "float64")
_SHAPES = [
    (1, 1, 1),
    (2, 40, 5),
    (17, 1, 7),
    (131, 3, 64),
    (257, 8, 13),
    (129, 17, 130),
    (200, 33, 65),
    (128, 64, 64),
    (70, 131, 257),
    (35, 1030, 3),
    (2100, 5, 2),
]
RECIPES = [
    *(Recipe("plain", *shape, dtype) for shape in _SHAPES for dtype in DTYPES),
    *(
        Recipe(kind, *shape, dtype)
        for kind in list(KINDS)[1:]
        for shape in [(150, 2, 9), (140, 67, 21)]
        for dtype in DTYPES
    ),
    *(Recipe("plain", *shape, "float32", sparse=True) for shape in [(1, 1, 1), (90, 301, 37)]),
    Recipe("large_columns", 60, 301, 7, "float64", sparse=True),
    *(
        Recipe(kind, 60, 21, 7, "float64", sparse=True)
        for kind in ("plain", "exact_ties", "offset", "duplicates", "zeros")
    ),
]
