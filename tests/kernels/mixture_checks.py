"""Cases, naive float64 references and one check for each of the mixture primitives' contracts."""

from typing import NamedTuple

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

from gpu_unsup.kernels.mixture import (
    LARGEST_DISTANCE,
    Gaussians,
    mixture_passes,
    precision_factors,
)
from gpu_unsup.kernels.rows import Rows

STRUCTURES = ("full", "tied", "diag")
# The rows' dtype, and whether to work in float64 regardless.
PRECISIONS = (("float32", False), ("float32", True), ("float64", False))


class MixtureCase(NamedTuple):
    X: np.ndarray
    weights: np.ndarray | None
    gaussians: Gaussians
    structure: str
    precise: bool

    @property
    def working_dtype(self):
        return np.dtype(np.float64 if self.precise else self.X.dtype)

    @property
    def about(self):
        return (self.gaussians.means + 0.25).astype(np.float32).astype(np.float64)

    def on(self, device):
        """The passes and the Gaussians."""
        weights = None if self.weights is None else device.put(self.weights)
        rows = Rows(device.put(self.X), device, float(abs(self.X).max()), weights)
        passes = mixture_passes(rows, len(self.about), self.structure, precise=self.precise)
        return passes, Gaussians(*map(device.put, self.gaussians))


class MixtureRecipe(NamedTuple):
    kind: str  # "overlapping", "separate", "twins", "weightless", "far_row" or "round"
    n: int
    d: int
    k: int
    structure: str
    dtype: str
    precise: bool

    def __str__(self):
        shape = f"{self.n}x{self.d}-k{self.k}"
        return f"{self.kind}-{shape}-{self.structure}-{self.dtype}{'-precise' * self.precise}"

    def make(self):
        n, d, k = self.n, self.d, self.k
        rng = np.random.default_rng([n, d, k])
        means = rng.normal(size=(k, d)) * (8 if self.kind == "separate" else 1.5 / np.sqrt(d))
        X = means[rng.integers(0, k, n)] + rng.normal(size=(n, d))
        m = 1 if self.structure == "tied" else k
        factors = np.exp(rng.normal(size=(m, d)) / (2 * np.sqrt(d)))
        if self.kind == "round":
            factors[:] = factors[:, :1]
        if self.structure != "diag":
            factors = np.triu(rng.normal(size=(m, d, d)) / d, 1) + factors[:, None] * np.eye(d)
        heights = rng.normal(size=k) - d
        if self.kind == "twins":
            means[-1], factors[-1], heights[[0, -1]] = means[0], factors[0], 2 - d
        if self.kind == "weightless":
            heights[0] = -LARGEST_DISTANCE["float64"]
        if self.kind == "far_row":
            X[n // 2] = 1e4 * rng.normal(size=d)
        weights = None
        if (n + d) % 2:
            weights = rng.integers(0, 4, n) + np.r_[np.zeros(n - 1), 0.5]
            weights /= weights.mean()
        gaussians = Gaussians(means, factors, heights)
        return MixtureCase(X.astype(self.dtype), weights, gaussians, self.structure, self.precise)


_SHAPES = [
    (1, 1, 1),
    (300, 2, 3),
    (257, 7, 17),
    (70, 16, 5),
    (90, 33, 2),
    (45, 3, 131),
    (20, 131, 3),
]
MIXTURE_RECIPES = [
    MixtureRecipe(kind, *shape, structure, *precision)
    for kind, shapes in [
        ("overlapping", _SHAPES),
        *((kind, [(140, 9, 6)]) for kind in ("separate", "twins", "weightless", "far_row")),
    ]
    for shape in shapes
    for structure in STRUCTURES
    for precision in PRECISIONS
] + [MixtureRecipe("round", 270, 300, 7, "diag", *precision) for precision in PRECISIONS]


def reference_distances(case):
    means, factors, _ = case.gaussians
    factors = np.broadcast_to(factors, (len(means), *factors.shape[1:]))
    matrices = (np.diag(factor) if factor.ndim == 1 else factor for factor in factors)
    whitened = ((case.X - mean) @ matrix for mean, matrix in zip(means, matrices, strict=True))
    return np.stack([(rows**2).sum(axis=1) for rows in whitened], axis=1)


def reference_evaluation(case):
    """Log-joints, log-densities, responsibilities, and the error allowed in each row's logs."""
    distances = reference_distances(case)
    joints = case.gaussians.heights - distances / 2
    densities = logsumexp(joints, axis=1)
    scale = 10 + distances.min(axis=1) + abs(densities) + abs(case.X).sum(axis=1)
    slack = 16 * np.finfo(case.working_dtype).eps * scale
    return joints, densities, np.exp(joints - densities[:, None]), slack


def reference_moments(case, shares, about, transform=np.asarray):
    shares = shares if case.weights is None else shares * case.weights[:, None]
    gaps = [transform(case.X - point) for point in about]
    first = np.stack([share @ gap for share, gap in zip(shares.T, gaps, strict=True)])
    second = np.stack([share * gap.T @ gap for share, gap in zip(shares.T, gaps, strict=True)])
    if case.structure == "diag":
        second = np.linalg.diagonal(second)
    elif case.structure == "tied":
        second = second.sum(axis=0, keepdims=True)
    return shares.sum(axis=0), first, second


def assert_moments(device, result, case, shares, share_errors=0.0):
    expected = reference_moments(case, shares, case.about)
    errors = share_errors + 40 * np.finfo(case.working_dtype).eps * shares
    allowed = reference_moments(case, errors, case.about, abs)
    for got, want, slack in zip(map(device.read, result), expected, allowed, strict=True):
        assert (got.dtype, got.shape) == (np.float64, want.shape)
        assert np.all(abs(got - want) <= slack)
    if case.structure != "diag":
        assert_array_equal(got, got.mT)


def check_evaluate(device, case):
    passes, gaussians = case.on(device)
    joints, densities, shares, slack = reference_evaluation(case)
    logs, labels, probabilities = (
        device.read(passes.evaluate(gaussians, output))
        for output in ("log_densities", "labels", "responsibilities")
    )
    assert (logs.dtype, labels.dtype, probabilities.dtype) == (np.float64, np.int64, case.X.dtype)
    assert np.all(abs(logs - densities) <= slack)
    assert np.all(joints[np.arange(len(labels)), labels] >= joints.max(axis=1) - 2 * slack)
    is_first_of_equals = [(joints[:, :j] != joints[:, [j]]).any(axis=0).all() for j in set(labels)]
    assert all(is_first_of_equals)
    rounding = np.finfo(case.X.dtype).eps
    errors = shares * (slack[:, None] * (2 - np.log(shares + 1e-300)) + rounding) + 1e-37
    assert np.all(abs(probabilities - shares) <= errors)
    assert_allclose(probabilities.sum(axis=1, dtype=np.float64), 1, rtol=40 * rounding)


def check_expect(device, case):
    passes, gaussians = case.on(device)
    _, densities, shares, slack = reference_evaluation(case)
    weights = np.ones(len(case.X)) if case.weights is None else case.weights
    errors = shares * slack[:, None] * (2 - np.log(shares + 1e-300)) + 1e-37
    for cutoff in 0.0, 1e-3:  # The second is far larger than in use, so that skipping shows.
        cutoffs = cutoff * (np.arange(len(case.about)) % 2)
        moments, total = passes.expect(gaussians, device.put(case.about), device.put(cutoffs))
        may_skip = shares * (1 + reference_distances(case)) < 1.01 * cutoffs
        assert_moments(device, moments, case, shares, errors + shares * may_skip)
        assert device.read(total).shape == (1,)
        assert abs(device.read(total)[0] - weights @ densities) <= weights @ slack


def check_weigh(device, case):
    passes, (n, k) = case.on(device)[0], (len(case.X), len(case.about))
    shares = np.random.default_rng(0).random((n, k)) ** 4
    shares[: n // 3] = shares[n - n // 5 :] = 0
    given = device.put(shares[n // 3 : n - n // 5])
    assert_moments(device, passes.weigh(n // 3, given, device.put(case.about)), case, shares)


def check_weigh_labels(device, case):
    passes, k = case.on(device)[0], len(case.about)
    labels = np.random.default_rng(0).integers(k // 3, k, len(case.X)).astype(np.int32)
    moments = passes.weigh_labels(device.put(labels), device.put(case.about))
    assert_moments(device, moments, case, np.eye(k)[labels])


MIXTURE_CHECKS = {
    "evaluate": check_evaluate,
    "expect": check_expect,
    "weigh": check_weigh,
    "weigh_labels": check_weigh_labels,
}


def check_precision_factors(device, m, d):
    rng = np.random.default_rng([m, d])
    roots = rng.normal(size=(m, d, 2 * d + 3))
    scales = 10 ** rng.uniform(-8, 8, (m, d))
    correlations = roots @ roots.mT
    covariances = correlations * (scales[:, :, None] * scales[:, None, :])
    singular = np.arange(m) % 3 == 1
    covariances[singular, -1], covariances[singular, :, -1] = 0, 0
    if m > 4 and d > 1:  # Not exactly singular, but to rounding.
        covariances[4] = np.full((d, d), 0.1) + 3e-17 * np.eye(d)

    factors = device.read(precision_factors(device.put(covariances), device))
    assert not factors[singular].any()
    assert not np.tril(factors, -1).any()
    expected = np.linalg.inv(np.linalg.cholesky(correlations)).mT
    assert_allclose((factors * scales[:, :, None])[~singular], expected[~singular], atol=1e-12)
