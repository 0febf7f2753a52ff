"""Merging clusters into one: in rounds while those pay, and then along chains.

Under these linkages, joining two clusters that are each other's nearest brings them no nearer to
any third. So such pairs may merge in any order, and only a cluster whose nearest has merged needs
a new search.
"""

import math

import numpy as np

from gpu_unsup._algorithms.hierarchy.chains import is_narrow_ward, merge_in_chains
from gpu_unsup._algorithms.hierarchy.clusters import Clusters, most_in_matrix
from gpu_unsup.kernels.chains import Merges

# These are in searches of one cluster among all. A chain makes a few for each merge, but one at a
# time and with no screen. A round has its index to build.
_WORTH_OF_A_MERGE = 64
_COST_OF_A_ROUND = 512
_COST_OF_A_NARROW_ROUND = 8192  # Its chain never leaves compiled code.
_WORTH_IN_A_MATRIX = 4
_SHARE_OF_FEW_LEFT = 0.4  # Rounds that have begun go on so far, if they pay well.


def merge_all(clusters: Clusters, names: np.ndarray) -> list[Merges]:
    """Every merge, in terms of the clusters' `names`."""
    merges: list[Merges] = []
    names = _merge_in_rounds(clusters, names, merges)
    return merges + merge_in_chains(clusters, names)


def _merge_in_rounds(clusters: Clusters, names: np.ndarray, merges: list[Merges]) -> np.ndarray:
    """Merge all reciprocal pairs at once. Returns the names that remain.

    When many clusters share one nearest, rounds would take cubic time. So they live on credit,
    which each merge earns and each measured pair spends.
    """
    stale, credit, most = np.arange(len(names)), math.inf, most_in_matrix()
    overhead = _COST_OF_A_NARROW_ROUND if is_narrow_ward(clusters) else _COST_OF_A_ROUND
    heights, partners = np.empty(len(names)), np.empty(len(names), np.int64)
    few = clusters.few * (_SHARE_OF_FEW_LEFT if len(names) > clusters.few else 1)
    while len(names) > min(few, most) and credit > 0:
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
        credit = min(credit, 2 * n * n) + earned - spent - overhead * n
        # A pooled matrix measures all pairs whenever it is made: rounds only shorten its chain.
        # Nor is there much else to save in a small one of Ward's.
        saved = _WORTH_IN_A_MATRIX * len(kept) * m * clusters.pairs_per_step
        may_stop = clusters.method != "ward" or len(names) <= clusters.few
        if may_stop and m <= most and spent > saved:
            break
    return names
