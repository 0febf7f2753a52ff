"""The pairwise functions against scikit-learn and SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn import metrics as sklearn

from gpu_unsup import (
    config_context,
    pairwise_distances,
    pairwise_distances_argmin,
    pairwise_distances_argmin_min,
)
from gpu_unsup._core.metric import TUNED
from tests.metrics.test_distance_blocks import reference, sample


@pytest.mark.parametrize("metric", [*TUNED, "chebyshev"])
@pytest.mark.parametrize("layout", [np.asarray, csr_array])
def test_float32_in_gives_float32_out(backend, metric, layout):
    X, Y = (sample(n, 2 if metric == "haversine" else 7, n, np.float32) for n in (40, 23))
    expected, options = reference(X, Y, metric), {"metric": metric, "device": backend.option}
    with config_context(working_memory=0.01):
        matrix = pairwise_distances(layout(X), Y, **options)
        closest, least = pairwise_distances_argmin_min(layout(X), Y, **options)
        turned = pairwise_distances_argmin(layout(X), Y, axis=0, **options)
    assert (matrix.dtype, least.dtype, closest.dtype) == (np.float32, np.float32, np.int64)
    assert_allclose(matrix, expected, rtol=1e-5, atol=1e-8)
    assert_allclose(least, expected.min(axis=1), rtol=1e-5, atol=1e-8)
    assert_array_equal(closest, expected.argmin(axis=1))
    assert_array_equal(turned, expected.argmin(axis=0))


@pytest.mark.filterwarnings("ignore:Data was converted to boolean")
@pytest.mark.parametrize(
    "options",
    [
        {"metric": "l2", "squared": True},
        {"metric": "cityblock"},
        {"metric": "jaccard"},
        {"metric": "dice"},
        {"metric": "correlation"},
        {"metric": "minkowski", "p": 1.5, "w": [1, 2, 3, 4]},
        {"metric": "seuclidean", "V": np.arange(1.0, 5)},
        {"metric": np.dot},  # Its diagonal is not zero.
    ],
)
def test_names_and_parameters_match_scikit_learn(options):
    X, Y = sample(12, 4), sample(5, 4, 1)
    for pair in (X,), (X, Y), (X[:1],):
        expected = sklearn.pairwise_distances(*pair, **options)
        assert_allclose(pairwise_distances(*pair, **options), expected, atol=1e-14)


def test_a_callable_gets_sparse_rows_as_they_are():
    X = sample(6, 4)
    result = pairwise_distances(csr_array(X), metric=lambda x, y: abs(x - y).sum() + x.nnz * y.nnz)
    counts = np.count_nonzero(X, axis=1)
    assert_allclose(result, reference(X, X, "manhattan") + np.outer(counts, counts))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_ties_go_to_the_lowest_row_and_equal_rows_are_at_zero(backend, metric):
    X = sample(20, 3, dtype=np.float32) + 100
    found = pairwise_distances_argmin_min(
        X, np.tile(X, (3, 1)), metric=metric, device=backend.option
    )
    assert_array_equal(found, [np.arange(20), np.zeros(20)])


@pytest.mark.parametrize("blank_rows", [[], [4]])
def test_closest_by_cosine_with_blank_rows(backend, blank_rows):
    X, Y = sample(20, 3), abs(sample(6, 3, 1))
    X[7] = Y[blank_rows] = 0
    expected = sklearn.pairwise_distances(X, Y, metric="cosine")
    closest, least = pairwise_distances_argmin_min(X, Y, metric="cosine", device=backend.option)
    assert_allclose(least, expected.min(axis=1), atol=1e-14)
    assert_allclose(expected[np.arange(20), closest], least, atol=1e-14)


def test_float32_rows_meet_ones_beyond_their_range(backend):
    X, Y = sample(9, 3, dtype=np.float32), 1e30 * sample(4, 3, 1, np.float32)
    assert_allclose(
        pairwise_distances(X, Y, device=backend.option), reference(X, Y, "euclidean"), 1e-6
    )


def test_precomputed_distances():
    distances, Y = abs(sample(7, 4)), np.ones((4, 1))
    assert_array_equal(pairwise_distances(distances, Y, "precomputed"), distances)
    closest = pairwise_distances_argmin(distances, Y, metric="precomputed")
    assert_array_equal(closest, distances.argmin(axis=1))


def test_device_arrays_in_give_device_arrays_out(gpu_backend):
    device, X = gpu_backend.device, sample(9, 3)
    result = pairwise_distances(device.put(X), X[:4])
    assert result.device == device.handle
    assert_allclose(device.read(result), reference(X, X[:4], "euclidean"))


@pytest.mark.parametrize(
    ("Y", "options", "message"),
    [
        (np.ones((2, 4)), {}, "X has 3 columns and Y has 4"),
        ([[1, np.inf, 1]], {}, "Y contains infinity"),
        (np.eye(3), {"axis": 0, "metric": "precomputed"}, "Transpose X"),
        (np.ones((2, 3)), {"axis": 2}, "'axis' parameter"),
        (np.ones((2, 3)), {"metric": "haversine"}, "only valid in 2 dimensions"),
    ],
)
def test_bad_input(Y, options, message):
    with pytest.raises(ValueError, match=message):
        pairwise_distances_argmin_min(np.eye(3), Y, **options)


def test_a_parameter_that_the_metric_lacks_is_named():
    with pytest.raises(ValueError, match=r"'canberra' does not take the parameters \['colour'\]"):
        pairwise_distances(np.eye(3), metric="canberra", colour=2)


def test_wide_rows_among_themselves_fill_both_triangles(backend):
    X = np.random.default_rng(0).normal(size=(530, 48)).astype(np.float32)
    assert_allclose(
        pairwise_distances(X, device=backend.option), reference(X, X, "euclidean"), rtol=1e-6
    )


@pytest.mark.parametrize("metric", ["canberra", "chebyshev", "braycurtis", "seuclidean"])
def test_patches_of_scipys_metrics_keep_its_bits(metric):
    X = np.random.default_rng(0).random((600, 5))
    options = {"V": X.var(axis=0)} if metric == "seuclidean" else {}
    for first, second in (X, X), (X[:300], X), (X[:1], X), (X, X[:2]):
        found = pairwise_distances(first, second, metric, device="cpu", **options)
        assert_array_equal(found, cdist(first, second, metric, **options))


@pytest.mark.parametrize(("metric", "name"), [("seuclidean", "V"), ("mahalanobis", "VI")])
def test_a_parameter_of_none_is_estimated_from_all_the_rows(metric, name):
    X = np.random.default_rng(0).random((600, 3))
    found = pairwise_distances(X, metric=metric, device="cpu", **{name: None})
    assert_allclose(found, squareform(pdist(X, metric)))


def test_correlation_of_rows_too_small_to_square(backend):
    X = np.random.default_rng(0).random((4, 5))
    scaled = X * [[1], [1e-160], [1e-170], [1e90]]
    found = pairwise_distances(scaled, metric="correlation", device=backend.option)
    assert_allclose(found, cdist(X, X, "correlation"), atol=1e-14)


def test_correlation_far_from_the_origin(backend):
    X = np.random.default_rng(0).integers(0, 99, (40, 7)).astype(float)
    found = pairwise_distances(X + 1e12, X[:9], "correlation", device=backend.option)
    assert_allclose(found, cdist(X, X[:9], "correlation"), atol=1e-14)
    X[3] = 2
    found = pairwise_distances(X[:2], X, "correlation", device=backend.option)
    assert_array_equal(np.isnan(found).nonzero()[1], [3, 3])


@pytest.mark.parametrize("offset", [0, 1e9])
def test_wide_float64_rows_that_nearly_coincide(offset):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(301, 70)) + offset
    X[200:220] = X[:20] + np.logspace(-12, 0, 20)[:, None] * rng.normal(size=(20, 70))
    X[-1] = X[7]
    square, oblong = (pairwise_distances(X, Y, device="cpu") for Y in (None, X[3:].copy()))
    assert_allclose(square, cdist(X, X), rtol=1e-12)
    assert_array_equal(square, square.T)
    assert_array_equal(square[-1], square[7])
    assert_array_equal(oblong, square[:, 3:])
    whole = (9 * X).round()
    found = pairwise_distances(whole, metric="sqeuclidean", device="cpu")
    assert_array_equal(found, cdist(whole, whole, "sqeuclidean"))
