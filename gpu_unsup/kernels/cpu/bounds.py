"""Labelling rows, with bounds that spare most rows the tiling.

One group of centres gives Hamerly's method, and several give Yinyang. `argmin` defines the bounds.
"""

import math

import numpy as np

from gpu_unsup.kernels.cpu.argmin import (
    ALL_GROUPS,
    OUTWARDS,
    Scratch,
    list_unproven,
    rounded_up,
    screen_listed,
    settle,
)
from gpu_unsup.kernels.cpu.compiling import inlined, kernel
from gpu_unsup.kernels.cpu.drift import CLEARANCE, NEIGHBORS, OWN, Drift
from gpu_unsup.kernels.cpu.panels import pack
from gpu_unsup.kernels.cpu.screen import Screen
from gpu_unsup.kernels.cpu.tiling import exact_sq_distance
from gpu_unsup.kernels.cpu.vectors import (
    item,
    lane_numbers,
    lanes_of,
    load,
    maximum,
    minimum,
    splat,
    store,
)

# Going group by group packs a row once per group, which pays only while few groups are open.
_MOST_OPEN_GROUPS = 0.55


@inlined
def _loosen(
    bounds: np.ndarray, labels: np.ndarray, start: int, drift: Drift, panel: np.ndarray
) -> None:
    n_groups, width, lanes = bounds.shape[0] - 1, bounds.shape[1], lanes_of(bounds)
    for row in range(0, width, lanes):
        pack(drift.by_center, 0, labels, start + row, None, None, panel)
        at = n_groups * width + row
        upper = (load(bounds, at, bounds) + load(panel, OWN * lanes, panel)) * (1 + OUTWARDS)
        store(bounds, at, upper)
        if n_groups == 1:
            before = load(bounds, row, bounds)
            to_neighbors = before - load(panel, NEIGHBORS * lanes, panel)
            cleared = load(panel, CLEARANCE * lanes, panel) - upper
            to_rest = maximum(before - item(drift.by_group, 0), cleared)
            store(bounds, row, minimum(to_neighbors, to_rest) * (1 - OUTWARDS))
    for group in range(n_groups if n_groups > 1 else 0):
        moved = item(drift.by_group, group)
        for at in range(group * width, (group + 1) * width, lanes):
            store(bounds, at, (load(bounds, at, bounds) - moved) * (1 - OUTWARDS))


@inlined
def _list_all(bounds: np.ndarray, count: int, listed: np.ndarray) -> None:
    width = bounds.shape[1]
    for row in range(0, width, lanes_of(listed)):
        store(listed, row, minimum(lane_numbers(listed) + row, count - 1))
        # Columns past the last row keep this upper bound, and so are never listed again.
        store(bounds, bounds.size - width + row, splat(-math.inf, bounds))


@inlined
def _tighten(
    X: np.ndarray,
    start: int,
    count: int,
    screen: Screen,
    labels: np.ndarray,
    bounds: np.ndarray,
    listed: np.ndarray,
) -> int:
    """Measure each listed row's own distance. Returns how many (row, group) pairs stay open."""
    n_groups = bounds.shape[0] - 1
    for position in range(count):
        row = item(listed, position)
        own = exact_sq_distance(X, start + row, screen.centers, item(labels, start + row))
        bounds[n_groups, row] = rounded_up(own, screen)
    n_open = 0
    for group in range(n_groups):
        n_open += list_unproven(bounds, group, group + 1, listed)
    return n_open


@kernel
def label_rows(
    X: np.ndarray,
    start: int,
    stop: int,
    screen: Screen,
    drift: Drift,
    labels: np.ndarray,
    all_bounds: np.ndarray,
    scratch: Scratch,
) -> tuple[int, int]:
    """Bring labels and bounds up to date; with an empty `drift`, make them from nothing.

    `all_bounds` has an entry for each chunk, or just one, which then serves as scratch. Returns how
    many (row, group) pairs were screened, and how many rows were close calls.
    """
    n_groups, width, listed = all_bounds.shape[1] - 1, all_bounds.shape[2], scratch.listed
    n_screened = n_close = 0
    while start < stop:
        bounds = all_bounds[min(start // width, all_bounds.shape[0] - 1)]
        by_group = False
        if drift.by_group.shape[0] == 0:
            count = min(width, stop - start)
            _list_all(bounds, count, listed)
        else:
            _loosen(bounds, labels, start, drift, scratch.panel)
            count = list_unproven(bounds, 0, n_groups, listed)
            if n_groups > 1:
                n_open = _tighten(X, start, count, screen, labels, bounds, listed)
                count = list_unproven(bounds, 0, n_groups, listed)
                by_group = n_open < _MOST_OPEN_GROUPS * count * n_groups

        for turn in range(n_groups if by_group else 1):
            if by_group:
                count = list_unproven(bounds, turn, turn + 1, listed)
            only = turn if by_group else ALL_GROUPS
            screen_listed(X, start, count, only, screen, labels, bounds, scratch)
            n_screened += count if by_group else count * n_groups
        n_settled = settle(X, start, screen, labels, bounds, listed)
        n_close += 0 if by_group else n_settled  # By group, rows that change cluster settle too.
        start += width
    return n_screened, n_close
