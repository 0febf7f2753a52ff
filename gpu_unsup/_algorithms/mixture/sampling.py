"""New rows from a mixture on the host, drawn from the same random stream as scikit-learn's."""

from functools import partial

import numpy as np

from gpu_unsup._core.device import CPU
from gpu_unsup.kernels.blocked import blocks_for, each_block
from gpu_unsup.kernels.normals import standard_normals


def draw_samples(
    weights: np.ndarray,
    means: np.ndarray,
    covariances: np.ndarray,
    n_samples: int,
    random_state: np.random.RandomState,
) -> tuple[np.ndarray, np.ndarray]:
    """Rows in order of their components, and those components."""
    counts = random_state.multinomial(n_samples, weights / weights.sum())
    components = np.repeat(np.arange(len(counts), dtype=np.int64), counts)
    d = means.shape[1]
    X, root = standard_normals(random_state, int(n_samples) * d).reshape(-1, d), None
    for component, own in enumerate(np.split(X, np.cumsum(counts)[:-1])):
        if not len(own):
            continue
        if covariances.ndim == 2:
            root = np.sqrt(covariances[component])
        elif root is None or len(covariances) > 1:
            root = _square_root(covariances[min(component, len(covariances) - 1)])
        blocks = blocks_for(CPU, len(own), 16 * d, least_rows=128)
        each_block(CPU, partial(_colour, own, root, means[component]), blocks)
    return X, components


def _colour(X: np.ndarray, root: np.ndarray, mean: np.ndarray, start: int, stop: int) -> None:
    block = X[start:stop]
    np.add(block * root if root.ndim == 1 else block @ root, mean, out=block)


def _square_root(covariance: np.ndarray) -> np.ndarray:
    """The root that `RandomState.multivariate_normal` uses, unless it would lose a direction."""
    _, variances, axes = np.linalg.svd(covariance)
    if variances[-1] > 1e-12 * variances[0]:
        return np.sqrt(variances)[:, None] * axes
    return np.linalg.cholesky(covariance).T  # Unharmed by columns of very different scales.
