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
def _order(
    children: np.ndarray, ends: np.ndarray, rows: np.ndarray, queue: np.ndarray, ranks: np.ndarray
) -> None:
    """Leaves of the spanning tree are plucked in turn, so a row ranks above all those beyond it.

    `rows` has each row's number of neighbours and their exclusive or, which names the last one.
    Nothing branches on what is loaded, so that many loads can be under way.
    """
    n, n_queued = len(rows), 0
    for at in range(2 * (n - 1)):
        row = 2 * item(ends, at)
        put(rows, row, item(rows, row) + 1)
        put(rows, row + 1, item(rows, row + 1) ^ item(ends, len(ends) - 1 - at))
    put(rows, 0, n + 1)  # Row 0 never becomes a leaf.
    for row in range(n):
        put(queue, n_queued, row)
        n_queued += item(rows, 2 * row) == 1
    for rank in range(n - 1):
        row = item(queue, rank)
        parent = item(rows, 2 * row + 1)
        put(ranks, row, rank)
        put(rows, 2 * parent, item(rows, 2 * parent) - 1)
        put(rows, 2 * parent + 1, item(rows, 2 * parent + 1) ^ row)
        put(queue, n_queued, parent)
        n_queued += item(rows, 2 * parent) == 1
    put(ranks, 0, n)
    for merge in range(n - 1):
        one, other = item(children, 2 * merge), item(children, 2 * merge + 1)
        put(ranks, n + merge, max(item(ranks, one), item(ranks, other)))
        change = (one ^ other) * (item(ranks, one) < item(ranks, other))
        put(children, 2 * merge, one ^ change)
        put(children, 2 * merge + 1, other ^ change)


def order_as_prim(children: np.ndarray, firsts: np.ndarray, seconds: np.ndarray) -> None:
    n, ends = len(children) + 1, np.concatenate([firsts, seconds[::-1]], dtype=np.int32)
    queue, ranks = np.empty(n, np.int32), np.empty(2 * n - 1, np.int32)
    _order(children, ends, np.zeros((n, 2), np.int32), queue, ranks)
