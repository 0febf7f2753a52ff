"""The M-step's sums on chunks of rows, over the pairs that the E-step kept.

Here a vector's lanes are columns. One task at a time owns a shard's sums for a component.
"""

from typing import NamedTuple

import numpy as np

from gpu_unsup.kernels.cpu.compiling import helper, inlined, kernel
from gpu_unsup.kernels.cpu.densities import CHUNK, Batch
from gpu_unsup.kernels.cpu.vectors import (
    Vector,
    append_lanes,
    as_float64,
    first_lanes,
    fma,
    item,
    lanes_of,
    load,
    load_where,
    splat,
    store,
    total,
)

OUTER_TILE = 4  # It divides a vector's lanes, so a tile's columns lie in one block.


class Sums(NamedTuple):
    """One shard's float64 sums. Rows are padded to whole vectors of the working dtype."""

    counts: np.ndarray  # (k,)
    first: np.ndarray  # (k, padded)
    second: (
        np.ndarray
    )  # (k or 1, d rounded up to tiles, padded), lower triangles; or (k, 1, padded)


class Scratch(NamedTuple):
    listed: np.ndarray
    shares: np.ndarray  # A component's responsibility for each row of the chunk
    gaps: np.ndarray  # (blocks of columns, CHUNK * lanes); empty for diagonal covariances
    weighted_gaps: np.ndarray


@helper
def _add(sums: np.ndarray, at: int, vector: Vector) -> None:
    store(sums, at, load(sums, at, vector) + as_float64(vector))


@inlined
def _add_outer_products(count: int, d: int, second: np.ndarray, scratch: Scratch) -> None:
    gaps, weighted = scratch.gaps, scratch.weighted_gaps
    lanes, width = lanes_of(gaps), second.shape[1]
    for block in range(gaps.shape[0]):
        for row in range(block * lanes, d, OUTER_TILE):
            left, right = block * gaps.shape[1], row // lanes * gaps.shape[1] + row % lanes
            sum0 = sum1 = sum2 = sum3 = splat(0, gaps)
            for at in range(0, count * lanes, lanes):
                gap = load(gaps, left + at, gaps)
                sum0 = fma(gap, item(weighted, right + at), sum0)
                sum1 = fma(gap, item(weighted, right + at + 1), sum1)
                sum2 = fma(gap, item(weighted, right + at + 2), sum2)
                sum3 = fma(gap, item(weighted, right + at + 3), sum3)
            out = row * width + block * lanes
            _add(second, out, sum0)
            _add(second, out + width, sum1)
            _add(second, out + 2 * width, sum2)
            _add(second, out + 3 * width, sum3)


@kernel
def add_moments(
    X: np.ndarray,
    start: int,
    stop: int,
    first_component: int,
    stop_component: int,
    about: np.ndarray,
    batch: Batch,
    sums: Sums,
    scratch: Scratch,
) -> None:
    """Add a range of the batch's rows `X`, which starts at a chunk, for a range of components."""
    listed, shares, gaps, weighted_gaps = scratch
    d, lanes, width = X.shape[1], lanes_of(shares), sums.first.shape[1]
    for first in range(start, stop, CHUNK):
        pairs, n_rows = batch.pairs[first // CHUNK], min(CHUNK, stop - first)
        for j in range(first_component, stop_component):
            count, mass = 0, splat(0, shares)
            for row in range(0, n_rows, lanes):
                share = load(pairs, row * pairs.shape[1] + j * lanes, shares)
                share = share * load(batch.scale, first + row, shares)
                count, mass = append_lanes(listed, count, share > 0, row), mass + share
                store(shares, row, share)
            if count == 0:
                continue
            sums.counts[j] += total(as_float64(mass))

            for column in range(0, d, lanes):
                inside = first_lanes(d - column, shares)
                center = load_where(about, j * d + column, inside)
                linear = square = splat(0, shares)
                for position in range(count):
                    row = item(listed, position)
                    gap = load_where(X, (first + row) * d + column, inside) - center
                    weighted = gap * item(shares, row)
                    linear, square = linear + weighted, fma(weighted, gap, square)
                    if gaps.shape[0]:
                        at = column // lanes * gaps.shape[1] + position * lanes
                        store(gaps, at, gap)
                        store(weighted_gaps, at, weighted)
                _add(sums.first, j * width + column, linear)
                if gaps.shape[0] == 0:
                    _add(sums.second, j * width + column, square)
            if gaps.shape[0]:
                _add_outer_products(
                    count, d, sums.second[min(j, sums.second.shape[0] - 1)], scratch
                )
