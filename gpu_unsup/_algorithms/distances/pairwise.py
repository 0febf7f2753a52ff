"""The whole matrix of distances, and each query's closest row."""

from functools import partial

from gpu_unsup._algorithms.distances.blocks import distance_blocks, distances_for
from gpu_unsup._algorithms.distances.tuned import FROM_SQUARED, alike, points_of
from gpu_unsup._core.device import Array
from gpu_unsup._core.metric import Metric
from gpu_unsup.kernels.blocked import blocks_for, each_block
from gpu_unsup.kernels.distances import sq_distances_to_assigned
from gpu_unsup.kernels.nearest import nearest_centers
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.widening import widened

_FEWEST_TO_SCREEN = 16  # Queries that repay preparing the rows as centres.


def distance_matrix(queries: Rows, rows: Rows | None, metric: Metric, dtype: object) -> Array:
    """All the distances as `dtype`, one of the device's; `rows=None` means the queries."""
    return distances_for(queries, rows, metric).whole(dtype)


def closest_rows(queries: Rows, rows: Rows, metric: Metric) -> tuple[Array, Array]:
    """Each query's closest row, as int64 with ties to the lowest, and its float64 distance."""
    device, xp, m = queries.device, queries.device.xp, queries.shape[0]
    are_centers = metric.is_tuned and metric.name in FROM_SQUARED and not rows.is_sparse
    if are_centers and m >= _FEWEST_TO_SCREEN and (found := _screened(queries, rows, metric.name)):
        return found
    closest, least = device.empty(m, xp.int64), device.empty(m, xp.float64)

    def choose(block: Array, first: int, start: int, stop: int) -> None:
        lines, places = block[start:stop, :], slice(first + start, first + stop)
        closest[places] = found = xp.argmin(lines, axis=1)
        least[places] = widened(xp.take_along_axis(lines, found[:, None], axis=1)[:, 0], device)

    for first, _, block in distance_blocks(queries, rows, metric, bytes_per_pair=0):
        parts = blocks_for(device, block.shape[0], 8 * block.shape[1])
        each_block(device, partial(choose, block, first), parts)
    return closest, least


def _screened(queries: Rows, rows: Rows, metric: str) -> tuple[Array, Array] | None:
    """By k-means' search for the nearest centre. None if a row is blank, and so no point."""
    (points, blank), (targets, blank_rows) = (
        points_of(each, metric) for each in alike(queries, rows)
    )
    if blank_rows is not None:
        return None
    xp, centers = rows.device.xp, targets.widened().values
    closest = nearest_centers(points, rows.shape[0]).assign(centers)
    least = FROM_SQUARED[metric](xp, sq_distances_to_assigned(points, centers, closest))
    if blank is not None:
        closest, least = xp.where(blank, 0, closest), xp.where(blank, 1.0, least)
    return xp.astype(closest, xp.int64), least
