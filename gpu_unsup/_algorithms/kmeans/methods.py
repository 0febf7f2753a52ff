"""Starting centres by the name of their method."""

import numpy as np

from gpu_unsup._algorithms.kmeans.parallel import draw_by_cost, kmeans_parallel
from gpu_unsup._algorithms.kmeans.starts import (
    check_enough_weighted,
    greedy_kmeans_plusplus,
    random_rows,
)
from gpu_unsup._core.device import Array
from gpu_unsup.kernels.parts import Data, for_drawing
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.take import rows_as_centers


def starting_centers(
    data: Data, method: str, k: int, random_state: np.random.RandomState, *, verbose: bool = False
) -> Array:
    """By "random", "k-means++" or "k-means||", which stands in for k passes over parts."""
    if method != "k-means||":
        data = for_drawing(data)
    if method == "random" and isinstance(data, Rows):
        return rows_as_centers(data, random_rows(data, k, random_state))
    if method == "random":
        centers = draw_by_cost(data, k, random_state)
        check_enough_weighted(len(centers), k)
        return centers
    if method == "k-means++" and isinstance(data, Rows):
        seeds = greedy_kmeans_plusplus(data, k, random_state, verbose=verbose)
        return rows_as_centers(data, seeds)
    return kmeans_parallel(data, k, random_state, verbose=verbose)
