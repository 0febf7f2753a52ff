"""The body of `SeedSearch`. Every choice stays on the device."""

import math

from gpu_unsup._core.blocks import ceil_div, row_blocks
from gpu_unsup._core.device import Array
from gpu_unsup.kernels.cuda.catalog import TILE_ROWS, TRIALS_PER_PASS
from gpu_unsup.kernels.cuda.launching import Launcher, rows_of, threads_for
from gpu_unsup.kernels.rows import Rows

# Enough to fill any card several times over. Each block leaves one sum per candidate.
MOST_SCORING_BLOCKS = 4096


class SeedSearch:
    def __init__(self, rows: Rows, first: int, n_seeds: int, n_trials: int) -> None:
        (n, d), device, xp = rows.shape, rows.device, rows.device.xp
        self._rows = rows
        self._launch = Launcher(device, rows.dtype)
        self._closest = device.full(n, math.inf, rows.dtype)
        self._improved = device.empty(n, xp.int32)
        self._chunk_costs = device.empty(threads_for(n), xp.float64)
        batch_rows = self._launch.rows_per_launch(TRIALS_PER_PASS * d, on_any_card=True)
        self._batches = row_blocks(n, batch_rows)
        self._candidates = device.full(1, first, xp.int64)
        self._accept(device.full(1, 0, xp.int64), improved=None)

    def sample(self, fractions: Array) -> Array:
        rows, count = self._rows, fractions.shape[0]
        sampled = rows.device.empty(count, rows.device.xp.int64)
        costs = self._closest, rows.weights, rows.shape[0], self._chunk_costs
        self._launch("sample_rows", count, *costs, fractions, sampled)
        return sampled

    def gains(self, candidates: Array) -> Array:
        rows, xp, n_trials = self._rows, self._rows.device.xp, candidates.shape[0]
        self._candidates = candidates
        blocks = min(ceil_div(self._batches[0][1], TILE_ROWS), MOST_SCORING_BLOCKS)
        shares = rows.device.empty((len(self._batches) * blocks, n_trials), xp.float64)
        for index, span in enumerate(self._batches):
            X = rows_of(rows.values, *span)
            out = rows_of(shares, index * blocks, (index + 1) * blocks)
            batch = X, *X.shape, rows_of(self._closest, *span), rows_of(rows.weights, *span)
            for first in range(0, n_trials, TRIALS_PER_PASS):
                improved = rows_of(self._improved, *span) if first == 0 else None
                trials = rows.values, candidates, n_trials, first
                self._launch("score_candidates", blocks, *batch, improved, *trials, out)
        gains = rows.device.empty(n_trials, xp.float64)
        self._launch("add_shares", n_trials, shares, *shares.shape, gains)
        return gains

    def accept(self, trial: Array) -> None:
        self._accept(trial, self._improved)

    def _accept(self, trial: Array, improved: Array | None) -> None:
        rows = self._rows
        inputs = rows.values, *rows.shape, rows.weights, self._candidates, trial, improved
        blocks = threads_for(rows.shape[0])
        self._launch("accept_seed", blocks, *inputs, self._closest, self._chunk_costs)
