"""How good an embedding is, judged without this library."""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from bench.case import WrongAnswer

_NEIGHBORS = 15
_SAMPLE_ROWS = 2000


def kept(X: np.ndarray, embedding: np.ndarray) -> float:
    """The share of a row's 15 nearest neighbours that stay so, over 2,000 sampled rows."""
    if len(embedding) != len(X) or not np.isfinite(embedding).all():
        raise WrongAnswer("the embedding does not have one finite point for each row")
    sample = np.random.default_rng(0).permutation(len(X))[:_SAMPLE_ROWS]
    before, after = (
        NearestNeighbors(n_neighbors=_NEIGHBORS + 1).fit(points).kneighbors(points[sample])[1]
        for points in (X, np.asarray(embedding))
    )
    is_kept = (before[:, :, None] == after[:, None, :]).any(axis=2) & (before != sample[:, None])
    return float(is_kept.sum(axis=1).clip(max=_NEIGHBORS).mean() / _NEIGHBORS)
