"""Passes over a finished tree of merges. Contracts: `kernels/chains.py`."""

import numpy as np

from gpu_unsup.kernels.chains import Merges
from gpu_unsup.kernels.cpu.compiling import kernel
from gpu_unsup.kernels.cpu.vectors import item, put


@kernel
def _lift(merges: Merges, floors: np.ndarray) -> None:
    for merge in range(len(merges.heights)):
        kept, gone = item(merges.kept, merge), item(merges.gone, merge)
        height = max(item(merges.heights, merge), item(floors, kept), item(floors, gone))
        put(merges.heights, merge, height)
        put(floors, kept, height)


def lift_parents(merges: Merges) -> None:
    _lift(merges, np.full(len(merges.heights) + 1, -np.inf))


@kernel
def _hand_down(children: np.ndarray, n_merges: int, labels: np.ndarray) -> None:
    for merge in range(n_merges - 1, -1, -1):
        for side in range(2):
            put(labels, item(children, 2 * merge + side), item(labels, len(children) + 1 + merge))


def label_leaves(children: np.ndarray, tops: np.ndarray) -> np.ndarray:
    n = len(children) + 1
    labels = np.empty(2 * n - 1, np.int64)
    labels[tops] = np.arange(len(tops))
    _hand_down(children, n - len(tops), labels)
    return labels[:n].copy()


@kernel
def _order(children: np.ndarray, ends: np.ndarray, rows: np.ndarray, ranks: np.ndarray) -> None:
    """Leaves of the spanning tree are plucked in turn, so a row ranks above all those beyond it.

    `rows` has each row's number of neighbours and their exclusive or, which names the last one.
    """
    n, rank = len(rows), 0
    for at in range(2 * (n - 1)):
        row = item(ends, at)
        rows[row, 0] += 1
        rows[row, 1] ^= item(ends, at + n - 1 if at < n - 1 else at - n + 1)
    for first in range(1, n):
        row = first
        while row and rows[row, 0] == 1:
            ranks[row], rank, parent = rank, rank + 1, rows[row, 1]
            rows[row, 0] = 0
            rows[parent, 0] -= 1
            rows[parent, 1] ^= row
            row = parent
    ranks[0] = n
    for merge in range(n - 1):
        one, other = children[merge, 0], children[merge, 1]
        ranks[n + merge] = max(ranks[one], ranks[other])
        if ranks[one] < ranks[other]:
            children[merge, 0], children[merge, 1] = other, one


def order_as_prim(children: np.ndarray, firsts: np.ndarray, seconds: np.ndarray) -> None:
    n, ends = len(children) + 1, np.concatenate([firsts, seconds], dtype=np.int32)
    _order(children, ends, np.zeros((n, 2), np.int32), np.empty(2 * n - 1, np.int32))
