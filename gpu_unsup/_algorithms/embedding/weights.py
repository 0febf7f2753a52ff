"""From distances to weights that fall off over a bandwidth of each row's own."""

import math
from typing import NamedTuple

from gpu_unsup._core.device import Array, Device
from gpu_unsup._core.progress import Log
from gpu_unsup.kernels.affinities import decaying_weights

_LEAST_WIDTH = 1e-3  # Of the mean distance
_SAFE_TO_SQUARE = 1e100


class Memberships(NamedTuple):
    weights: Array  # float32 (m, k): exp(-max(distance - rho, 0) / sigma)
    sigmas: Array  # float64 (m,)
    rhos: Array  # float64 (m,)


def perplexity_weights(
    distances: Array, perplexity: float, device: Device, log: Log = None
) -> Array:
    """t-SNE's Gaussian weights, as float32. Each line sums to 1, and has this perplexity."""
    xp, farthest = device.xp, device.xp.max(distances, axis=1, keepdims=True)
    is_extreme = (farthest > _SAFE_TO_SQUARE) | ((farthest > 0) & (farthest < 1 / _SAFE_TO_SQUARE))
    units = xp.where(is_extreme, farthest, 1.0)
    if device.read(xp.any(is_extreme)):
        distances = distances / units
    nearest, no_floor = xp.min(distances, axis=1), device.full(distances.shape[0], 0, xp.float64)
    entropy = math.log(perplexity)
    weights, widths = decaying_weights(distances, nearest, no_floor, entropy, device, gaussian=True)
    if log:
        sigma = device.read(xp.mean(xp.sqrt(widths) * units[:, 0]))
        log(f"[t-SNE] Computed conditional probabilities for every row. Mean sigma: {sigma:.6g}")
    return weights


def fuzzy_weights(
    distances: Array, n_neighbors: int, local_connectivity: float, usual: float, device: Device
) -> Memberships:
    """UMAP's weights, which sum to log2(n_neighbors) in each ascending line.

    The nearest `local_connectivity` rows that are not at distance 0 have weight 1. Sigma is at
    least a thousandth of the line's sum over `n_neighbors`, or where rho is 0, of `usual`.
    """
    xp, (m, k) = device.xp, distances.shape
    n_zeros = xp.count_nonzero(distances == 0, axis=1)
    firsts = xp.arange(0, m * k, k, dtype=xp.int64, device=device.handle)

    def positive(rank: int) -> Array:
        """The rank-th distance above 0, counted from 1, or the last if there are fewer."""
        at = firsts + xp.minimum(n_zeros + (rank - 1), k - 1)
        return xp.take(xp.reshape(distances, (-1,)), at)

    whole = min(int(local_connectivity), k)
    below = positive(whole) if whole else 0.0
    rhos = below + (local_connectivity % 1) * (positive(whole + 1) - below)
    floors = _LEAST_WIDTH * xp.where(rhos > 0, xp.sum(distances, axis=1) / n_neighbors, usual)
    total = math.log2(n_neighbors)
    weights, sigmas = decaying_weights(distances, rhos, floors, total, device, gaussian=False)
    return Memberships(weights, sigmas, rhos)
