"""Trustworthiness against scikit-learn, and against a full stable sort where there are ties."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn import manifold as sklearn

from gpu_unsup import config_context, trustworthiness
from gpu_unsup.kernels.ranks import ranks_in_lines
from tests.samples import blobs


def places(values):
    return values.argsort(axis=1, kind="stable").argsort(axis=1)


def check_ranks(device, dtype=np.float32):
    rng = np.random.default_rng(0)
    values, columns = rng.integers(0, 9, (7, 75)).astype(dtype), rng.integers(0, 75, (7, 11))
    ranks = ranks_in_lines(device.put(values), device.put(columns), device)
    assert_array_equal(device.read(ranks), np.take_along_axis(places(values), columns, axis=1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_ranks_with_ties(backend, dtype):
    check_ranks(backend.device, dtype)


@pytest.mark.parametrize(
    ("metric", "prepare", "k"),
    [
        ("euclidean", np.asarray, 5),
        ("cosine", csr_array, 1),
        ("chebyshev", np.asarray, 39),
        ("precomputed", lambda X: cdist(X, X), 12),
    ],
)
def test_it_matches_scikit_learn(backend, metric, prepare, k):
    X, _ = blobs(80, 6, spread=5.0)
    arguments, options = (prepare(X), X[:, :2]), {"n_neighbors": k, "metric": metric}
    with config_context(working_memory=0.05):
        result = trustworthiness(*arguments, device=backend.option, **options)
    assert result == pytest.approx(sklearn.trustworthiness(*arguments, **options), abs=1e-14)


def test_ties_and_duplicates_go_by_index(backend):
    n, k = 60, 4
    X = np.random.default_rng(0).integers(0, 3, (n, 3)).astype(float)
    before, after = (places(cdist(Z, Z) - np.eye(n)) for Z in (X, X[:, :1]))
    excess = np.maximum(before[(after > 0) & (after <= k)] - k, 0).sum()
    result = trustworthiness(X, X[:, :1], n_neighbors=k, device=backend.option)
    assert result == pytest.approx(1 - 2 * excess / (n * k * (2 * n - 3 * k - 1)), abs=1e-14)
    assert trustworthiness(X, X, n_neighbors=k, device=backend.option) == 1


@pytest.mark.parametrize(
    ("embedded", "k", "message"),
    [
        (np.eye(10), 5, "less than n_samples / 2"),
        (np.eye(10), 0, "'n_neighbors' parameter"),
        (np.eye(9), 2, "X has 10 rows and X_embedded has 9"),
        (np.full((10, 2), np.nan), 2, "X_embedded contains NaN"),
    ],
)
def test_bad_input(embedded, k, message):
    with pytest.raises(ValueError, match=message):
        trustworthiness(np.eye(10), embedded, n_neighbors=k)
