"""How good an embedding is, judged without this library."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.neighbors import NearestNeighbors

from bench.case import WrongAnswer
from bench.on_gpu import on_host

_NEIGHBORS = 15
_SAMPLE_ROWS = 2000


class Job(NamedTuple):
    X: Any
    least_kept: float
    xp: Any = np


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


def lost_share(job: Job, embedding: Any) -> float:
    """The share of neighbours that are not kept."""
    share = kept(on_host(job.X), on_host(embedding))
    if share < job.least_kept:
        raise WrongAnswer(f"it keeps {share:.3f} of the neighbours, under {job.least_kept}")
    return 1 - share
