"""Blocks of distances against SciPy's, for every metric and layout."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn import config_context
from sklearn.metrics.pairwise import haversine_distances, pairwise_distances

from gpu_unsup._algorithms.distances.blocks import distance_blocks
from gpu_unsup._core.device import CPU
from gpu_unsup._core.intake import take_in
from gpu_unsup._core.matrix import map_arrays, stored_values
from gpu_unsup._core.metric import TUNED, resolve_metric
from gpu_unsup.kernels.distances import distances_to_all
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.unit import unit_rows


def rows_on(device, X):
    return Rows(map_arrays(device.put, take_in(X).values), device, float(abs(X).max()))


def sample(n, d, seed=0, dtype=np.float64):
    """Values that pass for radians, about a third of them zero, and no blank row."""
    X = np.random.default_rng(seed).uniform(-1.5, 1.5, (n, d))
    X[:, 1:] *= abs(X[:, 1:]) > 0.5
    return X.astype(dtype)


def reference(X, Y, metric, **params):
    X, Y = X.astype(np.float64), Y.astype(np.float64)
    if metric == "haversine":
        return haversine_distances(X, Y)
    return cdist(X, Y, "cityblock" if metric == "manhattan" else metric, **params)


def joined(device, X, Y, metric, **params):
    """The whole matrix, from several blocks."""
    queries, rows = rows_on(device, X), None if Y is None else rows_on(device, Y)
    with config_context(working_memory=16 * 24 * (rows or queries).shape[0] / 2**20):
        blocks = distance_blocks(queries, rows, resolve_metric(metric, params), bytes_per_pair=0)
        starts, stops, parts = zip(*blocks, strict=True)
    assert len(parts) > 1
    assert (*starts, X.shape[0]) == (0, *stops)
    return np.concatenate([device.read(part) for part in parts])


def check_tiles(device, m, n, d, metric="euclidean", dtype=np.float32):
    X, Y = sample(m, d, 1, dtype), sample(n, d, 2, dtype)
    result = device.read(distances_to_all(rows_on(device, X), device.put(Y), metric))
    assert_allclose(result, reference(X, Y, metric), rtol=20 * np.finfo(dtype).eps)


def check_csr(device, metric="manhattan"):
    X, Y = sample(20, 9), sample(37, 9, 1)
    result = joined(device, csr_array(X), csr_array(Y), metric)
    assert_allclose(result, reference(X, Y, metric), rtol=1e-10)


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 70, 2), (131, 5, 40), (130, 261, 3), (7, 37, 19)])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_partial_tiles(backend, shape, metric):
    check_tiles(backend.device, *shape, metric)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_wide_rows_against_themselves_are_exactly_symmetric(dtype):
    X = sample(203, 700, dtype=dtype)
    rows = rows_on(CPU, X)
    result = distances_to_all(rows, rows.values)
    assert_array_equal(result, distances_to_all(rows, X.copy()))
    assert_array_equal(result, result.T)
    assert_allclose(result, cdist(X, X), rtol=30 * np.finfo(dtype).eps)


@pytest.mark.parametrize("d", [1, 5, 70])
@pytest.mark.parametrize("layout", [np.asarray, csr_array])
def test_unit_rows_of_any_length(backend, d, layout):
    device, X = backend.device, sample(9, d, dtype=np.float32)
    X *= np.float32([1, 0, 1e-30, 1e12, 1, 1, 1, 1, 0])[:, None]
    norms = np.linalg.norm(X.astype(np.float64), axis=1)
    expected = X / np.where(norms > 0, norms, 1)[:, None]
    for name in "float32", "float64":
        unit, lengths = unit_rows(rows_on(device, layout(X)), getattr(device.xp, name))
        values = device.read(stored_values(unit.values))
        assert values.dtype == name
        assert_allclose(
            values, expected[X != 0] if unit.is_sparse else expected, 4 * np.finfo(name).eps
        )
        assert_allclose(device.read(lengths), norms, 1e-15)


@pytest.mark.parametrize("metric", TUNED)
@pytest.mark.parametrize("layouts", ["dense dense", "csr csr", "csr dense", "dense csr"])
def test_tuned_metrics(backend, metric, layouts):
    d = 2 if metric == "haversine" else 11
    X, Y = sample(35, d, dtype=np.float32), sample(21, d, 1)
    given = [
        csr_array(a) if w == "csr" else a for a, w in zip((X, Y), layouts.split(), strict=True)
    ]
    expected = reference(X, Y, metric)
    assert_allclose(joined(backend.device, *given, metric), expected, rtol=1e-10, atol=1e-15)
    square = joined(backend.device, given[0], None, metric)
    assert_allclose(square, reference(X, X, metric), rtol=1e-5, atol=1e-7)
    assert not square.diagonal().any()


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("layout", [np.asarray, csr_array])
def test_close_rows_far_from_the_origin(backend, metric, layout):
    X = sample(30, 6)
    X[:, 0] += 1.7e12
    X[5] = X[4]
    result = joined(backend.device, layout(X), layout(X), metric)
    assert_allclose(result, reference(X, X, metric), rtol=1e-12)


@pytest.mark.parametrize("layout", [np.asarray, csr_array])
def test_a_blank_row_is_at_a_cosine_distance_of_one_from_all_others(backend, layout):
    X, Y = sample(25, 4), sample(20, 4, 1)
    X[[3, 22]] = 0
    for first, second in (X, Y), (Y, X), (X, None):
        result = joined(
            backend.device, layout(first), second if second is None else layout(second), "cosine"
        )
        assert_allclose(result, pairwise_distances(first, second, "cosine"), atol=1e-14)


@pytest.mark.parametrize(
    ("metric", "params"),
    [
        ("chebyshev", {}),
        ("minkowski", {"p": 3}),
        ("seuclidean", {}),
        ("mahalanobis", {}),
        ("hamming", {}),
        (lambda x, y, power: abs(x - y).sum() ** power, {"power": 0.5}),
    ],
)
def test_other_metrics_do_not_depend_on_the_blocks(backend, metric, params):
    X = sample(40, 5)
    expected = pairwise_distances(X, metric=metric, **params)
    assert_allclose(joined(backend.device, X, None, metric, **params), expected, rtol=1e-12)


def test_precomputed_blocks_are_the_input(backend):
    D = abs(sample(40, 9))
    assert_array_equal(joined(backend.device, D, sample(9, 2), "precomputed"), D)


@pytest.mark.parametrize(
    ("X", "metric", "message"),
    [
        (sample(20, 20), "precomputed", "Negative values"),
        (abs(sample(20, 3)), "precomputed", r"must have shape \(20, 20\)"),
        (csr_array(abs(sample(20, 20))), "precomputed", "must be dense"),
        (sample(20, 3), "euclidian", "Unknown metric 'euclidian'.*euclidean"),
        (np.vstack([sample(19, 3), np.ones(3)]), "correlation", "NaN between rows 0 and 19"),
        (sample(20, 3) @ sample(3, 4, 1), "mahalanobis", "singular"),
        (np.c_[sample(20, 3), np.full(20, 0.1)], "mahalanobis", "singular"),
        (sample(20, 20), "mahalanobis", "singular"),
        (90 * sample(20, 2), "haversine", "degrees"),
    ],
)
def test_bad_input(X, metric, message):
    with pytest.raises(ValueError, match=message):
        joined(CPU, X, None, metric)
