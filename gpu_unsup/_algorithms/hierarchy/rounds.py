"""Merging clusters into one: in rounds while those pay, and then along chains.

Under these linkages, joining two clusters that are each other's nearest brings them no nearer to
any third. So such pairs may merge in any order, and only a cluster whose nearest has merged needs
a new search.
"""

import math

import numpy as np

from gpu_unsup._algorithms.hierarchy.clusters import Clusters, most_in_matrix
from gpu_unsup.kernels.chains import FEWEST_LINES, NONE, Merges, follow_chain, new_chain

# These are in searches of one cluster among all. A chain makes a few for each merge, but one at a
# time and with no screen. A round has its index to build.
_WORTH_OF_A_MERGE = 64
_COST_OF_A_ROUND = 256
_WORTH_IN_A_MATRIX = 4
_MOST_LINES = 256  # Each merge writes to all of them.


def merge_all(clusters: Clusters, names: np.ndarray) -> list[Merges]:
    """Every merge, in terms of the clusters' `names`."""
    most = most_in_matrix()
    merges: list[Merges] = []
    names = _merge_in_rounds(clusters, names, most, merges)
    if len(names) > most:
        names = _merge_in_chains(clusters, names, most, merges)
    last = merge_by_matrix(clusters.matrix(), clusters.sizes, clusters.method)
    return [*merges, _named(last, names)]


def merge_by_matrix(heights: np.ndarray, sizes: np.ndarray, method: str) -> Merges:
    """Only the upper triangle is read, and all is overwritten."""
    chain = new_chain(heights, sizes)
    follow_chain(chain, method, len(sizes) - 1)
    return chain.merges


def _merge_in_rounds(
    clusters: Clusters, names: np.ndarray, most: int, merges: list[Merges]
) -> np.ndarray:
    """Merge all reciprocal pairs at once. Returns the names that remain.

    When many clusters share one nearest, rounds would take cubic time. So they live on credit,
    which each merge earns and each measured pair spends.
    """
    stale, credit = np.arange(len(names)), math.inf
    heights, partners = np.empty(len(names)), np.empty(len(names), np.int64)
    while len(names) > min(clusters.few, most) and credit > 0:
        m, n, measured = len(names), clusters.n_points, clusters.pairs_measured
        heights[stale], partners[stale] = clusters.nearest(stale)
        own = np.arange(m)
        (kept,) = np.nonzero((partners[partners] == own) & (own < partners))
        gone = partners[kept]
        merges.append(Merges(names[kept], names[gone], heights[kept]))

        has_merged, is_live = np.zeros(m, bool), np.ones(m, bool)
        has_merged[kept], has_merged[gone], is_live[gone] = True, True, False
        (live,) = np.nonzero(is_live)
        clusters.merge(kept, gone)
        clusters.keep(live)
        names, heights, partners = names[live], heights[live], partners[live]
        # Among ties, old partners can form a cycle. Searching anew breaks it.
        (stale,) = np.nonzero(has_merged[partners] | (len(kept) == 0))
        partners = (np.cumsum(is_live) - 1)[partners]

        spent = clusters.pairs_measured - measured
        earned = _WORTH_OF_A_MERGE * len(kept) * n * n / m
        credit = min(credit, 2 * n * n) + earned - spent - _COST_OF_A_ROUND * n
        # A pooled matrix measures all pairs whenever it is made: rounds only shorten its chain.
        if clusters.method != "ward" and m <= most and spent > _WORTH_IN_A_MATRIX * len(kept) * m:
            break
    return names


def _merge_in_chains(
    clusters: Clusters, names: np.ndarray, most: int, merges: list[Merges]
) -> np.ndarray:
    """Follow chains until `most` clusters remain, keeping the lines of the largest ones."""
    m, n_applied, wanted = len(names), 0, 0
    n_lines = min(max(FEWEST_LINES, most * most // m), _MOST_LINES)
    chain = new_chain(np.empty((n_lines, m)), clusters.sizes)
    while wanted != NONE:
        wanted = follow_chain(chain, clusters.method, m - most)
        for at in range(n_applied, n_applied := int(chain.progress[1])):
            clusters.merge(chain.merges.kept[at : at + 1], chain.merges.gone[at : at + 1])
        if wanted != NONE:
            line = clusters.heights(np.array([wanted]))
            chain.lines[chain.places[wanted]] = clusters.device.read(line)[0]
    merges.append(_named(Merges(*(column[:n_applied] for column in chain.merges)), names))
    (live,) = np.nonzero(chain.sizes > 0)
    clusters.keep(live)
    return names[live]


def _named(merges: Merges, names: np.ndarray) -> Merges:
    return Merges(names[merges.kept], names[merges.gone], merges.heights)
