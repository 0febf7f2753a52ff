"""Nearest rows through the sieve, in rounds that each take more rows under a lower cutoff."""

from typing import NamedTuple

from gpu_unsup._core.blocks import round_up
from gpu_unsup._core.device import Array
from gpu_unsup.kernels.cuda.candidates import BYTES_PER_CANDIDATE, Ranking, empty_lines
from gpu_unsup.kernels.cuda.catalog import PACKED_CENTERS, SLAB, TILE_ROWS
from gpu_unsup.kernels.cuda.sieve import Sieve
from gpu_unsup.kernels.space import Space

# A round multiplies the rows seen by this, and so leaves about this many candidates a neighbour.
GROWTH = 3
# For a few neighbours of a few queries, launches cost more than candidates.
GROWTH_FOR_FEW = 16
SPARE_CANDIDATES = 512
NARROW_KERNELS = (2 * SLAB, "sift_short"), (4 * SLAB, "sift_medium")


class Outsiders(NamedTuple):
    """Only rows of another label count, and none labelled -1. Both sides' arrays go by row."""

    query_labels: Array  # int32
    query_floors: Array  # float64: no reduced distance is less
    labels: Array
    floors: Array


def sift_nearest(
    sieve: Sieve,
    space: Space,
    queries: Space,
    k: int,
    skip_own: bool = False,
    outsiders: Outsiders | None = None,
) -> Ranking:
    """As `Index.nearest`, for two spaces of one dtype."""
    device, xp = sieve.device, sieve.device.xp
    sides = space.rows.values, space.scales, queries.rows.values, queries.scales
    ranking = Ranking(queries, sides, k, skip_own)
    growth = GROWTH if max(queries.rows.shape[0], k) > TILE_ROWS else GROWTH_FOR_FEW
    room = min(2 * growth * ranking.wanted + SPARE_CANDIDATES, sieve.n)
    function = next((name for most, name in NARROW_KERNELS if sieve.d <= most), "sift_candidates")
    by_query: list[Array] = []
    by_place: list[Array] = []
    floors = None, None
    if outsiders:
        function, floors = "sift_links", (outsiders.floors, outsiders.query_floors)
        order = sieve.rows_in(0, round_up(sieve.n, PACKED_CENTERS))
        by_query = [outsiders.query_labels, xp.astype(outsiders.query_floors, xp.float32)]
        by_place = [xp.take(a, order) for a in (outsiders.labels, xp.astype(floors[0], xp.float32))]

    for first, packed in sieve.batches(queries, BYTES_PER_CANDIDATE * room):
        lines, last = empty_lines(packed.size, room, device), first + packed.size
        arguments = [*lines, *(array[first:last] for array in by_query), *by_place]
        start, stop = 0, round_up(growth * ranking.wanted, PACKED_CENTERS)
        while start < sieve.n:
            list(sieve.sift(function, packed, start, min(stop, sieve.n), *arguments))
            ranking.trim(lines)
            start, stop = stop, growth * stop
        rows = xp.arange(first, last, dtype=xp.int32, device=device.handle)
        ranking.settle(lines, rows, sieve.stride, floors)
        del lines, arguments
    return ranking
