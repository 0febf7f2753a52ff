"""All that PCA needs to know of the rows seen so far, in at most a few d x d matrices."""

from typing import NamedTuple

import numpy as np

from gpu_unsup._algorithms.pca.axes import (
    Axes,
    Request,
    axes_about,
    checked_moments,
    principal_axes,
)
from gpu_unsup._algorithms.pca.centred import centred
from gpu_unsup._algorithms.scaling import ColumnMoments
from gpu_unsup._core.blocks import working_memory
from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.parts import Data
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


def extended(stream: Stream | None, rows: Data) -> Stream:
    """The stream with unchecked `rows` added. Its pieces must lie on their device."""
    device, (n, d) = rows.device, rows.shape
    moments, is_single = checked_moments(rows), rows.dtype == device.xp.float32
    most_rows = _most_rows(n + (stream.n_rows if stream else 0), d)
    if n > most_rows:
        piece = device.put(square_root(principal_axes(rows, moments, Request(d, is_single))))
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


def _most_rows(n: int, d: int) -> int:
    """How many rows the pieces may have before they are reduced to d."""
    affordable = working_memory() // (8 * d)
    if min(n, d) > affordable:
        raise ValueError(
            f"To give the answer of one fit, partial_fit must hold {min(n, d):,} x {d:,} values, "
            f"which is more than working_memory ({working_memory() / 2**20:,.0f} MiB). Use fit, "
            "which needs no such matrix, or raise that setting with set_config."
        )
    return max(min(_ROWS_PER_COLUMN * d, affordable // 2), d + d // 4, _LEAST_ROWS)


def axes_of(stream: Stream, device: Device, request: Request) -> Axes:
    xp, d = device.xp, len(stream.moments.mean)
    # A stream that was begun from a few axes has fewer rows than may be asked for.
    missing = min(stream.n_rows, d) - sum(piece.shape[0] for piece in stream.pieces)
    stacked = xp.concat([*stream.pieces, device.full((max(missing, 0), d), 0.0, xp.float64)])
    return axes_about(Rows(stacked, device, np.inf), np.zeros(d), stream.moments, request)


def square_root(axes: Axes) -> np.ndarray:
    return np.sqrt(axes.squares)[:, None] * axes.directions
