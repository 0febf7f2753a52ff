"""The eigenpairs of stored matrices, at sizes on both sides of each change of method."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpu_unsup.kernels.symmetric import top_eigenpairs

MATRICES = {
    "indefinite": lambda A: A + A.T,
    "of low rank": lambda A: A[:, :5] @ A[:, :5].T,
    "diagonal": lambda A: np.diag(A[0]),
    "with empty rows": lambda A: (A + A.T) * np.outer(*[np.arange(len(A)) % 7 > 0] * 2),
    "tiny": lambda A: 1e-200 * (A + A.T),
}


@pytest.mark.parametrize(("n", "k"), [(40, 3), (40, 40), (386, 130), (400, 400)])
@pytest.mark.parametrize("kind", MATRICES)
def test_the_largest_pairs(backend, kind, n, k):
    device, A = backend.device, MATRICES[kind](np.random.default_rng(n).normal(size=(n, n)))
    with device.active():
        values, vectors = top_eigenpairs(device.put(A), k, device)
        vectors, expected = device.read(vectors), np.linalg.eigvalsh(A)[::-1]
    assert_allclose(values, expected[:k], atol=1e-12 * expected[0])
    assert_allclose(A @ vectors, vectors * values, atol=1e-12 * expected[0])
    assert_allclose(vectors.T @ vectors, np.eye(k), atol=1e-11)
