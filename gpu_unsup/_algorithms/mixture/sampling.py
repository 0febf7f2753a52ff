"""New rows from a mixture on the host, drawn from the same random stream as scikit-learn's."""

import numpy as np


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
    X = random_state.standard_normal((n_samples, means.shape[1]))
    root = None
    for component, block in enumerate(np.split(X, np.cumsum(counts)[:-1])):
        if not len(block):
            continue
        if covariances.ndim == 2:
            block *= np.sqrt(covariances[component])
        else:
            if root is None or len(covariances) > 1:
                root = _square_root(covariances[min(component, len(covariances) - 1)])
            block[:] = block @ root
        block += means[component]
    return X, components


def _square_root(covariance: np.ndarray) -> np.ndarray:
    """The root that `RandomState.multivariate_normal` uses, unless it would lose a direction."""
    _, variances, axes = np.linalg.svd(covariance)
    if variances[-1] > 1e-12 * variances[0]:
        return np.sqrt(variances)[:, None] * axes
    return np.linalg.cholesky(covariance).T  # Unharmed by columns of very different scales.
