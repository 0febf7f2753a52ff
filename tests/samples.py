"""Small data sets, and ways to compare clusterings."""

import numpy as np
import scipy.sparse

COVARIANCE_TYPES = ("full", "tied", "diag", "spherical")


def blobs(n=300, d=5, k=4, spread=1.0, seed=0, dtype=np.float64):
    """Rows around `k` random points, and which point each belongs to."""
    rng = np.random.default_rng(seed)
    groups = rng.integers(0, k, n)
    X = rng.uniform(-10, 10, (k, d))[groups] + spread * rng.normal(size=(n, d))
    return X.astype(dtype), groups


def documents(n=200, d=400, seed=0):
    """CSR rows like TF-IDF's, with a word in common so that no distances tie."""
    rng = np.random.default_rng(seed)
    topics = rng.random((4, d)) ** 8
    X = rng.random((n, d)) * (rng.random((n, d)) < 0.3 * topics[rng.integers(0, 4, n)])
    X[:, 0] = rng.random(n)
    return scipy.sparse.csr_array(X / np.linalg.norm(X, axis=1, keepdims=True))


def assert_same_partition(first, second):
    pairs = set(zip(first.tolist(), second.tolist(), strict=True))
    assert len(pairs) == len(set(first.tolist())) == len(set(second.tolist()))
