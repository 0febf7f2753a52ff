"""Relabelling after the centres moved, with bounds that spare most rows the tiling.

One group of centres gives Hamerly's method, and several give Yinyang. `argmin` defines the bounds.
"""

from typing import NamedTuple

import numpy as np

from gpu_unsup.kernels.cpu.argmin import (
    OUTWARDS,
    Scratch,
    at_least,
    list_unproven,
    rounded_up,
    screen_listed,
    settle,
    two_nearest,
)
from gpu_unsup.kernels.cpu.compiling import inlined, kernel
from gpu_unsup.kernels.cpu.panels import pack
from gpu_unsup.kernels.cpu.screen import Screen
from gpu_unsup.kernels.cpu.tiling import exact_sq_distance
from gpu_unsup.kernels.cpu.vectors import gather, lanes_of, load, scatter, select, store

# Going group by group packs a row once per group, which pays only while few groups are open.
_MOST_OPEN_GROUPS = 0.55


class Drift(NamedTuple):
    """At least how far centres moved since the bounds were last valid, as float32."""

    of_center: np.ndarray
    of_group: np.ndarray


@inlined
def _loosen(bounds: np.ndarray, labels: np.ndarray, start: int, drift: Drift) -> None:
    n_groups, width = bounds.shape[0] - 1, bounds.shape[1]
    for group in range(n_groups + 1):
        row = 0
        while row < width:
            at = group * width + row
            bound = load(bounds, at, bounds)
            if group < n_groups:
                bound = (bound - drift.of_group[group]) * (1 - OUTWARDS)
            else:
                own = gather(drift.of_center, 0, load(labels, start + row, bounds))
                bound = (bound + own) * (1 + OUTWARDS)
            store(bounds, at, bound)
            row += lanes_of(bounds)


@inlined
def _screen_group(
    X: np.ndarray,
    start: int,
    group: int,
    screen: Screen,
    labels: np.ndarray,
    bounds: np.ndarray,
    scratch: Scratch,
) -> None:
    """Renew one group's bound for the rows to which it is open."""
    panel, listed = scratch
    count = list_unproven(bounds, group, group + 1, listed)
    position = 0
    while position < count:
        norms = pack(X, start, listed, position, screen.scale, screen.offset, panel)
        rows = load(listed, position, panel)
        best, second, slot = two_nearest(panel, norms, screen, group)
        is_own = gather(screen.center_in, 0, slot) == gather(labels, start, rows)
        lower = at_least(select(is_own, second, best), norms, screen)
        scatter(bounds, group * bounds.shape[1], rows, lower)
        position += lanes_of(panel)


@kernel
def relabel(
    X: np.ndarray,
    start: int,
    stop: int,
    screen: Screen,
    drift: Drift,
    labels: np.ndarray,
    all_bounds: np.ndarray,
    scratch: Scratch,
) -> tuple[int, int]:
    """Bring labels and bounds up to date.

    Returns how many (row, group) pairs were screened, and how many rows were close calls.
    """
    n_groups, width, listed = all_bounds.shape[1] - 1, all_bounds.shape[2], scratch.listed
    n_screened = n_close = 0
    while start < stop:
        bounds = all_bounds[start // width]
        _loosen(bounds, labels, start, drift)
        count = list_unproven(bounds, 0, n_groups, listed)
        n_open = count
        if n_groups > 1:
            # One distance to a row's own centre closes many groups.
            for position in range(count):
                row = listed[position]
                own = exact_sq_distance(X, start + row, screen.centers, labels[start + row])
                bounds[n_groups, row] = rounded_up(own, screen)
            n_open = 0
            for group in range(n_groups):
                n_open += list_unproven(bounds, group, group + 1, listed)
            count = list_unproven(bounds, 0, n_groups, listed)

        if n_open < _MOST_OPEN_GROUPS * count * n_groups:
            for group in range(n_groups):
                _screen_group(X, start, group, screen, labels, bounds, scratch)
            n_screened += n_open
            settle(X, start, screen, labels, bounds, listed)  # Mostly rows that change cluster.
        else:
            screen_listed(X, start, count, screen, labels, bounds, scratch)
            n_screened += count * n_groups
            n_close += settle(X, start, screen, labels, bounds, listed)
        start += width
    return n_screened, n_close
