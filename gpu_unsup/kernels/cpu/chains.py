"""The bodies of the nearest-neighbour chain, and of Prim's algorithm."""

import math

import numpy as np

from gpu_unsup._core.blocks import row_blocks
from gpu_unsup._core.pool import for_each, split_rows
from gpu_unsup.kernels.chains import METHODS, NONE, Chain
from gpu_unsup.kernels.cpu.compiling import helper, inlined, kernel
from gpu_unsup.kernels.cpu.emitter import PANEL_BYTES
from gpu_unsup.kernels.cpu.vectors import (
    any_lane,
    first_lanes,
    item,
    lanes_of,
    load,
    load_where,
    put,
    splat,
    store,
)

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
    """The first cluster that is nearer than `nearest`, and than all others; or else that one.

    Those whose size is NaN are passed over.
    """
    least, lanes = np.inf if nearest == NONE else item(line, nearest), lanes_of(line)
    at, last = 0, len(sizes) - lanes
    while at < len(sizes):
        bound = splat(least, line)
        while at <= last and not any_lane(load(line, at, line) + load(sizes, at, line) * 0 < bound):
            at += lanes
        for cluster in range(at, min(at + lanes, len(sizes))):
            if item(line, cluster) < least and item(sizes, cluster) > 0:
                least, nearest = item(line, cluster), cluster
        at += lanes
    return nearest


def new_line(m: int) -> np.ndarray:
    """With room for the last vector that `_measure` stores."""
    return np.empty((1, m + PANEL_BYTES // 8))


@helper
def _measure(line: np.ndarray, columns: np.ndarray, sizes: np.ndarray, own: int) -> None:
    """Ward's squared heights, with the same bits from either end."""
    (d, m), a = columns.shape, item(sizes, own)
    for at in range(0, m, lanes_of(line)):
        inside, sums = first_lanes(m - at, line), splat(0, line)
        for start in range(0, d * m, m):
            gaps = load_where(columns, start + at, inside) - item(columns, start + own)
            sums = sums + gaps * gaps
        b = load_where(sizes, at, inside)
        store(line, at, sums * (b * (2 * a) / (b + a)))


@inlined
def _join_centroids(columns: np.ndarray, share: float, kept: int, gone: int) -> None:
    for start in range(0, columns.size, columns.shape[1]):
        old = item(columns, start + kept)
        put(columns, start + kept, old + (item(columns, start + gone) - old) * share)


@helper
def _update_line(chain: Chain, place: int) -> None:
    """A line fetches its heights to newer clusters from theirs, and only when it is needed.

    To write each merge into all lines would miss the cache for many that are soon outdated.
    """
    lines, own, m = chain.lines, item(chain.holders, place), len(chain.sizes)
    for merge in range(item(chain.seen, place), item(chain.progress, 1)):
        newer = item(chain.merges.kept, merge)
        source = max(item(chain.places, newer), 0)  # Any line will do for one that is gone.
        put(lines, place * m + newer, item(lines, source * m + own))
    put(chain.seen, place, item(chain.progress, 1))


@kernel
def _update_lines(chain: Chain) -> None:
    for place in range(len(chain.holders)):
        if item(chain.holders, place) != NONE:
            _update_line(chain, place)
        put(chain.seen, place, item(chain.progress, 1))


@inlined
def _join_lines(chain: Chain, method: int, kept: int, gone: int, height: float) -> None:
    places, sizes, m = chain.places, chain.sizes, len(chain.sizes)
    xs, ys = chain.lines[item(places, gone)], chain.lines[item(places, kept)]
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
    put(chain.seen, item(places, kept), item(chain.progress, 1) + 1)
    put(chain.holders, item(places, gone), NONE)
    put(places, gone, NONE)


@kernel
def _follow(chain: Chain, method: int, n_merges: int) -> int:
    places, below, progress, lowest = chain.places, chain.below, chain.progress, 0
    sizes, has_centroids = chain.sizes, len(chain.columns) > 0
    for _ in range(1 + _VALUES_PER_CALL // len(sizes)):
        if item(progress, 1) == n_merges:
            break
        if item(progress, 0) == NONE:
            while not item(sizes, lowest) > 0:
                lowest += 1
            put(progress, 0, lowest)
            put(below, lowest, lowest)
        top = item(progress, 0)
        previous = NONE if item(below, top) == top else item(below, top)
        if not has_centroids and item(places, top) == NONE:
            return top
        line = chain.lines[0 if has_centroids else item(places, top)]
        if has_centroids:
            _measure(line, chain.columns, sizes, top)
        else:
            _update_line(chain, item(places, top))
        put(line, top, np.inf)
        nearest = _nearest(line, sizes, previous)
        # A link farther down can seem nearer than the previous one only by rounding.
        if item(below, nearest) == NONE:
            put(below, nearest, top)
            put(progress, 0, nearest)
            continue
        if not has_centroids and item(places, previous) == NONE:
            return previous

        kept, gone, count = max(top, previous), min(top, previous), item(progress, 1)
        put(chain.merges.kept, count, kept)
        put(chain.merges.gone, count, gone)
        height, size = item(line, previous), item(sizes, kept) + item(sizes, gone)
        put(chain.merges.heights, count, math.sqrt(height) if has_centroids else height)
        if has_centroids:
            _join_centroids(chain.columns, item(sizes, gone) / size, kept, gone)
        else:
            _update_line(chain, item(places, previous))
            _join_lines(chain, method, kept, gone, height)
        put(sizes, kept, size)
        put(sizes, gone, np.nan)
        put(progress, 0, NONE if item(below, previous) == previous else item(below, previous))
        put(progress, 1, count + 1)
        put(below, kept, NONE)
    return NONE


def follow_chain(chain: Chain, method: int, n_merges: int) -> int:
    wanted = NONE
    while wanted == NONE and chain.progress[1] < n_merges:
        wanted = _follow(chain, method, n_merges)
    if wanted != NONE:
        _update_lines(chain)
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
        put(is_left, item(path, step), np.nan)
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
