"""Clusters that merge: what the rounds and the chains ask of each linkage.

Clusters are numbered from 0. Their numbers, sizes and names are on the host, and points on the
device. Everything is float64, since a rounding in float32 can change the tree.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from gpu_unsup._core.blocks import working_memory
from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.blocked import blocks_for
from gpu_unsup.kernels.chains import FEWEST_LINES
from gpu_unsup.kernels.distances import distances_to_all
from gpu_unsup.kernels.merging import GAVE_UP, Members, nearest_clusters
from gpu_unsup.kernels.rows import FLOAT64_RANGE, Rows
from gpu_unsup.kernels.take import take_rows

FEW = 2048
_COLUMNS_FOR_FEW = 128  # Wider rows make each round's index dearer.
FEWEST_QUERIES = 512  # Fewer leave tiles half empty.


def most_in_matrix() -> int:
    """The clusters whose matrix of heights fits the budget."""
    return max(FEWEST_LINES, math.isqrt(working_memory() // 8))


def are_few(count: int) -> bool:
    """Whether so many are quickest with their whole matrix."""
    return count <= min(FEW, most_in_matrix())


class Clusters(ABC):
    """The clusters of one linkage.

    Attributes
    ----------
    sizes : float64 array
    centroids : Rows, or None if they do not steer the search
    few : float
        So many take their whole matrix at once, which breaks ties as SciPy does.
    pairs_per_step : float
        How many distances the device measures while the host deals with one height in a matrix.
    pairs_measured : int
        Distances evaluated so far.
    """

    method: str
    pairs_per_step = 1.0

    def __init__(self, sizes: np.ndarray, device: Device, points: Rows | None) -> None:
        self.sizes, self.device, self.pairs_measured = sizes.copy(), device, 0
        self.centroids = points and _near_origin(points)
        self.few = FEW * max(1, points.shape[1] / _COLUMNS_FOR_FEW) if points else math.inf

    @property
    def n_points(self) -> int:
        """How many points a search has to meet."""
        return len(self.sizes)

    @abstractmethod
    def heights(self, queries: np.ndarray) -> Array:
        """The heights at which these ascending clusters would join each, on the device."""

    @abstractmethod
    def matrix(self) -> np.ndarray:
        """A new host matrix that has all the heights above its diagonal."""

    def members(self) -> Members | None:
        return None

    def nearest(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Heights and partners, as `nearest_clusters` defines them."""
        device, xp, m = self.device, self.device.xp, len(self.sizes)
        heights, partners = np.empty(len(queries)), np.full(len(queries), GAVE_UP)
        if self.centroids:
            on_device = device.put(self.sizes), device.put(queries)
            found = nearest_clusters(self.centroids, *on_device, self.members())
            heights[:], partners[:] = device.read(found.heights), device.read(found.partners)
            self.pairs_measured += found.pairs_measured

        (left,) = np.nonzero(partners == GAVE_UP)
        for start, stop in blocks_for(device, len(left), 8 * m, FEWEST_QUERIES):
            own = queries[left[start:stop]]
            keys = xp.arange(m, dtype=xp.int32, device=device.handle)
            keys = keys ^ device.put(own.astype(np.int32)[:, None])
            block = xp.where(keys == 0, xp.inf, self.heights(own))
            least = xp.min(block, axis=1)
            keys = xp.min(xp.where(block == least[:, None], keys, 2**31 - 1), axis=1)
            heights[left[start:stop]] = device.read(least)
            partners[left[start:stop]] = device.read(keys) ^ own
        return heights, partners

    def merge(self, kept: np.ndarray, gone: np.ndarray) -> None:
        """Join disjoint pairs; `kept` ascends. Heights to those `gone` mean nothing from now on."""
        self.sizes[kept] += self.sizes[gone]
        if self.centroids:
            xp, put, values = self.device.xp, self.device.put, self.centroids.values
            old, other = (xp.take(values, put(side), axis=0) for side in (kept, gone))
            is_kept = np.zeros(len(self.sizes), bool)
            is_kept[kept] = True
            shares = put(self.sizes[gone] / self.sizes[kept])
            values[put(is_kept)] = old + (other - old) * shares[:, None]

    def keep(self, live: np.ndarray) -> None:
        """Number anew the clusters that are not gone, which ascend."""
        self.sizes = self.sizes[live]
        self.centroids = self.centroids and take_rows(self.centroids, self.device.put(live))


class Ward(Clusters):
    """Centroids and sizes are all that it needs."""

    method = "ward"
    centroids: Rows

    def __init__(self, points: Rows, sizes: np.ndarray) -> None:
        super().__init__(sizes, points.device, points)

    def heights(self, queries: np.ndarray) -> Array:
        own = take_rows(self.centroids, self.device.put(queries))
        return self._weighed(own, self.sizes[queries])

    def matrix(self) -> np.ndarray:
        return self.device.read(self._weighed(self.centroids, self.sizes))

    def _weighed(self, queries: Rows, sizes: np.ndarray) -> Array:
        device, m = self.device, len(self.sizes)
        heights = distances_to_all(queries, self.centroids.values)
        self.pairs_measured += len(sizes) * m
        if self.sizes.max() > 1:
            own, shares = device.put(0.5 / sizes[:, None]), device.put(0.5 / self.sizes)
            for start, stop in blocks_for(device, len(sizes), 8 * m):
                heights[start:stop, :] /= device.xp.sqrt(own[start:stop, :] + shares)
        return heights


def _near_origin(points: Rows) -> Rows:
    """A copy, moved until its box touches the origin. Means keep more digits, and none is lost."""
    device, xp = points.device, points.device.xp
    if are_few(points.shape[0]):  # No mean will be taken.
        return replace(points, values=xp.asarray(points.values, copy=True))
    low, high = xp.min(points.values, axis=0), xp.max(points.values, axis=0)
    origin = xp.minimum(xp.maximum(low, 0.0), high)
    magnitude = float(device.read(xp.max(xp.maximum(high - origin, origin - low))))
    return Rows(points.values - origin, device, max(magnitude, FLOAT64_RANGE[0]))
