"""The block eigensolver against spectra that are known by construction."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpu_unsup._algorithms.eigen import Problem, largest_eigenpairs
from gpu_unsup._core.device import CPU

N, K = 120, 6
SPECTRA = {
    "decaying": 0.7 ** np.arange(N),
    "flat, so that it restarts": np.linspace(2, 1, N),
    "mostly negative": np.r_[3, 2, 1, 0.5, -np.linspace(1, 20, N - 4)],
    "repeated": np.r_[np.full(5, 2.0), np.linspace(1, 0, N - 5)],
    # The next values converge before rounding can bring in the copies that a narrow block lacks.
    "repeated, with others close": np.r_[2, 2, 2, 2, 1.9, 1.8, 1.7, 1.6, np.linspace(1, 0, N - 8)],
    "tiny": 1e-120 * 0.7 ** np.arange(N),
    "of low rank": np.r_[5.0, 1, np.zeros(N - 2)],
    "zero": np.zeros(N),
}


def solve(device, A, width, max_passes=500, start=None):
    A = device.put(A)
    problem = Problem(lambda V: A @ V, N, width, 0.0, device, device.xp.float64, tol=1e-10)
    return largest_eigenpairs(problem, K, max_passes, start=start)


@pytest.mark.parametrize("width", [2, 8])
@pytest.mark.parametrize("name", SPECTRA)
def test_it_finds_the_algebraically_largest(backend, name, width):
    spectrum, axes = SPECTRA[name], np.linalg.qr(np.random.default_rng(0).normal(size=(N, N)))[0]
    A, scale = axes * spectrum @ axes.T, np.abs(spectrum).max()
    values, vectors, converged = solve(backend.device, A, width)
    vectors = backend.device.read(vectors).T
    assert converged
    assert_allclose(values, spectrum[:K], atol=1e-12 * scale)
    assert_allclose(A @ vectors, vectors * values, atol=1e-10 * scale)
    assert_allclose(vectors.T @ vectors, np.eye(K), atol=1e-13)


@pytest.mark.parametrize("start", [np.zeros((N, 6)), np.ones((N, 6))])
def test_a_start_of_low_rank_is_filled_up(backend, start):
    device = backend.device
    found = solve(device, np.diag(SPECTRA["decaying"]), 6, start=device.put(start))
    assert_allclose(found.values, SPECTRA["decaying"][:K])


@pytest.mark.parametrize(("width", "max_passes"), [(8, 3), (2, 1), (4, 0)])
def test_it_says_when_it_ran_out_of_passes(backend, width, max_passes):
    found = solve(backend.device, np.diag(np.linspace(2, 1, N)), width, max_passes)
    assert not found.converged
    assert found.vectors.shape == (K, N)


@pytest.mark.parametrize(
    ("spectrum", "converges"), [(1 / np.arange(1, 901), True), (np.linspace(2, 1, 900), False)]
)
def test_it_may_give_up_early_but_only_where_it_would_fail(spectrum, converges):
    passes = []

    def operator(V):
        passes.append(V)
        return spectrum[:, None] * V

    problem = Problem(operator, 900, 8, 1e9, CPU, np.float64, tol=1e-10)
    assert largest_eigenpairs(problem, K, 20).converged == converges
    n_needed = len(passes)
    assert largest_eigenpairs(problem._replace(may_give_up=True), K, 20).converged == converges
    assert len(passes) - n_needed <= (n_needed if converges else 5)
