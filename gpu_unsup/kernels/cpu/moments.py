"""The M-step's sums on chunks of rows, over the pairs that the E-step kept.

Here a vector's lanes are columns. One task at a time owns a shard's sums for a component.
"""

from typing import NamedTuple

import numpy as np

from gpu_unsup.kernels.cpu.compiling import helper, inlined, kernel
from gpu_unsup.kernels.cpu.densities import CHUNK, Batch
from gpu_unsup.kernels.cpu.panels import lanes_for, new_list, new_panels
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
_OUTER_RUN = 64  # Rounding grows with the run, and correlated columns magnify it.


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
    blocks: np.ndarray  # The chunk by blocks of columns: a vector for each row
    gaps: np.ndarray  # Likewise, for the listed rows; empty for diagonal covariances
    weighted_gaps: np.ndarray


def new_scratch(d: int, dtype: np.dtype, is_diagonal: bool) -> Scratch:
    n_blocks = -(-d // lanes_for(dtype))
    blocks = new_panels(n_blocks, CHUNK + 1, dtype)
    blocks[:, -lanes_for(dtype) :] = 0
    gaps = (new_panels(0 if is_diagonal else n_blocks, CHUNK + 1, dtype) for _ in range(2))
    return Scratch(new_list(CHUNK), np.zeros(CHUNK + 1, dtype), blocks, *gaps)


@helper
def _add(sums: np.ndarray, at: int, vector: Vector) -> None:
    store(sums, at, load(sums, at, vector) + as_float64(vector))


@inlined
def _add_block(
    j: int, block: int, count: int, about: np.ndarray, sums: Sums, scratch: Scratch
) -> None:
    """Sum one block of columns over the listed rows, two at a time to hide the adder's latency."""
    listed, shares, blocks, gaps, weighted_gaps = scratch
    d, lanes, origin = about.shape[1], lanes_of(blocks), block * blocks.shape[1]
    center = load_where(about, j * d + block * lanes, first_lanes(d - block * lanes, blocks))
    linear = square = splat(0, blocks)
    for position in range(0, count, 2):
        row, other = item(listed, position), item(listed, position + 1)
        gap = load(blocks, origin + row * lanes, blocks) - center
        other_gap = load(blocks, origin + other * lanes, blocks) - center
        weighted, other_weighted = gap * item(shares, row), other_gap * item(shares, other)
        linear = linear + (weighted + other_weighted)
        if gaps.shape[0]:
            at = origin + position * lanes
            store(gaps, at, gap)
            store(gaps, at + lanes, other_gap)
            store(weighted_gaps, at, weighted)
            store(weighted_gaps, at + lanes, other_weighted)
        else:
            square = square + fma(weighted, gap, other_weighted * other_gap)
    at = j * sums.first.shape[1] + block * lanes
    _add(sums.first, at, linear)
    if gaps.shape[0] == 0:
        _add(sums.second, at, square)


@inlined
def _add_outer_products(
    start: int, stop: int, d: int, second: np.ndarray, scratch: Scratch
) -> None:
    gaps, weighted = scratch.gaps, scratch.weighted_gaps
    lanes, width = lanes_of(gaps), second.shape[1]
    for block in range(gaps.shape[0]):
        for row in range(block * lanes, d, OUTER_TILE):
            left, right = block * gaps.shape[1], row // lanes * gaps.shape[1] + row % lanes
            sum0 = sum1 = sum2 = sum3 = splat(0, gaps)
            for at in range(start * lanes, stop * lanes, lanes):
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
    listed, shares, blocks, gaps, _ = scratch
    d, lanes = X.shape[1], lanes_of(shares)
    for first in range(start, stop, CHUNK):
        pairs, n_rows = batch.pairs[first // CHUNK], min(CHUNK, stop - first)
        for row in range(n_rows):
            for block in range(blocks.shape[0]):
                inside = first_lanes(d - block * lanes, blocks)
                x = load_where(X, (first + row) * d + block * lanes, inside)
                store(blocks, block * blocks.shape[1] + row * lanes, x)
        for j in range(first_component, stop_component):
            count, mass = 0, splat(0, shares)
            for row in range(0, n_rows, lanes):
                share = load(pairs, row * pairs.shape[1] + j * lanes, shares)
                share = share * load(batch.scale, first + row, shares)
                count, mass = append_lanes(listed, count, share > 0, row), mass + share
                store(shares, row, share)
            if count == 0:
                continue
            listed[count] = CHUNK  # A row of zeros with no share, to complete the last two.
            sums.counts[j] += total(as_float64(mass))

            for block in range(blocks.shape[0]):
                _add_block(j, block, count, about, sums, scratch)
            second = sums.second[min(j, sums.second.shape[0] - 1)]
            for low in range(0, count if gaps.shape[0] else 0, _OUTER_RUN):
                _add_outer_products(low, min(low + _OUTER_RUN, count), d, second, scratch)
