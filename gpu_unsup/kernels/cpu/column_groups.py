"""What the index's boxes bound among wide rows, under the metrics that no rotation keeps."""

import numpy as np

from gpu_unsup._core.blas import single_threaded_blas
from gpu_unsup._core.blocks import ceil_div
from gpu_unsup.kernels.space import Space

_SAMPLE_ROWS = 256
_ROUNDS = 3


def column_groups(space: Space, count: int) -> tuple[np.ndarray, np.ndarray]:
    """An origin, and directions that sum disjoint groups of columns, each with a sign.

    Under "manhattan", any such sums are no farther apart than the rows. They are nearly as far if
    a group's columns rise and fall together, so the columns are clustered as by k-means. Under
    "chebyshev", each group is one of the columns that spread most.
    """
    n, d = space.rows.shape
    sample = space.rows.values[:: ceil_div(n, _SAMPLE_ROWS)].astype(np.float64)
    origin = np.median(sample[:: ceil_div(len(sample), 31)], axis=0)
    spreads, columns = np.abs(sample - origin).mean(axis=0), np.arange(d)
    directions = (columns[:, None] == np.argsort(-spreads)[:count]).astype(np.float64)
    sample = np.sign(sample - origin) * (spreads / (spreads.max() or 1))
    with single_threaded_blas():
        for _ in range(_ROUNDS if space.metric == "manhattan" else 0):
            sums = sample @ directions
            lengths = np.linalg.norm(sums, axis=0)
            likeness = sample.T @ (sums / np.where(lengths > 0, lengths, 1))
            groups, directions = np.abs(likeness).argmax(axis=1), np.zeros((d, count))
            directions[columns, groups] = np.copysign(1, likeness[columns, groups])
    return origin, directions
