"""The body of `standard_normals`: Marsaglia's polar method, whose stream NumPy has frozen.

Only drawing points in the unit disc is serial. Their logarithms are taken on the pool.
"""

import math

import numpy as np

from gpu_unsup._core.pool import for_each, split_rows
from gpu_unsup.kernels.cpu.compiling import kernel

_POINTS_AT_ONCE, _CYCLES_PER_POINT = 2**14, 40


@kernel
def _keep_inside(uniforms: np.ndarray, points: np.ndarray, count: int) -> int:
    for i in range(len(uniforms)):
        x, y = 2 * uniforms[i, 0] - 1, 2 * uniforms[i, 1] - 1
        points[count, 0], points[count, 1] = y, x
        square = x * x + y * y
        count += (square < 1) & (square > 0)
    return count


@kernel
def _stretch(points: np.ndarray, start: int, stop: int) -> None:
    for i in range(start, stop):
        y, x = points[i, 0], points[i, 1]
        square = x * x + y * y
        factor = math.sqrt(-2 * math.log(square) / square)
        points[i, 0], points[i, 1] = factor * y, factor * x


def standard_normals(random_state: np.random.RandomState, count: int) -> np.ndarray:
    # Numbers come in pairs, and the state keeps the second of a pair that was not used up.
    first = int(random_state.get_state(legacy=False)["has_gauss"])
    out, last = np.empty(count), count - (count - first) % 2
    out[:first] = random_state.standard_normal(first)
    points, n_kept = out[first:last].reshape(-1, 2), 0
    while n_kept < len(points):
        uniforms = random_state.random_sample((min(len(points) - n_kept, _POINTS_AT_ONCE), 2))
        n_kept = _keep_inside(uniforms, points, n_kept)
    out[last:] = random_state.standard_normal(count - last)
    for_each(lambda *span: _stretch(points, *span), split_rows(len(points), _CYCLES_PER_POINT))
    return out
