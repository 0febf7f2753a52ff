"""The bodies of the nearest-neighbour chain, and of Prim's algorithm."""

import math

import numpy as np

from gpu_unsup._core.blocks import row_blocks
from gpu_unsup.kernels.chains import METHODS, NONE, Chain
from gpu_unsup.kernels.cpu.compiling import helper, inlined, kernel
from gpu_unsup.kernels.cpu.pool import for_each, split_rows
from gpu_unsup.kernels.cpu.vectors import any_lane, first_lanes, item, lanes_of, load_where, put

_WARD, _AVERAGE = map(METHODS.index, ("ward", "average"))
_STRIP = 32
_VALUES_PER_CALL = 2**23  # Ctrl-C is noticed between calls.


@kernel
def _mirror(lines: np.ndarray, start: int, stop: int) -> None:
    m = len(lines)
    for first in range(start, stop, _STRIP):
        last = min(first + _STRIP, stop)
        for corner in range(0, last, _STRIP):
            for row in range(first, last):
                for column in range(corner, min(corner + _STRIP, row)):
                    put(lines, row * m + column, item(lines, column * m + row))


def mirror(lines: np.ndarray) -> None:
    for_each(lambda *span: _mirror(lines, *span), split_rows(len(lines), 2 * len(lines), _STRIP))


@inlined
def _nearest(line: np.ndarray, sizes: np.ndarray, nearest: int) -> int:
    """The first cluster that is nearer than `nearest`, and than all others; or else that one."""
    least, lanes = np.inf if nearest == NONE else item(line, nearest), lanes_of(line)
    for at in range(0, len(line), lanes):
        inside = first_lanes(len(line) - at, line)
        if any_lane((load_where(line, at, inside) < least) & (load_where(sizes, at, inside) > 0)):
            for cluster in range(at, min(at + lanes, len(line))):
                if item(line, cluster) < least and item(sizes, cluster) > 0:
                    least, nearest = item(line, cluster), cluster
    return nearest


@helper
def _make_room(chain: Chain, cluster: int, spared: int) -> int:
    """Take a free line, or that of the smallest cluster, which is the cheapest to measure again."""
    place, least = 0, np.inf
    for line in range(len(chain.holders)):
        holder = item(chain.holders, line)
        size = 0.0 if holder == NONE else item(chain.sizes, holder)
        if size < least and (holder == NONE or holder != spared):
            place, least = line, size
    if least > 0:
        put(chain.places, item(chain.holders, place), NONE)
    put(chain.holders, place, cluster)
    put(chain.places, cluster, place)
    return cluster


@inlined
def _join(chain: Chain, method: int, kept: int, gone: int, height: float) -> None:
    lines, holders, sizes, m = chain.lines, chain.holders, chain.sizes, len(chain.sizes)
    xs, ys = lines[item(chain.places, gone)], lines[item(chain.places, kept)]
    a, b = item(sizes, gone), item(sizes, kept)
    if method == _WARD:
        for i in range(m):
            c, x, y = item(sizes, i), item(xs, i), item(ys, i)
            t = 1 / (a + b + c)
            square = (c + a) * t * x * x + (c + b) * t * y * y - c * t * height * height
            put(ys, i, math.sqrt(square))
    elif method == _AVERAGE:
        for i in range(m):
            put(ys, i, (a * item(xs, i) + b * item(ys, i)) / (a + b))
    else:
        for i in range(m):
            put(ys, i, max(item(xs, i), item(ys, i)))
    put(sizes, kept, a + b)
    put(sizes, gone, np.nan)
    put(holders, item(chain.places, gone), NONE)
    for line in range(len(holders)):
        if item(holders, line) != NONE:
            put(lines, line * m + kept, item(ys, item(holders, line)))


@kernel
def _follow(chain: Chain, method: int, n_merges: int) -> int:
    places, below, progress, lowest = chain.places, chain.below, chain.progress, 0
    while item(progress, 1) < n_merges:
        if item(progress, 0) == NONE:
            while not item(chain.sizes, lowest) > 0:
                lowest += 1
            put(progress, 0, lowest)
            put(below, lowest, lowest)
        top = item(progress, 0)
        previous = NONE if item(below, top) == top else item(below, top)
        if item(places, top) == NONE:
            return _make_room(chain, top, previous)
        line = chain.lines[item(places, top)]
        put(line, top, np.inf)
        nearest = _nearest(line, chain.sizes, previous)
        # A link farther down can seem nearer than the previous one only by rounding.
        if item(below, nearest) == NONE:
            put(below, nearest, top)
            put(progress, 0, nearest)
            continue
        if item(places, previous) == NONE:
            return _make_room(chain, previous, top)

        kept, gone, count = max(top, previous), min(top, previous), item(progress, 1)
        put(chain.merges.kept, count, kept)
        put(chain.merges.gone, count, gone)
        put(chain.merges.heights, count, item(line, previous))
        _join(chain, method, kept, gone, item(line, previous))
        put(progress, 0, NONE if item(below, previous) == previous else item(below, previous))
        put(progress, 1, count + 1)
        put(below, kept, NONE)
    return NONE


def follow_chain(chain: Chain, method: int, n_merges: int) -> int:
    wanted, step = NONE, 1 + _VALUES_PER_CALL // len(chain.sizes)
    while wanted == NONE and chain.progress[1] < n_merges:
        wanted = _follow(chain, method, min(n_merges, int(chain.progress[1]) + step))
    return wanted


@kernel
def _extend(
    distances: np.ndarray,
    start: int,
    stop: int,
    gaps: np.ndarray,
    is_left: np.ndarray,
    path: np.ndarray,
) -> None:
    for step in range(start, stop):
        line = distances[item(path, step)]
        put(is_left, item(path, step), 0)
        for row in range(len(line)):
            is_nearer = (item(line, row) < item(gaps, row)) & (item(is_left, row) > 0)
            put(gaps, row, item(line, row) if is_nearer else item(gaps, row))
        put(path, step + 1, _nearest(gaps, is_left, NONE))


def prim_path(distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mirror(distances)
    n = len(distances)
    gaps, is_left, path = np.full(n, np.inf), np.ones(n), np.zeros(n, np.int64)
    for span in row_blocks(n - 1, _VALUES_PER_CALL // n):
        _extend(distances, *span, gaps, is_left, path)
    return path, gaps[path[1:]]
