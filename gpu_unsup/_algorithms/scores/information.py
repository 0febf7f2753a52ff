"""Mutual information from a contingency table, on the host, in nats."""

import math

import numpy as np

from gpu_unsup._algorithms.scores.contingency import Contingency
from gpu_unsup._core.blocks import row_blocks

_PAIRS_AT_ONCE = 2**12
_TERMS_AT_ONCE = 2**15
_NEGLIGIBLE = 1e-26  # Of the mode's probability. The next count's can be as little as 1e-9 of it.


def mutual_information(table: Contingency) -> float:
    first, second = table.sizes()
    n = first.sum()
    lifts = table.counts * n / (first[table.first] * second[table.second])
    return max(0.0, float((table.counts / n * np.log(lifts)).sum()))


def normalized_mutual_information(table: Contingency, average: str) -> float:
    first, second = table.sizes()
    if len(table.counts) == len(first) == len(second):
        return 1.0
    low, high = sorted((_entropy(first), _entropy(second)))
    if low == 0:
        return 0.0
    return min(1.0, mutual_information(table) / (low + _share(average, low, high) * (high - low)))


def adjusted_mutual_information(table: Contingency, average: str) -> float:
    """(MI - E[MI]) / (mean entropy - E[MI]).

    With tiny clusters all three are near log n and cancel. So it is computed from what the finer
    labelling leaves unknown of the coarser, H(coarse | fine) = H(coarse) - MI, whose terms have
    one sign.
    """
    sizes = table.sizes()
    if len(table.counts) == len(sizes[0]) == len(sizes[1]):
        return 1.0
    if 1 in map(len, sizes):
        return 0.0
    unknown = [
        float(_surprise(table.counts, size[clusters]).sum())
        for size, clusters in zip(sizes, (table.first, table.second), strict=True)
    ]
    fine, coarse = sizes if unknown[0] <= unknown[1] else sizes[::-1]
    by_chance = expected_surprise(fine, coarse)
    if by_chance == 0:  # Every row is alone, so any shuffle would agree as well.
        return 0.0
    gap = _share(average, _entropy(coarse), _entropy(fine)) * abs(unknown[0] - unknown[1])
    return (by_chance - min(unknown)) / (by_chance + gap)


def expected_surprise(given: np.ndarray, other: np.ndarray) -> float:
    """n H(other | given), averaged over all labellings with these cluster sizes.

    A cell's count is hypergeometric and depends only on its two sizes, of which n rows can make
    no more than sqrt(2n) different ones a side.
    """
    n = given.sum()
    (a, a_repeats), (b, b_repeats) = np.unique_counts(given), np.unique_counts(other)
    total = 0.0
    for start, stop in row_blocks(len(a) * len(b), _PAIRS_AT_ONCE):
        i, j = np.divmod(np.arange(start, stop), len(b))
        total += float((a_repeats[i] * b_repeats[j] * _mean_surprise(a[i], b[j], n)).sum())
    return total


def _mean_surprise(a: np.ndarray, b: np.ndarray, n: float) -> np.ndarray:
    """The mean of `_surprise(count, a)` for the overlap of random sets of a and b rows out of n.

    It walks outward from the mode by ratios of neighbouring probabilities. Those need no
    log-factorials, which would lose a digit for each of n's.
    """
    mode = np.clip((a + 1) * (b + 1) // (n + 2), a + b - n, np.minimum(a, b))
    mass, total = np.ones(len(a)), _surprise(mode, a)
    widest = int(12 + 4 * math.sqrt(mode.max()))
    for direction in (1, -1):
        live = np.flatnonzero(mode < np.minimum(a, b) if direction > 0 else mode > 0)
        count, weight = mode[live], np.ones(len(live))
        while len(live):
            a_live, b_live = a[live], b[live]
            steps = np.arange(1, 1 + min(widest, _TERMS_AT_ONCE // len(live)))
            counts = count + direction * steps[:, None]
            # P(c) / P(c - 1). The ratio taken is 0 at the edge of the support, and finite past it.
            c = counts if direction > 0 else counts + 1
            above, below = (a_live + 1 - c) * (b_live + 1 - c), c * (n - a_live - b_live + c)
            ratios = above / below if direction > 0 else below / above
            ratios[0] *= weight
            weights = np.cumprod(ratios, axis=0)
            mass[live] += weights.sum(axis=0)
            total[live] += (weights * _surprise(counts, a_live)).sum(axis=0)
            goes_on = weights[-1] > _NEGLIGIBLE
            live, count, weight = live[goes_on], counts[-1, goes_on], weights[-1, goes_on]
    return total / mass


def _surprise(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """part * log(whole / part): 0 for an empty part, and precise for one that is nearly all."""
    divisor = np.maximum(part, 1)
    return part * np.log1p((whole - divisor) / divisor)


def _entropy(sizes: np.ndarray) -> float:
    return float(_surprise(sizes, sizes.sum()).sum() / sizes.sum())


def _share(average: str, low: float, high: float) -> float:
    """How far the named average of two positive entropies lies from the lower to the higher."""
    geometric = 1 / (1 + math.sqrt(high / low))
    return {"min": 0.0, "geometric": geometric, "arithmetic": 0.5, "max": 1.0}[average]
