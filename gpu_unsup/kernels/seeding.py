"""The per-row work of k-means++."""

from typing import Protocol

from gpu_unsup._core.device import Array
from gpu_unsup.kernels import sparse
from gpu_unsup.kernels.bodies import bodies_for
from gpu_unsup.kernels.rows import Rows


class SeedSearch(Protocol):
    """Tracks each row's cost: its weight times its squared distance to the nearest seed.

    A round calls `sample`, `gains` and `accept` in that order. Distances are direct differences
    in the rows' dtype, sums over many rows are float64, and n x trials is never stored beyond
    `working_memory`.
    """

    def sample(self, fractions: Array) -> Array:
        """For each float64 fraction in [0, 1), the row at which the running cost reaches that
        share of the total, as int64. It has a positive cost, unless no row has: then it is row 0.
        """

    def gains(self, candidates: Array) -> Array:
        """How far the total cost would fall with each of the int64 rows as a seed, as float64.

        Equal rows get equal gains.
        """

    def accept(self, trial: Array) -> None:
        """Make `candidates[trial]` of the last `gains` a seed; `trial` is int64 of shape (1,)."""


def seed_search(rows: Rows, first: int, n_seeds: int, n_trials: int) -> SeedSearch:
    """Start from row `first`, for up to `n_seeds` seeds and `n_trials` candidates a round."""
    if rows.is_sparse:
        return sparse.SeedSearch(rows, first, n_trials)
    return bodies_for(rows.device, "seeding").SeedSearch(rows, first, n_seeds, n_trials)
