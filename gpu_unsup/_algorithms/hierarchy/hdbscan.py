"""HDBSCAN's clusters and scores, from a tree of merges on the host.

After Campello, Moulavi and Sander (2013), and with Zimek (2015). Formulas use heights and not their
inverses, so that equal rows need no care beyond 0 / 0.
"""

from typing import NamedTuple

import numpy as np

from gpu_unsup.kernels.chains import label_leaves
from gpu_unsup.kernels.condensing import Condensed, condense, highest_marked, most_stable


class Selection(NamedTuple):
    method: str  # "eom" or "leaf"
    epsilon: float
    most_rows: float
    allows_root: bool


class Clusters(NamedTuple):
    labels: np.ndarray  # int64, and -1 for noise
    probabilities: np.ndarray
    limits: np.ndarray  # For each label, the height below which rows belong to it
    ends: np.ndarray  # For each label, the height at which it splits or vanishes


def condensed(merges: np.ndarray, min_cluster_size: int) -> Condensed:
    heights, sizes = merges[:, 2].copy(), merges[:, 3].astype(np.int32)
    return condense(merges[:, :2].astype(np.int64), heights, sizes, min_cluster_size)


def select_clusters(tree: Condensed, selection: Selection) -> Clusters:
    highest = highest_marked(tree.parents, _candidates(tree, selection))
    is_chosen = highest == np.arange(len(highest))
    labels = np.where(highest < 0, -1, np.cumsum(is_chosen)[highest] - 1)[tree.owners]
    limits = tree.births[is_chosen]
    if is_chosen[0]:  # The root holds every row, so only those that last in it count.
        last = selection.epsilon or tree.ends[0]
        limits[0] = np.nextafter(last, np.inf)
        labels[tree.exits >= limits[0]] = -1
        limits = limits[: labels.max() + 1]
    ends = tree.ends[highest][tree.owners]
    shares = np.divide(ends, tree.exits, out=np.ones(len(ends)), where=tree.exits > ends)
    return Clusters(labels, shares * (labels >= 0), limits, tree.ends[is_chosen][: len(limits)])


def _candidates(tree: Condensed, selection: Selection) -> np.ndarray:
    """The clusters that are chosen unless an ancestor is."""
    n_clusters = len(tree.parents)
    if selection.method == "leaf":
        marked = np.bincount(tree.parents[1:], minlength=n_clusters) == 0
        marked[0] &= selection.allows_root
    else:
        eligible = tree.sizes <= selection.most_rows
        eligible[0] = selection.allows_root and (
            np.count_nonzero(tree.exits <= tree.ends[0]) <= selection.most_rows
        )
        marked = most_stable(tree, eligible)
    if not selection.epsilon:
        return marked

    # Splits below epsilon are undone, after Malzer and Baum (2020).
    is_undone = np.zeros(n_clusters, bool)
    is_undone[tree.parents[tree.births < selection.epsilon]] = True
    is_undone[0] &= selection.allows_root
    merged = highest_marked(tree.parents, is_undone)[marked]
    marked[merged[merged >= 0]] = True
    return marked


def outlier_scores(tree: Condensed) -> np.ndarray:
    """GLOSH: how far a row's density falls short of the highest in its last cluster."""
    is_finite = tree.exits < np.inf
    shares = is_finite.astype(np.float64)
    np.divide(tree.peaks[tree.owners], tree.exits, out=shares, where=is_finite & (tree.exits > 0))
    return 1 - shares


def condensed_table(tree: Condensed) -> np.ndarray:
    """A line of (parent, child, density, size) for each row, then for clusters but the root."""
    n = len(tree.owners)
    table = np.empty((n + len(tree.parents) - 1, 4))
    table[:, 0] = n + np.concatenate([tree.owners, tree.parents[1:]], dtype=np.int64)
    table[:, 1] = np.delete(np.arange(len(table) + 1), n)
    with np.errstate(divide="ignore", over="ignore"):
        table[:, 2] = 1 / np.concatenate([tree.exits, tree.births[1:]])
    table[:n, 3], table[n:, 3] = 1, tree.sizes[1:]
    return table


def labels_at(merges: np.ndarray, height: float, least: int, counts: np.ndarray) -> np.ndarray:
    """What the merges below `height` join, numbered by lowest row.

    A group is -1 if it has under `least` rows, or is a row that `counts` leaves out.
    """
    n, children = len(merges) + 1, merges[:, :2].astype(np.int64)
    n_made = int(np.searchsorted(merges[:, 2], height))
    loose = np.append(children[n_made:], 2 * n - 2)
    groups = label_leaves(children, loose[loose < n + n_made])
    sizes = np.bincount(groups)
    lowest_rows, is_lowest = np.full(len(sizes), n), np.zeros(n, bool)
    np.minimum.at(lowest_rows, groups, np.arange(n))
    is_lowest[lowest_rows] = is_large = (sizes >= least) & counts[lowest_rows]
    return np.where(is_large, np.cumsum(is_lowest)[lowest_rows] - 1, -1)[groups]
