"""Groups of centres. Each row keeps one lower bound for each group."""

import numpy as np

from gpu_unsup._core.blocks import ceil_div, round_up
from gpu_unsup.kernels.cpu.screen import Groups
from gpu_unsup.kernels.cpu.tiling import TILE


def whole_tiles(n_points: float) -> int:
    return round_up(n_points, TILE)


def consecutive_groups(n_centers: int, size: int) -> Groups:
    center_in = np.arange(whole_tiles(n_centers), dtype=np.int32)
    return Groups(center_in, center_in[:n_centers] // size, size)


def nearby_groups(centers: np.ndarray, size: int) -> Groups:
    """Groups of centres that lie together, so that most groups are far from any one row."""
    groups = consecutive_groups(len(centers), size)
    order = _bisect(centers, np.arange(len(centers)), size)
    groups.center_in[: len(order)] = order
    groups.group_of[order] = groups.group_of.copy()
    return groups


def _bisect(centers: np.ndarray, members: np.ndarray, size: int) -> np.ndarray:
    """`members`, sorted along their widest direction and cut between groups, recursively."""
    if len(members) <= size:
        return members
    spread = centers.take(members, axis=0)
    spread -= spread.sum(axis=0) / len(members)
    # einsum, not BLAS, whose threads would go on spinning while ours work.
    position = np.einsum("ij,j->i", spread, spread[np.einsum("ij,ij->i", spread, spread).argmax()])
    for _ in range(3):
        position = np.einsum("ij,j->i", spread, np.einsum("ij,i->j", spread, np.sign(position)))
    ordered = members[np.argsort(position)]
    n_groups = ceil_div(len(members), size)
    balanced = round(np.count_nonzero(position < 0) / size)
    fewest = max(1, n_groups // 4)
    cut = size * min(max(balanced, fewest), n_groups - fewest)
    return np.concatenate([_bisect(centers, half, size) for half in (ordered[:cut], ordered[cut:])])
