"""Centres as the float32 screen sees them, and how far the screen can be wrong.

Rows and centres are shifted to the data's middle and scaled by a power of two. For a row x and a
centre at true squared distance D2, the screen's value S obeys

    |S - D2| <= relative * D2 + absolute * |x|^2 + floor

with the constants of `_error_terms`. The centre's norm does not appear, so an outlier costs only
its own row any precision. docs/precision.md has the derivation.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from gpu_unsup._core.blocks import ceil_div
from gpu_unsup.kernels.cpu.compiling import kernel
from gpu_unsup.kernels.cpu.vectors import (
    as_float64,
    first_lanes,
    fma,
    item,
    lanes_of,
    load_where,
    put,
    splat,
    total,
)
from gpu_unsup.kernels.rows import Rows

_ROUNDING = 2.0**-24
_SCALED_EXPONENT = 40  # Squares stay finite, and 2**100 of range remains below them.
_PADDING_COORDINATE = 2.0**62  # Farther than any scaled row, yet with a finite square.
_ORIGIN_SAMPLE = 15


class Screen(NamedTuple):
    """Points are centres in slots, ordered so that each group's slots are consecutive."""

    centers: np.ndarray  # float64 (k, d), as given
    scale: float
    offset: np.ndarray  # (d,) in the rows' dtype; a screened row is x * scale + offset
    points: np.ndarray  # float32 (slots, d)
    half_norms: np.ndarray  # float32 (slots,)
    center_in: np.ndarray  # int32 (slots,)
    group_of: np.ndarray  # int32 (k,), by centre
    group_size: int  # A multiple of TILE
    direct: bool  # Which tile to use
    # D2 lies between (score - slack) * shrink and (score + slack) * grow,
    # where slack = slack_per_norm * |x|^2 + slack_floor.
    shrink: float
    grow: float
    slack_per_norm: float
    slack_floor: float


class Groups(NamedTuple):
    center_in: np.ndarray
    group_of: np.ndarray
    size: int

    @property
    def n_groups(self) -> int:
        return ceil_div(len(self.group_of), self.size)


class Frame:
    """The shift and scale of one set of rows."""

    def __init__(self, rows: Rows) -> None:
        X = rows.values
        sample = np.sort(X[:: ceil_div(len(X), _ORIGIN_SAMPLE)], axis=0)
        origin = sample[len(sample) // 2]  # A median, which outliers cannot drag away.
        self.scale = 2.0 ** (_SCALED_EXPONENT - math.frexp(rows.magnitude)[1])
        self._offset = origin * -self.scale

    def screen(self, centers: np.ndarray, groups: Groups, *, direct: bool) -> Screen:
        n_slots, d = len(groups.center_in), centers.shape[1]
        screen = Screen(
            centers,
            self.scale,
            self._offset,
            np.empty((n_slots, d), np.float32),
            np.empty(n_slots, np.float32),
            groups.center_in,
            groups.group_of,
            groups.size,
            direct,
            *_error_terms(d, direct),
        )
        _fill_points(screen)
        return screen


@kernel
def _fill_points(screen: Screen) -> None:
    k, d = screen.centers.shape
    for slot in range(screen.points.shape[0]):
        center, norms = item(screen.center_in, slot), splat(0, screen.centers)
        for column in range(d):
            value = _PADDING_COORDINATE if column == 0 else 0.0
            if slot < k:
                value = item(screen.centers, center * d + column) * screen.scale
                value += item(screen.offset, column)
            put(screen.points, slot * d + column, value)
        for column in range(0, d, lanes_of(norms)):
            inside = first_lanes(d - column, norms)
            rounded = as_float64(load_where(screen.points, slot * d + column, inside))
            norms = fma(rounded, rounded, norms)
        put(screen.half_norms, slot, total(norms) / 2)


@cache
def _error_terms(d: int, direct: bool) -> tuple[float, float, float, float]:
    if direct:
        units, relative, absolute = 1.0, (d + 64) * _ROUNDING + 2.0**-12, 2.0**-33
    else:  # The expanded tile holds half of S.
        units, relative, absolute = 2.0, (4 * d + 64) * _ROUNDING, (3.5 * d + 24) * _ROUNDING
    compounding = math.exp(min(relative, 1.0))  # Errors of errors.
    relative, absolute = relative * compounding, absolute * compounding
    grow = units / (1 - relative) if relative < 1 else math.inf
    return units / (1 + relative), grow, absolute / units, (d + 8) * 2.0**-120
