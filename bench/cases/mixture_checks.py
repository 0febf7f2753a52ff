"""Plain, unfused EM on NumPy or CuPy: in float64 the judge of answers, in float32 a contestant."""

import math
from typing import Any, NamedTuple

import numpy as np

from bench.on_gpu import on_host

_BLOCK_VALUES = 2**26
_REG_COVAR = 1e-6


class Fit(NamedTuple):
    weights: Any
    means: Any
    covariances: Any  # (k, d, d), or for a diagonal mixture (k, d)


class Job(NamedTuple):
    X: Any
    start: Fit
    n_iter: int
    xp: Any = np

    @property
    def covariance_type(self) -> str:
        return "full" if self.start.covariances.ndim == 3 else "diag"

    @property
    def parameters(self) -> dict[str, Any]:
        """For an estimator with scikit-learn's interface."""
        weights, means, covariances = self.start
        is_full = self.covariance_type == "full"
        precisions = np.linalg.inv(covariances) if is_full else 1 / covariances
        return {
            "n_components": len(weights),
            "covariance_type": self.covariance_type,
            "weights_init": weights,
            "means_init": means.astype(self.X.dtype),
            "precisions_init": precisions.astype(self.X.dtype),
            "max_iter": self.n_iter,
            "tol": 0,
        }


def even_start(X: Any, k: int, covariance_type: str) -> Fit:
    """Equal weights, some rows for means, and the columns' variances."""
    sample = on_host(X[:: max(1, len(X) // 10_000)]).astype(np.float64)
    means = sample[np.random.default_rng(0).choice(len(sample), k, replace=False)]
    variances = np.tile(sample.var(axis=0) + _REG_COVAR, (k, 1))
    is_full = covariance_type == "full"
    return Fit(
        np.full(k, 1 / k), means, variances[:, None] * np.eye(X.shape[1]) if is_full else variances
    )


def _log_joints(X: Any, fit: Fit, xp: Any) -> Any:
    weights, means, covariances = fit
    if covariances.ndim == 2:
        precisions, log_determinants = 1 / covariances, xp.log(covariances).sum(axis=1)
        distances = (X * X) @ precisions.T - 2 * X @ (means * precisions).T
        distances += (means * means * precisions).sum(axis=1)
    else:
        roots = xp.linalg.cholesky(covariances)
        log_determinants = 2 * xp.log(xp.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)
        pairs = zip(means, xp.linalg.inv(roots), strict=True)
        distances = xp.stack([(((X - m) @ w.T) ** 2).sum(axis=1) for m, w in pairs], axis=1)
    return xp.log(weights) - (distances + log_determinants + X.shape[1] * math.log(2 * math.pi)) / 2


def _expectations(job: Job, fit: Fit, dtype: Any) -> Any:
    """For each block of rows: the rows, their log-densities and their responsibilities."""
    xp, step = job.xp, _BLOCK_VALUES // max(fit.means.shape)
    for start in range(0, len(job.X), step):
        X = job.X[start : start + step].astype(dtype, copy=False)
        joints = _log_joints(X, fit, xp)
        peak = joints.max(axis=1, keepdims=True)
        shares = xp.exp(joints - peak)
        mass = shares.sum(axis=1, keepdims=True)
        yield X, peak + xp.log(mass), shares / mass


def plain_em(job: Job, dtype: Any) -> Fit:
    xp = job.xp
    fit = Fit(*(xp.asarray(part, dtype) for part in job.start))
    is_full = job.covariance_type == "full"
    for _ in range(job.n_iter):
        counts, first, second = (xp.zeros_like(part) for part in fit)
        for X, _, shares in _expectations(job, fit, dtype):
            counts += shares.sum(axis=0)
            first += shares.T @ X
            second += xp.stack([r * X.T @ X for r in shares.T]) if is_full else shares.T @ (X * X)
        means = first / counts[:, None]
        if is_full:
            covariances = second / counts[:, None, None] - means[:, :, None] * means[:, None, :]
            covariances += _REG_COVAR * xp.eye(means.shape[1], dtype=dtype)
        else:
            covariances = second / counts[:, None] - means * means + _REG_COVAR
        fit = Fit(counts / counts.sum(), means, covariances)
    return fit


def perplexity(job: Job, fit: Fit) -> float:
    """exp of minus the mean log-likelihood per column: positive, so losses compare by ratio."""
    fit = Fit(*(job.xp.asarray(part).astype(np.float64) for part in fit))
    total = sum(float(logs.sum()) for _, logs, _ in _expectations(job, fit, np.float64))
    return math.exp(-total / job.X.size)


def em_perplexity(job: Job) -> float:
    return perplexity(job, plain_em(job, np.float64))
