"""Serial ways to build a tree of merges, and passes over one. They run on the host."""

from typing import NamedTuple

import numpy as np

from gpu_unsup._core.device import CPU
from gpu_unsup.kernels.bodies import bodies_for

METHODS = ("ward", "complete", "average")  # Kernels know each by its position here.
NONE = -1
FEWEST_LINES = 2  # Those of the two clusters that merge


class Merges(NamedTuple):
    """Children come before their parents. The joined cluster goes by the name in `kept`."""

    kept: np.ndarray  # int64
    gone: np.ndarray  # int64
    heights: np.ndarray


class Chain(NamedTuple):
    """m clusters, and for some or all of them a *line*: the heights at which it joins each."""

    lines: np.ndarray  # float64 (at most m, m)
    places: np.ndarray  # int64 (m,): each cluster's line, or NONE
    holders: np.ndarray  # int64: each line's cluster, or NONE
    seen: np.ndarray  # int64: how many of the merges each line shows
    sizes: np.ndarray  # float64 (m,). NaN once a cluster is gone.
    below: np.ndarray  # int64 (m,): the link before each. The first has itself; others have NONE.
    progress: np.ndarray  # int64: the last link or NONE, and the number of merges
    merges: Merges
    columns: np.ndarray  # float64 (d, m): Ward's centroids, if lines are not kept; else (0, m)


def new_chain(lines: np.ndarray, sizes: np.ndarray) -> Chain:
    """A square `lines` holds heights above its diagonal; any other is room. It is overwritten."""
    m, is_square = len(sizes), lines.shape[0] == lines.shape[1]
    if is_square:
        bodies_for(CPU, "chains").mirror(lines)
    places = np.arange(m) if is_square else np.full(m, NONE)
    merges = Merges(np.empty(m - 1, np.int64), np.empty(m - 1, np.int64), np.empty(m - 1))
    holders, below, progress = places[: len(lines)].copy(), np.full(m, NONE), np.array([NONE, 0])
    seen, columns = np.zeros(len(lines), np.int64), np.empty((0, m))
    return Chain(lines, places, holders, seen, sizes.copy(), below, progress, merges, columns)


def chain_of_centroids(centroids: np.ndarray, sizes: np.ndarray) -> Chain:
    """For Ward's method. It measures every line anew, and so never stops for one."""
    line = bodies_for(CPU, "chains").new_line(len(sizes))
    return new_chain(line, sizes)._replace(columns=centroids.T.copy())


def follow_chain(chain: Chain, method: str, n_merges: int) -> int:
    """Merge until there are `n_merges` in all, updating lines as Lance and Williams do.

    Returns NONE, or stops early with a cluster for which the caller must place and fill a line.
    All lines are then up to date. Ties are broken as in SciPy.
    """
    return bodies_for(CPU, "chains").follow_chain(chain, METHODS.index(method), n_merges)


def prim_path(distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The order in which Prim's algorithm reaches the rows from row 0, and at what distances.

    As a tree, that path has the rows' single linkage. Only the upper triangle of the float64 matrix
    is read, and the lower is overwritten.
    """
    return bodies_for(CPU, "chains").prim_path(distances)


def lift_parents(merges: Merges) -> None:
    """Raise, in place, any merge that rounding has left below one of its children."""
    bodies_for(CPU, "dendrogram").lift_parents(merges)


def label_leaves(children: np.ndarray, tops: np.ndarray) -> np.ndarray:
    """For each leaf, the position in `tops` of the node above it, as int64.

    `tops` are the clusters that remain when the last `len(tops) - 1` merges are undone.
    """
    return bodies_for(CPU, "dendrogram").label_leaves(children, tops)


def order_as_prim(children: np.ndarray, firsts: np.ndarray, seconds: np.ndarray) -> None:
    """Put first, in place, the child that the spanning tree's edges reach first from row 0."""
    bodies_for(CPU, "dendrogram").order_as_prim(children, firsts, seconds)
