"""The weighted mean of each cluster."""

from typing import Any, Protocol

import numpy as np

from gpu_unsup._core.device import CPU, Array, Device
from gpu_unsup.kernels.bodies import bodies_for
from gpu_unsup.kernels.rows import Rows

_MOST_ROWS_JOINED = 2**14  # More repay the set-up of `cluster_means`, which shares out rows too.


class ClusterMeans(Protocol):
    def update(self, labels: Array) -> tuple[Array, Array, Array]:
        """Average the rows by `labels`, an int32 array of shape (n,) with values in [0, k).

        Returns
        -------
        means : float64 array of shape (k, d)
            New on each call. Finite but meaningless for a cluster without weight.
        weights : float64 array of shape (k,)
            Exactly 0 for a cluster that has no row of positive weight. New on each call.
        n_moved : float64 array of shape (1,)
            Rows, of any weight, whose label differs from the last call's; n on the first call.
            The next call may overwrite it.

        Notes
        -----
        A body may revisit only the rows that moved, but history must not show. Dense means are
        right to a few float64 roundings of their own value plus 1e-10 (float32 rows: 1e-6) of the
        cluster's own extent, whatever the data's offset, and whatever far outliers or huge
        weights lie elsewhere or passed through earlier. A cluster of equal dense rows has exactly
        that mean. CSR means are plain float64 sums.
        """


def last_weights(means: Any, labels: Array, device: Device) -> Array:
    """The weights alone, from a `ClusterMeans` that is not used again. A GPU spares the sums."""
    return means.update(labels)[1] if device is CPU else means.weigh(labels)


def cluster_means(rows: Rows, n_clusters: int) -> ClusterMeans:
    """Prepare to average `rows` under a sequence of labellings."""
    if rows.is_sparse:
        return bodies_for(rows.device, "csr").CsrClusterMeans(rows, n_clusters)
    return bodies_for(rows.device, "means").ClusterMeans(rows, n_clusters)


def running_means(
    rows: Rows, labels: Array, before: Array, counts: np.ndarray, *, overwrite: bool = False
) -> tuple[Array, np.ndarray]:
    """The means `before`, of host weights `counts`, once the rows have joined them; the new counts.

    With `overwrite`, the result may take the place of `before`.
    """
    if rows.is_sparse and rows.device is CPU:  # For text, k x d is far more than a batch.
        return bodies_for(CPU, "csr").csr_running_means(rows, labels, before, counts, overwrite)
    if rows.device is CPU and rows.shape[0] <= _MOST_ROWS_JOINED:
        return bodies_for(CPU, "running").running_means(rows, labels, before, counts, overwrite)
    means, weights, _ = cluster_means(rows, len(counts)).update(labels)
    return pooled(before, counts, means, weights, rows.device)


def pooled(
    before: Array, counts: np.ndarray, means: Array, weights: Array, device: Device
) -> tuple[Array, np.ndarray]:
    """As `running_means`, given the rows' own `means`, which it overwrites, and their `weights`."""
    added = device.read(weights)
    if not counts.all():
        # A start can be too far from its first rows for the difference below to keep them.
        before = device.xp.where(device.put((counts == 0) & (added > 0))[:, None], means, before)
    counts = counts + added
    means -= before
    means *= device.put(added / np.where(counts > 0, counts, 1.0))[:, None]
    means += before
    return means, counts
