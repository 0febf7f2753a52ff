"""Centres as the float32 screen sees them, and how far the screen can be wrong.

Rows and centres are shifted to the data's middle and scaled by a power of two. For a row x and a
centre at true squared distance D2, the screen's value S obeys

    |S - E2| <= relative * E2 + absolute * |x|^2 + floor,  where |E - D| <= blur * |x|,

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
# Uneven steps, since evenly spaced rows could all be of one kind in periodic data.
_ORIGIN_SAMPLE = np.sqrt([2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47]) % 1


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
    # E2 lies between (score - slack) * shrink and (score + slack) * grow,
    # where slack = slack_per_norm * |x|^2 + slack_floor.
    shrink: float
    grow: float
    slack_per_norm: float
    slack_floor: float
    blur: float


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
        places = (_ORIGIN_SAMPLE[: len(X)] * len(X)).astype(np.intp)
        sample = np.sort(X.take(places, axis=0), axis=0)
        origin = sample[len(sample) // 2]  # A median, which outliers cannot drag away.
        self.scale = 2.0 ** (_SCALED_EXPONENT - math.frexp(rows.magnitude)[1])
        self._offset = origin * -self.scale

    def screen(self, centers: np.ndarray, groups: Groups, *, direct: bool) -> Screen:
        n_slots, d = len(groups.center_in), centers.shape[1]
        points, half_norms = np.empty((n_slots, d), np.float32), np.empty(n_slots, np.float32)
        seen = centers, self.scale, self._offset, points, half_norms
        _fill_points(*seen, groups.center_in)
        return Screen(*seen, *groups, direct, *_error_terms(d, direct))


@kernel
def _fill_points(
    centers: np.ndarray,
    scale: float,
    offset: np.ndarray,
    points: np.ndarray,
    half_norms: np.ndarray,
    center_in: np.ndarray,
) -> None:
    k, d = centers.shape
    for slot in range(points.shape[0]):
        for column in range(d):
            value = _PADDING_COORDINATE if column == 0 else 0.0
            if slot < k:
                value = item(centers, item(center_in, slot) * d + column) * scale
                value += item(offset, column)
            put(points, slot * d + column, value)
        norms, column = splat(0, centers), 0
        while column < d:
            inside = first_lanes(d - column, norms)
            rounded = as_float64(load_where(points, slot * d + column, inside))
            norms = fma(rounded, rounded, norms)
            column += lanes_of(norms)
        put(half_norms, slot, total(norms) / 2)


@cache
def _error_terms(d: int, direct: bool) -> tuple[float, ...]:
    if direct:
        units, roundings = 1.0, (d + 64, 0.0, 2.5)
    else:  # The expanded tile holds half of S.
        units, roundings = 2.0, (4 * d + 64, 3.5 * d + 24, 0.0)
    compounding = math.exp(min(roundings[0] * _ROUNDING, 1.0))  # Errors of errors.
    relative, absolute, blur = (count * _ROUNDING * compounding for count in roundings)
    grow = units / (1 - relative) if relative < 1 else math.inf
    return units / (1 + relative), grow, absolute / units, (d + 8) * 2.0**-120, blur
