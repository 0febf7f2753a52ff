"""All that PCA needs to know of the rows seen so far, in at most a few d x d matrices."""

from typing import NamedTuple

import numpy as np

from gpu_unsup._algorithms.pca.axes import Axes, Request, checked_moments, principal_axes
from gpu_unsup._algorithms.pca.centred import centred
from gpu_unsup._algorithms.scaling import ColumnMoments
from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.rows import Rows

_ROWS_PER_COLUMN = 8  # With as many, a factorisation costs about what their product does.
_LEAST_ROWS = 256


class Stream(NamedTuple):
    """Stacked, the float64 `pieces` have the same cross product as all the rows, centred.

    That square root of the covariance keeps small axes that the covariance itself would lose.
    """

    moments: ColumnMoments
    pieces: tuple[Array, ...]
    is_single: bool

    @property
    def n_rows(self) -> int:
        return int(self.moments.weight[0])


def extended(stream: Stream | None, rows: Rows) -> Stream:
    """The stream with unchecked `rows` added. Its pieces must lie on their device."""
    device, (n, d) = rows.device, rows.shape
    moments, is_single = checked_moments(rows), rows.dtype == device.xp.float32
    most_rows = max(_ROWS_PER_COLUMN * d, _LEAST_ROWS)
    if n > most_rows:
        piece = device.put(
            square_root(principal_axes(rows, moments.mean, moments, Request(d, is_single)))
        )
    else:
        piece = centred(rows, moments.mean).block(0, n, device.xp.float64)
    if stream is None:
        return Stream(moments, (piece,), is_single)

    # The two sets of rows were centred on different points.
    step = (moments.mean - stream.moments.mean) * np.sqrt(n * stream.n_rows / (n + stream.n_rows))
    pieces = (*stream.pieces, device.put(step[None]), *((piece,) if n > 1 else ()))
    stream = Stream(stream.moments.merged(moments), pieces, is_single and stream.is_single)
    if sum(piece.shape[0] for piece in pieces) <= most_rows:
        return stream
    axes = axes_of(stream, device, Request(d, stream.is_single))
    return stream._replace(pieces=(device.put(square_root(axes)),))


def axes_of(stream: Stream, device: Device, request: Request) -> Axes:
    stacked = Rows(device.xp.concat(stream.pieces), device, np.inf)
    return principal_axes(stacked, np.zeros(stacked.shape[1]), stream.moments, request)


def square_root(axes: Axes) -> np.ndarray:
    return np.sqrt(axes.squares)[:, None] * axes.directions
