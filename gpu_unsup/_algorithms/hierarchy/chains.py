"""Merging one pair at a time, along chains of nearest neighbours."""

from collections import Counter
from typing import TypeGuard

import numpy as np

from gpu_unsup._algorithms.hierarchy.clusters import Clusters, Ward, are_few, most_in_matrix
from gpu_unsup.kernels.chains import (
    FEWEST_LINES,
    NONE,
    Chain,
    Merges,
    chain_of_centroids,
    follow_chain,
    new_chain,
)

_MOST_LINES = 256  # Each must learn of every merge.
_LINES_PER_GUESS = 4
_NARROW = 16


def is_narrow_ward(clusters: Clusters) -> TypeGuard[Ward]:
    """Whether a line of heights is cheaper to measure again than to keep up to date."""
    return isinstance(clusters, Ward) and clusters.centroids.shape[1] <= _NARROW


def merge_in_chains(clusters: Clusters, names: np.ndarray) -> list[Merges]:
    """Every merge, in terms of the clusters' `names`."""
    if is_narrow_ward(clusters) and not are_few(len(names)):
        return _merge_centroids(clusters, names)
    merges = []
    if len(names) > most_in_matrix():
        chain = _follow_until_matrix_fits(clusters)
        merges.append(_named(_made(chain), names))
        (live,) = np.nonzero(chain.sizes > 0)
        del chain
        clusters.keep(live)
        names = names[live]
    last = merge_by_matrix(clusters.matrix(), clusters.sizes, clusters.method)
    return [*merges, _named(last, names)]


def merge_by_matrix(heights: np.ndarray, sizes: np.ndarray, method: str) -> Merges:
    """Only the upper triangle is read, and all is overwritten."""
    chain = new_chain(heights, sizes)
    follow_chain(chain, method, len(sizes) - 1)
    return chain.merges


def _merge_centroids(clusters: Ward, names: np.ndarray) -> list[Merges]:
    """On the host. Whenever half of the clusters are gone, they leave the lines."""
    merges, sizes, centroids = [], clusters.sizes, clusters.device.read(clusters.centroids.values)
    while (m := len(names)) > 1:
        chain = chain_of_centroids(centroids, sizes)
        follow_chain(chain, "ward", m // 2)
        merges.append(_named(_made(chain), names))
        # Each search adds a link or merges two.
        n_links = np.count_nonzero((chain.below != NONE) & (chain.sizes > 0))
        clusters.pairs_measured += (3 * (m // 2) + int(n_links)) * m
        (live,) = np.nonzero(chain.sizes > 0)
        names, sizes, centroids = names[live], chain.sizes[live], chain.columns.T[live]
    return merges


def _follow_until_matrix_fits(clusters: Clusters) -> Chain:
    m, most, n_applied = len(clusters.sizes), most_in_matrix(), 0
    n_lines = min(max(FEWEST_LINES, most * most // m), _MOST_LINES)
    chain = new_chain(np.empty((n_lines, m)), clusters.sizes)
    while True:
        wanted = follow_chain(chain, clusters.method, m - most)
        _apply(_made(chain, n_applied), clusters)
        if wanted == NONE:
            return chain
        n_applied, placed = int(chain.progress[1]), _place_lines(chain, wanted)
        chain.lines[chain.places[placed]] = clusters.device.read(clusters.heights(placed))


def _place_lines(chain: Chain, wanted: int) -> np.ndarray:
    """Make room for `wanted`, and for small clusters near the chain's end, which come soon after.

    The smallest of the others lose their lines: those are the cheapest to measure again.
    """
    places, holders, sizes, top = chain.places, chain.holders, chain.sizes, chain.progress[0]
    near = np.array([top, chain.below[top]])
    placed, count = np.array([wanted]), len(holders) // _LINES_PER_GUESS
    if count and (place := places[near].max()) != NONE:
        guesses = np.argpartition(np.where(sizes > 0, chain.lines[place], np.inf), count)[:count]
        near = np.append(near, guesses)
        guesses = guesses[(places[guesses] == NONE) & (sizes[guesses] > 0)]
        guesses = guesses[np.argsort(sizes[guesses], stable=True)]
        placed = np.union1d(placed, guesses[np.cumsum(sizes[guesses]) <= 2 * count])
    worth = np.where(holders == NONE, 0, np.where(np.isin(holders, near), np.inf, sizes[holders]))
    taken = np.argsort(worth, stable=True)[: len(placed)]
    places[holders[taken[worth[taken] > 0]]] = NONE
    places[placed], holders[taken] = taken, placed
    return placed


def _apply(merges: Merges, clusters: Clusters) -> None:
    """Merges of equal depth are disjoint, so they can share a pass over all the clusters."""
    depths: Counter[int] = Counter()
    layers: dict[int, list[tuple[int, int]]] = {}
    for kept, gone in zip(merges.kept.tolist(), merges.gone.tolist(), strict=True):
        depths[kept] = 1 + max(depths[kept], depths[gone])
        layers.setdefault(depths[kept], []).append((kept, gone))
    for pairs in layers.values():
        clusters.merge(*np.array(sorted(pairs)).T.copy())


def _made(chain: Chain, first: int = 0) -> Merges:
    return Merges(*(column[first : chain.progress[1]] for column in chain.merges))


def _named(merges: Merges, names: np.ndarray) -> Merges:
    return Merges(names[merges.kept], names[merges.gone], merges.heights)
