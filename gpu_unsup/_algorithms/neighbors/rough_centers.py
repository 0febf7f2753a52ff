"""Centres for the cells of the approximate graph: a few rounds of k-means, on a sample.

A close call may fall either way, so library products label the rows. The exact kernels of
`lloyd` would add seconds of compiling to the first embedding, and save milliseconds.
"""

import numpy as np

from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.blocked import blocks_for, each_block
from gpu_unsup.kernels.means import cluster_means
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.take import rows_as_centers, take_rows

_ROWS_PER_CENTER = 40
_ROUNDS = 4


def rough_centers(rows: Rows, count: int, rng: np.random.RandomState) -> tuple[Array, np.ndarray]:
    """Float64 centres among dense rows, and on the host each one's share of the rows."""
    device, xp = rows.device, rows.device.xp
    chosen = rng.permutation(rows.shape[0])[: _ROWS_PER_CENTER * count].astype(np.int64)
    centers = rows_as_centers(rows, device.put(chosen[:count]))
    sample = take_rows(rows, device.put(chosen))
    # Products lose the gaps between rows far from the origin. No outlier moves a median.
    origin = xp.sort(centers, axis=0)[count // 2, :]
    shifted, averages = sample.values - xp.astype(origin, rows.dtype), cluster_means(sample, count)
    for _ in range(_ROUNDS):
        labels = _closest(shifted, xp.astype(centers - origin, rows.dtype), device)
        means, sizes, _ = averages.update(labels)
        centers = xp.where(sizes[:, None] > 0, means, centers)
    return centers, device.read(sizes) / len(chosen)


def _closest(points: Array, centers: Array, device: Device) -> Array:
    xp, labels = device.xp, device.empty(points.shape[0], device.xp.int32)
    factors, squares = device.adopt(-2 * centers.T), xp.sum(centers * centers, axis=1)

    def label(start: int, stop: int) -> None:
        scores = points[start:stop, :] @ factors
        scores += squares
        labels[start:stop] = xp.astype(xp.argmin(scores, axis=1), xp.int32)

    each_block(device, label, blocks_for(device, points.shape[0], 8 * centers.shape[0], 128))
    return labels
