"""A mixture's parameters from its moments, on each backend, against weighted rows and SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal

from gpu_unsup.kernels.maximising import Extremes, Mixture, as_gaussians, find_extremes, maximise
from gpu_unsup.kernels.mixture import Moments

COVARIANCE_TYPES = ("full", "tied", "diag", "spherical")
REG_COVAR = 0.01


def as_matrices(stored, k):
    matrices = stored if stored.ndim == 3 else stored[:, None] * np.eye(stored.shape[1])
    return np.broadcast_to(matrices, (k, *matrices.shape[1:]))


def maximised(device, X, shares, about, covariance_type, reg_covar):
    """On the host: the mixture, its shifts, its extremes and its heights."""
    gaps = X - about[:, None]
    second = np.einsum("nk,kni,knj->kij", shares, gaps, gaps)
    second = (second + second.mT) / 2
    if covariance_type != "full":
        second = second.sum(0)[None] if covariance_type == "tied" else np.linalg.diagonal(second)
    sums = shares.sum(axis=0), np.einsum("nk,kni->ki", shares, gaps), second.copy()
    moments = Moments(*map(device.put, sums))
    mixture, shifts = maximise(moments, device.put(about), covariance_type, reg_covar, device)
    extremes = Extremes(*device.read(find_extremes(mixture, shifts, device)))
    heights = None if extremes.collapsed.any() else as_gaussians(mixture, device).heights
    heights = heights if heights is None else device.read(heights)
    return Mixture(*map(device.read, mixture)), device.read(shifts), extremes, heights


def check_components(device, covariance_type, k, d):
    rng = np.random.default_rng([k, d])
    X, shares = 3 + rng.normal(size=(90, d)) * rng.uniform(1, 2, d), rng.random((90, k)) ** 4
    about = rng.normal(size=(k, d))
    mixture, shifts, extremes, heights = maximised(
        device, X, shares, about, covariance_type, REG_COVAR
    )

    weights = shares.sum(axis=0) / shares.sum()
    means = np.stack([np.average(X, axis=0, weights=own) for own in shares.T])
    matrices = np.stack([np.cov(X.T, aweights=own, ddof=0).reshape(d, d) for own in shares.T])
    variances = np.linalg.diagonal(matrices)
    stored = {
        "full": matrices,
        "tied": np.average(matrices, axis=0, weights=weights)[None],
        "diag": variances,
        "spherical": variances.mean(axis=1, keepdims=True).repeat(d, axis=1),
    }[covariance_type]
    matrices = as_matrices(stored, k) + REG_COVAR * np.eye(d)
    found, factors = as_matrices(mixture.covariances, k), as_matrices(mixture.factors, k)
    assert mixture.covariances.shape == stored.shape
    assert_allclose(mixture.weights, weights, rtol=1e-13)
    assert_allclose(mixture.means, means, rtol=1e-13)
    assert_allclose(shifts, means - about, atol=1e-13)
    assert_allclose(found, matrices, atol=1e-12)
    assert_array_equal(found, found.mT)
    assert_allclose(factors @ factors.mT, np.linalg.inv(matrices), atol=1e-9)

    peaks = [multivariate_normal(cov=matrix).logpdf(np.zeros(d)) for matrix in matrices]
    assert_allclose(heights, np.log(weights) + peaks, atol=1e-9)
    precisions = np.linalg.diagonal(np.linalg.inv(matrices))
    scales = 0, 1, np.linalg.diagonal(matrices), abs(means) / precisions**0.5, (means - about) ** 2
    assert_allclose(extremes, [(precisions * scale).max(axis=1) for scale in scales], rtol=1e-9)


def check_collapse(device, covariance_type):
    """The second of three components has equal rows, whose variance only rounding could raise."""
    rng = np.random.default_rng(0)
    for value in rng.uniform(1, 2, 5):
        X, about = rng.normal(size=(9, 35)), np.zeros((3, 35))
        X[3:6, 33:] = value
        X[3:6] = value if covariance_type == "spherical" else X[3:6]
        shares = np.eye(3).repeat(3, axis=0)
        mixture, _, extremes, _ = maximised(device, X, shares, about, covariance_type, 0.0)
        assert extremes.collapsed.tolist() == [0, 1, 0]
        assert not mixture.factors[1].any()


@pytest.mark.parametrize(("k", "d"), [(1, 1), (3, 2), (5, 37), (70, 3)])
@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
def test_parameters_are_those_of_the_weighted_rows(backend, covariance_type, k, d):
    with backend.device.active():
        check_components(backend.device, covariance_type, k, d)


@pytest.mark.parametrize("covariance_type", ["diag", "spherical"])
def test_a_variance_that_is_only_rounding_has_collapsed(backend, covariance_type):
    with backend.device.active():
        check_collapse(backend.device, covariance_type)


@pytest.mark.parametrize("covariance_type", ["full", "diag", "spherical"])
def test_an_empty_component_lies_at_the_origin_as_in_scikit_learn(backend, covariance_type):
    X, shares = np.random.default_rng(0).normal(size=(20, 3)), np.tile([1.0, 0.0], (20, 1))
    with backend.device.active():
        mixture, *_ = maximised(backend.device, X, shares, X[:2], covariance_type, REG_COVAR)
    assert mixture.weights[1] == pytest.approx(10 * np.finfo(float).eps / 20, abs=0, rel=1e-12)
    assert_array_equal(mixture.means[1], 0)
    assert_array_equal(as_matrices(mixture.covariances, 2)[1], REG_COVAR * np.eye(3))
