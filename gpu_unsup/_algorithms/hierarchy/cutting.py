"""Flat clusters from a tree of merges."""

import heapq

import numpy as np

from gpu_unsup.kernels.chains import label_leaves


def cut_tree(children: np.ndarray, n_clusters: int) -> np.ndarray:
    """Undo the last merges, and label the rows.

    scikit-learn numbers clusters by where they lie in a heap, so the same heap is built here.
    """
    latest_first = [-2 * len(children)]
    for one, other in (-children[len(children) + 1 - n_clusters :][::-1]).tolist():
        heapq.heappush(latest_first, one)
        heapq.heapreplace(latest_first, other)
    return label_leaves(children, -np.array(latest_first))
