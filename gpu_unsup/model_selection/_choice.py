"""What `choose_k` returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np


class NoElbowWarning(UserWarning):
    """The curve of inertia singles out none of the numbers of clusters that were tried."""


@dataclass(frozen=True, repr=False, eq=False)
class Choice:
    """The outcome of a sweep. Its arrays are NumPy's, with an entry for each of `ks`.

    Attributes
    ----------
    criterion : str
    best_k : int
    best_estimator : estimator
        Fitted with `best_k`.
    ks : int array
        Ascending.
    scores : float array
        The criterion's values; for "elbow", the inertias. NaN where a fit left too few clusters
        to score.
    smallest_cluster : int array
        The rows in each fit's smallest cluster; 0 if one is empty.
    agreement : float array or None
        With `n_seeds` above 1, the mean adjusted Rand index between fits from different seeds.
    has_clear_elbow : bool or None
        False means that `best_k` is only the sharpest of several slight bends. None for other
        criteria.
    sample_size : int or None
        The rows that the silhouettes are from, if not all.
    """

    criterion: str
    best_k: int
    best_estimator: Any
    ks: np.ndarray
    scores: np.ndarray
    smallest_cluster: np.ndarray
    agreement: np.ndarray | None
    has_clear_elbow: bool | None
    sample_size: int | None

    def __repr__(self) -> str:
        title = f"k={self.best_k} by {self.criterion}"
        if self.has_clear_elbow is False:
            title += ", but there is no clear elbow"
        if self.sample_size:
            title += f", on a sample of {self.sample_size:,} rows"
        columns = [
            ["k", *map(str, self.ks)],
            [self.criterion.replace("elbow", "inertia"), *map("{:.6g}".format, self.scores)],
            ["smallest cluster", *map(str, self.smallest_cluster)],
        ]
        if self.agreement is not None:
            columns.append(["agreement", *map("{:.3f}".format, self.agreement)])
        padded = [[cell.rjust(max(map(len, column))) for cell in column] for column in columns]
        lines = ["  ".join(cells) for cells in zip(*padded, strict=True)]
        lines[1 + self.ks.tolist().index(self.best_k)] += "  <- best"
        return "\n".join([title, *lines])
