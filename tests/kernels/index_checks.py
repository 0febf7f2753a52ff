"""The index's searches against brute force, on awkward rows."""

import math
from typing import NamedTuple

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from gpu_unsup._core.device import Device
from gpu_unsup.kernels.index import Index, build_index
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.space import Space, space_of
from tests.samples import blobs


def _with(X, rows, values):
    X[rows] = values
    return X


KINDS = {
    "noise": lambda X, rng: rng.normal(size=X.shape),
    "blobs": lambda X, rng: X,
    "lattice": lambda X, rng: rng.integers(1, 5, X.shape) * 0.1,
    "duplicates": lambda X, rng: _with(X, rng.random(len(X)) < 0.7, X[0]),
    "outliers": lambda X, rng: _with(X, slice(3, None, 150), X[3::150] * 1e12),
    "offset": lambda X, rng: X + 1e5,
    "far_groups": lambda X, rng: X + 1e6 * rng.integers(0, 2, (len(X), 1)),
    "tiny": lambda X, rng: X * 1e-8,
    "globe": lambda X, rng: rng.uniform(-1, 1, X.shape) * [np.pi / 2, np.pi],
}


class Search(NamedTuple):
    """An index, queries for it, and the reduced distances between them, on the host."""

    device: Device
    index: Index
    queries: Space
    reduced: np.ndarray

    def limit(self, share):
        """One of the distances itself, so that some pairs lie exactly on the limit."""
        return float(np.quantile(self.reduced, share, method="lower"))

    def assert_reported(self, distances, reduced):
        report = {
            "euclidean": np.sqrt,
            "cosine": lambda r: r / 2,
            "haversine": lambda r: 2 * np.arcsin(np.minimum(np.sqrt(r) / 2, 1)),
        }.get(self.queries.metric, lambda r: r)
        exact = self.queries.metric in ("euclidean", "sqeuclidean", "manhattan", "chebyshev")
        assert_allclose(self.device.read(distances), report(reduced), rtol=0 if exact else 1e-13)


class Recipe(NamedTuple):
    kind: str
    n: int
    d: int
    dtype: str = "float64"
    metric: str = "euclidean"

    def __str__(self):
        return "-".join(map(str, self))

    def searches(self, device, n_new=37):
        """Of the index's own rows, and of new ones that include one of them and a far one."""
        rng = np.random.default_rng(self.n + self.d)
        X = KINDS[self.kind](blobs(self.n + n_new, self.d, k=6)[0], rng)
        X, new = X[: self.n].astype(self.dtype), X[self.n :]
        new[0] = X[-1]
        new[1] *= 1 if self.metric == "haversine" else 1e30
        space = space_of(_rows(X, device), self.metric)
        index = build_index(space)
        for queries in space, space_of(_rows(new, device), self.metric, meeting=space):
            points = (device.read(s.block(0, s.rows.shape[0])) for s in (queries, space))
            names = {"manhattan": "cityblock", "chebyshev": "chebyshev"}
            name = names.get(self.metric, "sqeuclidean")
            yield Search(device, index, queries, cdist(*points, name))


def _rows(X, device):
    return Rows(device.put(X), device, float(np.abs(X).max()))


def check_nearest(search, ks=(1, 7, 70)):
    device, index, queries, reduced = search
    for skip_own in {False, queries is index.space}:
        table = reduced + np.diag([np.inf] * len(reduced)) if skip_own else reduced
        order = np.argsort(table, axis=1, kind="stable")
        for k in {min(k, reduced.shape[1] - skip_own) for k in ks} - {0}:
            distances, rows = index.nearest(queries, k, skip_own=skip_own)
            assert device.read(rows).dtype == np.int64
            assert_array_equal(device.read(rows), order[:, :k])
            search.assert_reported(distances, np.take_along_axis(table, order[:, :k], 1))


def check_weigh_within(search):
    device, index, queries, reduced = search
    weights = np.random.default_rng(0).integers(-2, 6, reduced.shape[1]) / 4
    for limit in 0.0, search.limit(0.03), search.limit(0.6), float(np.finfo(float).max):
        within = reduced <= limit
        totals = index.weigh_within(queries, limit, device.put(weights), math.inf)
        assert_array_equal(device.read(totals), within @ weights)
        counts = device.read(index.weigh_within(queries, limit, None, 5.0))
        assert_array_equal(np.minimum(counts, 5), np.minimum(within.sum(1), 5))


def check_list_within(search):
    device, index, queries, reduced = search
    for limit in 0.0, search.limit(0.1):
        distances, rows, offsets = index.list_within(queries, limit)
        rows, offsets = device.read(rows), device.read(offsets)
        owners = np.repeat(np.arange(len(reduced)), np.diff(offsets))
        assert_array_equal((owners, rows[np.lexsort((rows, owners))]), np.nonzero(reduced <= limit))
        search.assert_reported(distances, reduced[owners, rows])


def check_connect(search):
    device, index, queries, reduced = search
    if queries is not index.space:
        return
    rng = np.random.default_rng(0)
    for share, kept in (0, 1), (0.004, 1), (0.02, 0.7), (0.15, 0.9), (1, 0.1), (0.5, 0):
        members, limit = rng.random(len(reduced)) < kept, search.limit(share)
        components = connected_components((reduced <= limit) & members & members[:, None])[1]
        lowest = np.unique(components, return_index=True)[1][components]
        found = index.connect(device.put(members), limit)
        assert_array_equal(device.read(found), np.where(members, lowest, -1))


def check_lowest_within(search):
    device, index, queries, reduced = search
    labels = np.maximum(np.random.default_rng(0).integers(-20, 30, reduced.shape[1], np.int32), -1)
    for limit in search.limit(0.01), search.limit(0.3):
        lowest = np.where((reduced <= limit) & (labels >= 0), labels, 99).min(1)
        found = index.lowest_within(queries, limit, device.put(labels))
        assert_array_equal(device.read(found), np.where(lowest == 99, -1, lowest))
    if queries is index.space:
        for among in labels % 3 == 0, labels == 99:
            found = index.lowest_within(queries, limit, device.put(labels), device.put(among))
            assert_array_equal(device.read(found), np.where(among & (lowest < 99), lowest, -1))


INDEX_CHECKS = {
    "nearest": check_nearest,
    "weigh_within": check_weigh_within,
    "list_within": check_list_within,
    "connect": check_connect,
    "lowest_within": check_lowest_within,
}
