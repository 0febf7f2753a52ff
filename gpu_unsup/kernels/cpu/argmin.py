"""The argmin fused into the tiling: screen in float32, then settle close calls in float64.

Rows come in chunks. A chunk's `bounds` has a column for each row, in the screen's units:
`bounds[g]` is at most the distance to any centre of group g other than the row's own, and
`bounds[-1]` is at least the distance to its own. A label is proven once all the former exceed the
latter. One task owns each chunk's labels and bounds.
"""

import math
from typing import NamedTuple

import numpy as np

from gpu_unsup.kernels.cpu.compiling import helper, inlined
from gpu_unsup.kernels.cpu.panels import pack, pad_list
from gpu_unsup.kernels.cpu.screen import Screen
from gpu_unsup.kernels.cpu.tiling import TILE, direct_tile, exact_sq_distance, expanded_tile
from gpu_unsup.kernels.cpu.vectors import (
    Vector,
    append_lanes,
    gather,
    item,
    lanes_of,
    load,
    maximum,
    minimum,
    prefetch,
    reinterpret,
    scatter,
    select,
    splat,
    sqrt,
    store,
)

_INFINITY_BITS = 0x7F800000
_POINT_BITS = 7  # A score's lowest bits say which point of its tile it belongs to.
ALL_GROUPS = -1

# Bounds are rounded outwards by more than float32 can round them back.
OUTWARDS = 2.0**-21
SMALLEST_BOUND = 2.0**-100


class Scratch(NamedTuple):
    """One thread's working arrays."""

    panel: np.ndarray
    listed: np.ndarray


@inlined
def _two_nearest(
    panel: np.ndarray, norms: Vector, screen: Screen, group: int, X: np.ndarray, next_row: int
) -> tuple[Vector, Vector, Vector]:
    """Each row's lowest and second-lowest score in a group, and the slot of the lowest.

    Scores are compared as integers, which more execution units handle. That misorders only
    negative scores among themselves, and two of those make a close call anyway.
    """
    best = second = best_tile = splat(_INFINITY_BITS, screen.center_in)
    first = group * screen.group_size
    stop = min(first + screen.group_size, screen.points.shape[0])
    half_norms = norms * 0.5
    while first < stop:
        if screen.direct:
            tile = direct_tile(panel, screen.points, first, X, next_row)
        else:
            tile = expanded_tile(
                panel, screen.points, first, X, next_row, half_norms, screen.half_norms
            )
        before = best
        for point in range(TILE):
            score = (reinterpret(tile[point]) & ~_POINT_BITS) | point
            second = minimum(second, maximum(best, score))
            best = minimum(best, score)
        best_tile = select(best < before, first, best_tile)
        first += TILE
    return reinterpret(best), reinterpret(second), best_tile + (best & _POINT_BITS)


@helper
def _at_least(score: Vector, slack: Vector, blur: Vector, screen: Screen) -> Vector:
    """A lower bound on the distance behind a score."""
    return sqrt(maximum(score - slack, 0) * screen.shrink) - blur


@helper
def list_unproven(bounds: np.ndarray, first_group: int, stop_group: int, out: np.ndarray) -> int:
    """List the rows for which one of these groups may hold a centre as near as their own."""
    n_groups, width = bounds.shape[0] - 1, bounds.shape[1]
    count = row = 0
    while row < width:
        lowest = load(bounds, first_group * width + row, bounds)
        for group in range(first_group + 1, stop_group):
            lowest = minimum(lowest, load(bounds, group * width + row, bounds))
        count = append_lanes(
            out, count, lowest <= load(bounds, n_groups * width + row, bounds), row
        )
        row += lanes_of(bounds)
    pad_list(out, count)
    return count


@inlined
def _prefetch_rows(X: np.ndarray, start: int, listed: np.ndarray, first: int, count: int) -> None:
    for position in range(first, min(first + lanes_of(listed), count)):
        at = (start + item(listed, position)) * X.shape[1]
        prefetch(X, at)
        prefetch(X, at + X.shape[1] - 1)


@inlined
def screen_listed(
    X: np.ndarray,
    start: int,
    count: int,
    only_group: int,
    screen: Screen,
    labels: np.ndarray,
    bounds: np.ndarray,
    scratch: Scratch,
) -> None:
    """Renew the listed rows' bound for one group; or for ALL_GROUPS, every bound and the label."""
    n_groups, width = bounds.shape[0] - 1, bounds.shape[1]
    panel, listed = scratch
    is_whole = only_group == ALL_GROUPS
    groups = range(0 if is_whole else only_group, n_groups if is_whole else only_group + 1)
    position = 0
    while position < count:
        norms = pack(X, start, listed, position, screen.scale, screen.offset, panel)
        slack, blur = norms * screen.slack_per_norm + screen.slack_floor, sqrt(norms) * screen.blur
        rows = load(listed, position, panel)
        next_row = start + item(listed, min(position + lanes_of(panel), count - 1))
        if is_whole and 2 * count < width and X.shape[1] > 4:  # `next_row` misses scattered rows.
            _prefetch_rows(X, start, listed, position + lanes_of(panel), count)
        best = rival = splat(math.inf, panel)  # The rival is the runner-up in the best's group.
        best_slot = best_group = splat(0, listed)
        for group in groups:
            score, second, slot = _two_nearest(panel, norms, screen, group, X, next_row)
            if is_whole and n_groups > 1:
                scatter(bounds, group * width, rows, _at_least(score, slack, blur, screen))
            better = score < best
            best, rival = select(better, score, best), select(better, second, rival)
            best_slot, best_group = (
                select(better, slot, best_slot),
                select(better, group, best_group),
            )
        label = gather(screen.center_in, 0, best_slot) if n_groups > 1 else best_slot
        upper = sqrt((maximum(best, 0) + slack) * screen.grow) + blur
        if is_whole and count == width:  # Consecutive rows, for which scattering would cost most.
            store(bounds, n_groups * width + position, upper)
            store(labels, start + position, label)
        elif is_whole:
            scatter(bounds, n_groups * width, rows, upper)
            scatter(labels, start, rows, label)
        else:
            rival = select(label == gather(labels, start, rows), rival, best)
        lower = _at_least(rival, slack, blur, screen)
        if n_groups == 1 and count == width:
            store(bounds, position, lower)
        else:
            scatter(bounds, 0, best_group * width + rows, lower)
        position += lanes_of(panel)


@helper
def rounded_up(sq_distance: float, screen: Screen) -> float:
    return math.sqrt(sq_distance) * screen.scale * (1 + OUTWARDS) + SMALLEST_BOUND


@helper
def _rounded_down(sq_distance: float, screen: Screen) -> float:
    return math.sqrt(sq_distance) * screen.scale * (1 - OUTWARDS) - SMALLEST_BOUND


@inlined
def settle(
    X: np.ndarray,
    start: int,
    screen: Screen,
    labels: np.ndarray,
    bounds: np.ndarray,
    listed: np.ndarray,
) -> int:
    """Decide each unproven row in float64, among the groups still open. Returns their number."""
    n_groups, n_centers = bounds.shape[0] - 1, screen.centers.shape[0]
    count = list_unproven(bounds, 0, n_groups, listed)
    for position in range(count):
        row = listed[position]
        label = labels[start + row]
        nearest = exact_sq_distance(X, start + row, screen.centers, label)
        upper = rounded_up(nearest, screen)
        for group in range(n_groups):
            if bounds[group, row] > upper:
                continue
            rival, first = math.inf, group * screen.group_size
            for slot in range(first, min(first + screen.group_size, n_centers)):
                other = item(screen.center_in, slot)
                distance = exact_sq_distance(X, start + row, screen.centers, other)
                if distance > nearest:
                    rival = distance if distance < rival else rival
                    continue
                if distance < nearest or other < label:
                    label, other, nearest, distance = other, label, distance, nearest
                    upper = rounded_up(nearest, screen)
                home = screen.group_of[other]
                if other != label and home == group:
                    rival = distance if distance < rival else rival
                elif other != label:
                    bounds[home, row] = min(bounds[home, row], _rounded_down(distance, screen))
            bounds[group, row] = _rounded_down(rival, screen)
        labels[start + row] = label
        bounds[n_groups, row] = upper
    return count
