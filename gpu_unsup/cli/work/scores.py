"""How good a result is. Both scores take quadratic time, so they go by a fixed sample of rows."""

import numpy as np

import gpu_unsup

SAMPLE_ROWS = 5000
_NEIGHBOURS = 10


def sample_of(n_rows: int, most: int) -> np.ndarray:
    if n_rows <= most:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, most, replace=False))


def silhouette(X: np.ndarray, labels: np.ndarray, metric: str, device: str | None) -> float | None:
    """Of the rows that are not noise. None unless there are clusters to compare."""
    members = np.flatnonzero(labels >= 0)
    picked = members[sample_of(len(members), SAMPLE_ROWS)]
    if not 1 < len(np.unique(labels[picked])) < len(picked):
        return None
    return gpu_unsup.silhouette_score(X[picked], labels[picked], metric=metric, device=device)


def trustworthiness(
    X: np.ndarray, coordinates: np.ndarray, metric: str, device: str | None
) -> float | None:
    """None if there are too few rows to tell neighbours from the rest."""
    picked = sample_of(len(X), SAMPLE_ROWS)
    if len(picked) <= 2 * _NEIGHBOURS:
        return None
    return gpu_unsup.trustworthiness(
        X[picked], coordinates[picked], n_neighbors=_NEIGHBOURS, metric=metric, device=device
    )
