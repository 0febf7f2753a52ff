"""The M-step's sums on chunks of rows, over the pairs that the E-step kept.

Here a vector's lanes are columns. One task at a time owns a shard's sums for a component and band.
"""

from typing import NamedTuple

import numpy as np

from gpu_unsup._core.blocks import ceil_div
from gpu_unsup.kernels.cpu.compiling import helper, inlined, kernel
from gpu_unsup.kernels.cpu.densities import CHUNK, Batch
from gpu_unsup.kernels.cpu.panels import new_list, new_panels, panel_lanes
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
    prefetch,
    splat,
    store,
    total,
)

OUTER_TILE = 4  # It divides a vector's lanes, so a tile's columns lie in one block.
_OUTER_RUN = 64  # Rounding grows with the run, and correlated columns magnify it.
_BAND_BLOCKS = 16  # Of a chunk: as many as stay in cache while each component takes its turn.


class Sums(NamedTuple):
    """One shard's float64 sums. Rows are padded to whole vectors of the working dtype."""

    counts: np.ndarray  # (k,)
    first: np.ndarray  # (k, padded)
    # Lower triangles, (k or 1, d rounded up to tiles, padded); or diagonals, (k, 1, padded).
    second: np.ndarray
    drifts: np.ndarray  # Like `first` if tied, and otherwise empty


class Scratch(NamedTuple):
    listed: np.ndarray
    totals: np.ndarray  # If tied, the sum of each row's pairs
    shares: np.ndarray  # A component's responsibility for each row of the chunk
    blocks: np.ndarray  # A band of the chunk by blocks of columns: a vector for each row
    gaps: np.ndarray  # Likewise, for the listed rows; empty for diagonal covariances
    weighted_gaps: np.ndarray


def band_width(d: int, dtype: np.dtype, is_diagonal: bool) -> int:
    """How many columns are summed together. Only diagonal covariances let them be divided."""
    return min(d, _BAND_BLOCKS * panel_lanes(dtype)) if is_diagonal else d


def new_scratch(d: int, dtype: np.dtype, is_diagonal: bool) -> Scratch:
    n_blocks = ceil_div(band_width(d, dtype, is_diagonal), panel_lanes(dtype))
    blocks = new_panels(n_blocks, CHUNK + 1, dtype)
    blocks[:, -panel_lanes(dtype) :] = 0
    gaps, weighted = (
        new_panels(0 if is_diagonal else n_blocks, CHUNK + 1, dtype) for _ in range(2)
    )
    totals, shares = np.zeros((2, CHUNK + 1), dtype)
    return Scratch(new_list(CHUNK), totals, shares, blocks, gaps, weighted)


@helper
def _add(sums: np.ndarray, at: int, vector: Vector) -> None:
    store(sums, at, load(sums, at, vector) + as_float64(vector))


@inlined
def _add_block(
    j: int, block: int, column: int, count: int, about: np.ndarray, sums: Sums, scratch: Scratch
) -> None:
    """Sum one block of columns over the listed rows, two at a time to hide the adder's latency."""
    listed, _, shares, blocks, gaps, weighted_gaps = scratch
    d, lanes, origin = about.shape[1], lanes_of(blocks), block * blocks.shape[1]
    center = load_where(about, j * d + column, first_lanes(d - column, blocks))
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
    at = j * sums.first.shape[1] + column
    _add(sums.first, at, linear)
    if gaps.shape[0] == 0:
        _add(sums.second, at, square)


@helper
def _add_outer_run(start: int, stop: int, d: int, second: np.ndarray, scratch: Scratch) -> None:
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


@inlined
def _add_outer_products(count: int, d: int, second: np.ndarray, scratch: Scratch) -> None:
    for start in range(0, count, _OUTER_RUN):
        _add_outer_run(start, min(start + _OUTER_RUN, count), d, second, scratch)


@inlined
def _copy_blocks(X: np.ndarray, first: int, n_rows: int, left: int, blocks: np.ndarray) -> None:
    d, lanes = X.shape[1], lanes_of(blocks)
    for row in range(n_rows):
        for block in range(blocks.shape[0]):
            column = left + block * lanes
            prefetch(X, (first + row + 4) * d + column)
            x = load_where(X, (first + row) * d + column, first_lanes(d - column, blocks))
            store(blocks, block * blocks.shape[1] + row * lanes, x)


@inlined
def _list_shares(
    j: int, first: int, n_rows: int, batch: Batch, scratch: Scratch
) -> tuple[int, float]:
    """List the chunk's rows in which component j has a share. Returns their number and sum."""
    pairs, listed, shares = batch.pairs[first // CHUNK], scratch.listed, scratch.shares
    count, mass, lanes = 0, splat(0, shares), lanes_of(shares)
    for row in range(0, n_rows, lanes):
        share = load(pairs, row * pairs.shape[1] + j * lanes, shares)
        share = share * load(batch.scale, first + row, shares)
        count, mass = append_lanes(listed, count, share > 0, row), mass + share
        store(shares, row, share)
    listed[count] = CHUNK  # A row of zeros with no share, to complete the last two.
    return count, total(as_float64(mass))


@kernel
def add_moments(
    X: np.ndarray,
    start: int,
    stop: int,
    left: int,
    first_component: int,
    stop_component: int,
    about: np.ndarray,
    batch: Batch,
    sums: Sums,
    scratch: Scratch,
) -> None:
    """Add a range of the batch's rows `X`, which starts at a chunk, for the band of columns from
    `left` on and a range of components.
    """
    lanes = lanes_of(scratch.blocks)
    n_blocks = min(len(scratch.blocks), (X.shape[1] - left + lanes - 1) // lanes)
    for first in range(start, stop, CHUNK):
        n_rows = min(CHUNK, stop - first)
        _copy_blocks(X, first, n_rows, left, scratch.blocks)
        for j in range(first_component, stop_component):
            count, mass = _list_shares(j, first, n_rows, batch, scratch)
            if count == 0:
                continue
            if left == 0:
                sums.counts[j] += mass
            for block in range(n_blocks):
                _add_block(j, block, left + block * lanes, count, about, sums, scratch)
            if scratch.gaps.shape[0]:
                _add_outer_products(count, X.shape[1], sums.second[j], scratch)


@inlined
def _start_blends(first: int, n_rows: int, k: int, batch: Batch, scratch: Scratch) -> None:
    """Total each row's shares, and zero its blended gap."""
    pairs, gaps, lanes = batch.pairs[first // CHUNK], scratch.gaps, lanes_of(scratch.gaps)
    for row in range(0, n_rows, lanes):
        mass, scale = splat(0, gaps), load(batch.scale, first + row, gaps)
        for j in range(k):
            mass = mass + load(pairs, row * pairs.shape[1] + j * lanes, gaps) * scale
        store(scratch.totals, row, mass)
    for at in range(0, gaps.size, lanes):
        store(gaps, at, splat(0, gaps))


@inlined
def _blend_block(
    j: int,
    block: int,
    count: int,
    is_blended: bool,
    about: np.ndarray,
    sums: Sums,
    scratch: Scratch,
) -> None:
    """Add to the listed rows' blended gaps and the first moment, or once blended, to the drift."""
    listed, totals, shares, blocks, blended, _ = scratch
    d, lanes, origin = about.shape[1], lanes_of(blocks), block * blocks.shape[1]
    center = load_where(about, j * d + block * lanes, first_lanes(d - block * lanes, blocks))
    running = splat(0, blocks)
    for position in range(count):
        row = item(listed, position)
        at, share = origin + row * lanes, item(shares, row)
        gap, blend = load(blocks, at, blocks) - center, load(blended, at, blocks)
        if is_blended:
            running = fma(gap - blend, share, running)
        else:
            running = fma(gap, share, running)
            store(blended, at, fma(gap, share / item(totals, row), blend))
    _add(
        sums.drifts if is_blended else sums.first, j * sums.first.shape[1] + block * lanes, running
    )


@kernel
def add_tied_moments(
    X: np.ndarray,
    start: int,
    stop: int,
    about: np.ndarray,
    batch: Batch,
    sums: Sums,
    scratch: Scratch,
) -> None:
    """As `add_moments`, for all components, leaving the sums that `kernels.tied` describes."""
    k, (_, totals, _, blocks, blended, weighted) = about.shape[0], scratch
    for first in range(start, stop, CHUNK):
        n_rows = min(CHUNK, stop - first)
        _copy_blocks(X, first, n_rows, 0, blocks)
        _start_blends(first, n_rows, k, batch, scratch)
        for turn in range(2 * k):
            j, is_blended = turn % k, turn >= k
            count, mass = _list_shares(j, first, n_rows, batch, scratch)
            sums.counts[j] += 0 if is_blended else mass
            for block in range(blocks.shape[0] if count else 0):
                _blend_block(j, block, count, is_blended, about, sums, scratch)
        for block in range(blocks.shape[0]):
            for row in range(n_rows):
                at = block * blocks.shape[1] + row * lanes_of(blocks)
                store(weighted, at, load(blended, at, blocks) * item(totals, row))
        _add_outer_products(n_rows, X.shape[1], sums.second[0], scratch)
