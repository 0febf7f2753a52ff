"""Orthonormal directions along which points spread most. Distances along them bound the whole."""

from typing import NamedTuple

import numpy as np

from gpu_unsup._core.blocks import ceil_div
from gpu_unsup._core.device import Array
from gpu_unsup.kernels.space import Space

_SAMPLE_ROWS = 1024
_ROUNDS = 3
_FEWEST_ROWS_PER_COLUMN = 4  # With fewer, later rounds cost more than they save the search.
_SPARE = 8


class Axes(NamedTuple):
    origin: Array  # float64 (d,): a median, each of whose values some point has
    directions: Array  # float64 (d, count), orthonormal to a few roundings


def leading_axes(space: Space, count: int) -> Axes:
    """About the first `count` principal axes, from a sample in which outliers have little say.

    They only steer a search: any orthonormal directions would give the same neighbours.
    """
    (n, d), device, xp = space.rows.shape, space.rows.device, space.rows.device.xp
    rng = np.random.default_rng(0)
    chosen = rng.choice(n, min(n, _SAMPLE_ROWS, 64 + n // 8), replace=False)
    sample = space.take(device.put(np.sort(chosen))).block(0, len(chosen))
    few = xp.sort(sample[:: ceil_div(len(chosen), 31), :], axis=0)
    origin = few[few.shape[0] // 2, :]
    sample = sample - origin
    sample /= space.magnitude or 1.0

    lengths = xp.sqrt(xp.vecdot(sample, sample))
    usual = xp.sort(lengths)[len(chosen) * 9 // 10]
    sample /= xp.where(lengths > 0, xp.maximum(lengths, usual), 1.0)[:, None]
    basis = device.put(rng.standard_normal((d, min(d, count + _SPARE))))
    for _ in range(_ROUNDS if n >= _FEWEST_ROWS_PER_COLUMN * d else 1):
        basis = xp.linalg.qr(sample.T @ (sample @ basis))[0]
    along = sample @ basis
    rotation = xp.flip(xp.linalg.eigh(along.T @ along)[1], axis=1)
    return Axes(origin, basis @ rotation[:, : min(count, d)])
