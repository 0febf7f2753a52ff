"""Distances between two sets of wide rows, by way of their products."""

from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from gpu_unsup import config_context, pairwise_distances
from gpu_unsup.kernels.cuda import expanded


def measured(device, X, Y, metric="euclidean", most_share=1):
    """The distances, and whether they came from products."""
    with (
        patch.multiple(expanded, _LEAST_STEPS=0, _LEAST_POINTS=1, _MOST_SHARE_REPEATED=most_share),
        patch.object(expanded, "expanded_distances", wraps=expanded.expanded_distances) as route,
    ):
        distances = pairwise_distances(X, Y, metric=metric, device=device.name)
    return distances, route.called


def near_and_far(m, n, d, dtype):
    """Offset rows, with pairs that are equal or cancel by every amount, and an outlier each."""
    rng = np.random.default_rng(0)
    X, Y = rng.normal(100, 1, (m, d)), rng.normal(100, 1, (n, d))
    X[:20] = Y[-20:] + np.append(0, np.logspace(-5, 0, 19))[:, None] * rng.normal(size=(20, d))
    X[-1], Y[0] = 1e9 * X[-1], -1e6 * Y[0]
    return X.astype(dtype), Y.astype(dtype)


def check_against_float64(device, shape=(40, 37, 130), dtype=np.float32, metric="euclidean"):
    X, Y = near_and_far(*shape, dtype)
    distances, is_expanded = measured(device, X, Y, metric)
    assert is_expanded
    assert distances.dtype == dtype
    gaps = X.astype(np.longdouble)[:, None] - Y
    expected = np.square(gaps).sum(axis=2) ** (0.5 if metric == "euclidean" else 1)
    roundings = 10 if metric == "euclidean" else 20
    assert_allclose(distances, expected, rtol=roundings * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("shape", "metric"), [((135, 130, 129), "euclidean"), ((33, 21, 600), "sqeuclidean")]
)
def test_each_distance_is_right_relative_to_itself(gpu_backend, shape, metric, dtype):
    check_against_float64(gpu_backend.device, shape, dtype, metric)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_go_in_batches_within_working_memory(gpu_backend, dtype):
    with config_context(working_memory=0.08):
        check_against_float64(gpu_backend.device, (90, 37, 130), dtype)


def test_cosine_distances(gpu_backend):
    X, Y = np.random.default_rng(0).normal(size=(2, 30, 128)).astype(np.float32)
    distances, is_expanded = measured(gpu_backend.device, X, Y, "cosine")
    assert is_expanded
    assert_allclose(distances, cdist(X, Y, "cosine"), rtol=2e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_whole_numbers_stay_exact(gpu_backend, dtype):
    X, Y = np.random.default_rng(0).integers(1000, 1017, (2, 30, 128)).astype(dtype)
    distances, is_expanded = measured(gpu_backend.device, X, Y, "sqeuclidean")
    assert is_expanded
    assert_array_equal(distances, cdist(X, Y, "sqeuclidean"))


@pytest.mark.parametrize(("apart", "expands"), [(0, True), (100, False)])
def test_tight_clusters_take_direct_differences(gpu_backend, apart, expands):
    X, Y = np.random.default_rng(0).normal(size=(2, 30, 128)) + apart * (np.arange(30) % 3)[:, None]
    distances, is_expanded = measured(gpu_backend.device, X, Y, most_share=0.03)
    assert is_expanded == expands
    assert_allclose(distances, cdist(X, Y), rtol=1e-14)
