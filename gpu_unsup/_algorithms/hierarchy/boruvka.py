"""Boruvka's minimum spanning tree."""

from typing import NamedTuple

import numpy as np

from gpu_unsup._core.device import Device
from gpu_unsup.kernels.forest import follow_links
from gpu_unsup.kernels.links import Components


class Edges(NamedTuple):
    """On the host, in no order."""

    firsts: np.ndarray
    seconds: np.ndarray
    weights: np.ndarray


def boruvka(components: Components, n_rows: int, device: Device) -> Edges:
    """Every component takes its shortest link, which at least halves their number.

    Links can close a cycle only if they weigh the same, so dropping any one of it is right.
    """
    edges = Edges(*(np.empty(n_rows - 1, kind) for kind in (np.int32, np.int32, np.float64)))
    n_components = n_rows
    while n_components > 1:
        weights, sources, targets, reached = map(device.read, components.shortest_links())
        kept, numbers = follow_links(reached)
        (kept,) = np.nonzero(kept)
        for collected, found in zip(edges, (sources, targets, weights), strict=True):
            collected[n_rows - n_components :][: len(kept)] = found[kept]
        n_components -= len(kept)
        if n_components > 1:
            components.merge(device.put(numbers), n_components)
    return edges
