"""Probabilistic PCA: a Gaussian with its own variance along each axis, and one along all others."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from gpu_unsup._algorithms.pca.centred import centred
from gpu_unsup._core.device import Array
from gpu_unsup.kernels.blocked import each_block
from gpu_unsup.kernels.rows import Rows

_EPS = np.finfo(np.float64).eps


class Gaussian(NamedTuple):
    """Host float64 arrays."""

    mean: np.ndarray  # (d,)
    directions: np.ndarray  # (k, d)
    variances: np.ndarray  # (k,), none below `noise`
    noise: float

    def covariance(self) -> np.ndarray:
        return self._matrix(self.variances, self.noise)

    def precision(self) -> np.ndarray:
        return self._matrix(*self.inverse_variances())

    def inverse_variances(self) -> tuple[np.ndarray, float]:
        """Along the axes, and along the other directions; 0 if there are none."""
        has_others = len(self.directions) < len(self.mean)
        if (has_others and not self.noise > 0) or not (self.variances > 0).all():
            raise np.linalg.LinAlgError(
                "The model's covariance is singular, so it has no precision or likelihood: the "
                "data does not vary in some direction, as when a column is constant or repeats "
                "others, or rows are fewer than columns. Fit with fewer n_components."
            )
        return 1 / self.variances, 1 / self.noise if has_others else 0.0

    def _matrix(self, along: np.ndarray, elsewhere: float) -> np.ndarray:
        matrix = (self.directions.T * (along - elsewhere)) @ self.directions
        matrix[np.diag_indices_from(matrix)] += elsewhere
        return matrix


def log_densities(rows: Rows, model: Gaussian) -> Array:
    """Float64 of shape (n,), for unchecked rows. It needs no d x d matrix."""
    device, xp, (k, d) = rows.device, rows.device.xp, model.directions.shape
    along, elsewhere = model.inverse_variances()
    log_volume = np.log(model.variances).sum() + ((d - k) * math.log(model.noise) if k < d else 0)
    height = -0.5 * float(log_volume + d * math.log(2 * math.pi))
    matrix, out = centred(rows, model.mean), device.empty(rows.shape[0], xp.float64)
    directions, weights = device.put(model.directions), device.put(along)

    def evaluate(start: int, stop: int) -> None:
        block = matrix.block(start, stop, xp.float64)
        scores = block @ directions.T
        distances = (scores * scores) @ weights
        if k < d:  # From what the axes leave, since a difference of squared lengths would cancel.
            block -= scores @ directions
            distances += xp.vecdot(block, block) * float(elsewhere)
        out[start:stop] = height - distances / 2

    with np.errstate(invalid="ignore"):
        each_block(device, evaluate, matrix.blocks())
    matrix.check_values()
    return out


def most_likely_rank(spectrum: np.ndarray, n: int) -> int:
    """The rank, from 1 to d - 1, of greatest evidence given all d eigenvalues of `n` rows.

    This is equation 30 of Minka, "Automatic choice of dimensionality for PCA" (2000), with its sums
    over pairs of eigenvalues accumulated from one rank to the next.
    """
    d, ranks = len(spectrum), np.arange(1, len(spectrum))
    if d == 1:
        return 1
    values = np.maximum(spectrum / spectrum[0], _EPS**2)
    noise = np.cumsum(values[::-1])[-2::-1] / (d - ranks)
    n_pairs = ranks * d - ranks * (ranks + 1) / 2

    def log_gaps(larger: np.ndarray, smaller: np.ndarray) -> float:
        return np.log(np.maximum(larger - smaller, _EPS * larger)).sum()

    inverses = 1 / values
    below = [log_gaps(values[r - 1], values[r:]) for r in ranks]
    among = [log_gaps(inverses[r - 1], inverses[: r - 1]) for r in ranks]
    to_noise = [log_gaps(1 / noise[r - 1], inverses[:r]) for r in ranks]
    curvature = np.cumsum(below) + np.cumsum(among) + (d - ranks) * to_noise + n_pairs * math.log(n)
    halves = (d - ranks + 1) / 2
    prior = np.cumsum(gammaln(halves) - halves * math.log(math.pi) - math.log(2))
    fit = -n / 2 * (np.cumsum(np.log(values[:-1])) + (d - ranks) * np.log(noise))
    volume = (n_pairs + ranks) / 2 * math.log(2 * math.pi) - (curvature + ranks * math.log(n)) / 2
    return int(np.argmax(np.where(spectrum[:-1] > 0, prior + fit + volume, -np.inf))) + 1
