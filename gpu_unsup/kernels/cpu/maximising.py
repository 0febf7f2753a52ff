"""The CPU bodies of `kernels.maximising`."""

import math

import numpy as np

from gpu_unsup._core.device import Device
from gpu_unsup.kernels.cpu.compiling import frozen, kernel
from gpu_unsup.kernels.maximising import EMPTY_COUNT, NEARLY_EMPTY, OVERSHOOT, Extremes, Mixture
from gpu_unsup.kernels.mixture import LARGEST_DISTANCE, Moments


def _divisors(counts: np.ndarray) -> np.ndarray:
    return np.where(counts < NEARLY_EMPTY, counts + EMPTY_COUNT, counts)


def _diagonals(matrices: np.ndarray) -> np.ndarray:
    return matrices if matrices.ndim == 2 else matrices.diagonal(axis1=1, axis2=2)


def locate(moments: Moments, about: np.ndarray, device: Device) -> tuple[np.ndarray, ...]:
    counts, first, _ = moments
    shifts = first / np.where(counts > 0, counts, 1.0)[:, None]
    means = (about + shifts) * (counts / _divisors(counts))[:, None]
    weights = counts + EMPTY_COUNT
    return weights / weights.sum(), means, shifts


def variances(
    moments: Moments,
    about: np.ndarray,
    shifts: np.ndarray,
    pooled: bool,
    reg_covar: float,
    device: Device,
) -> tuple[np.ndarray, np.ndarray]:
    counts, first, second = moments.counts[:, None], *moments[1:]
    divisors, variances = _divisors(counts), second - first * OVERSHOOT * shifts
    if (counts < NEARLY_EMPTY).any():  # The count that was added lies at the origin.
        centers = about + shifts
        variances += (divisors - counts) * (centers * (counts / divisors)) * centers
    variances /= divisors
    variances += reg_covar
    distinct = variances.mean(axis=1, keepdims=True) if pooled else variances
    alive = (distinct > 0).all(axis=1, keepdims=True)
    factors = 1 / np.sqrt(np.where(alive, distinct, np.inf))
    if pooled:
        return distinct.repeat(shifts.shape[1], axis=1), factors.repeat(shifts.shape[1], axis=1)
    return variances, factors


def covariances(
    moments: Moments, shifts: np.ndarray, tied: bool, reg_covar: float, device: Device
) -> np.ndarray:
    counts, first, second = moments.counts, moments.first * OVERSHOOT, moments.second
    if tied:
        between, divisors = (first.T @ shifts)[None], counts.sum(keepdims=True)
    else:
        between, divisors = first[:, :, None] * shifts[:, None, :], _divisors(counts)
    covariances = second - (between + between.mT) / 2
    covariances /= divisors[:, None, None]
    covariances += reg_covar * np.eye(shifts.shape[1])
    return covariances


def heights(mixture: Mixture, device: Device) -> np.ndarray:
    weights, d = mixture.weights, mixture.means.shape[1]
    log_determinants = np.log(_diagonals(mixture.factors)).sum(axis=1)
    heights = np.log(np.where(weights > 0, weights, 1.0)) + log_determinants
    heights -= d / 2 * math.log(2 * math.pi)
    return np.where(weights > 0, heights, -LARGEST_DISTANCE["float64"])


@kernel
def _raise_extremes(
    means: np.ndarray,
    variances: np.ndarray,
    precisions: np.ndarray,
    shifts: np.ndarray,
    extremes: np.ndarray,
) -> None:
    for component in range(means.shape[0]):
        matrix = component % precisions.shape[0]
        for column in range(means.shape[1]):
            precision, shift = precisions[matrix, column], shifts[component, column]
            own = (
                0.0 if precision > 0 else 1.0,
                precision,
                variances[matrix, column] * precision,
                abs(means[component, column]) * math.sqrt(precision),
                shift * shift * precision,
            )
            for i in range(len(own)):
                extremes[i, component] = max(extremes[i, component], own[i])


def extremes(
    mixture: Mixture, precisions: np.ndarray, shifts: np.ndarray | None, device: Device
) -> np.ndarray:
    means, variances = mixture.means, _diagonals(mixture.covariances)
    tables = means, variances, precisions, np.zeros(means.shape) if shifts is None else shifts
    extremes = np.zeros((len(Extremes._fields), len(means)))
    _raise_extremes(*(frozen(np.ascontiguousarray(table)) for table in tables), extremes)
    return extremes
