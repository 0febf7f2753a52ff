"""The block eigensolver against spectra that are known by construction."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpu_unsup._algorithms.eigen import largest_eigenpairs

N = 120
SPECTRA = {
    "decaying": 0.7 ** np.arange(N),
    "flat, so that it restarts": np.linspace(2, 1, N),
    "mostly negative": np.r_[3, 2, 1, 0.5, -np.linspace(1, 20, N - 4)],
    "repeated": np.r_[np.full(4, 2.0), np.linspace(1, 0, N - 4)],
    "of low rank": np.r_[5.0, 1, np.zeros(N - 2)],
    "zero": np.zeros(N),
}


def solve(device, A, start, max_passes=200):
    A = device.put(A)
    return largest_eigenpairs(
        lambda V: A @ V, device.put(start), 4, device, tol=1e-10, max_passes=max_passes
    )


@pytest.mark.parametrize("name", SPECTRA)
def test_it_finds_the_algebraically_largest(backend, name):
    rng, spectrum = np.random.default_rng(0), SPECTRA[name]
    axes = np.linalg.qr(rng.normal(size=(N, N)))[0]
    A, scale = axes * spectrum @ axes.T, np.abs(spectrum).max()
    values, vectors, converged = solve(backend.device, A, rng.normal(size=(N, 6)))
    vectors = backend.device.read(vectors)
    assert converged
    assert_allclose(values, spectrum[:4], atol=1e-12 * scale)
    assert_allclose(A @ vectors, vectors * values, atol=1e-10 * scale)
    assert_allclose(vectors.T @ vectors, np.eye(4), atol=1e-13)


@pytest.mark.parametrize("start", [np.zeros((N, 6)), np.ones((N, 6))])
def test_a_start_of_low_rank_is_filled_up(backend, start):
    found = solve(backend.device, np.diag(SPECTRA["decaying"]), start)
    assert_allclose(found.values, SPECTRA["decaying"][:4])


def test_it_says_when_it_ran_out_of_passes(backend):
    start = np.random.default_rng(0).normal(size=(N, 6))
    assert not solve(backend.device, np.diag(np.linspace(2, 1, N)), start, max_passes=3).converged
