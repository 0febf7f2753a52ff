"""Scores of a clustering from its clusters' means and spreads."""

from collections.abc import Callable
from typing import Any

from gpu_unsup._algorithms.scores.dispersion import calinski_harabasz, davies_bouldin
from gpu_unsup._core.intake import take_in
from gpu_unsup._core.labels import Labels, check_scorable, take_in_labels
from gpu_unsup._core.placement import or_on_the_cpu
from gpu_unsup.kernels.placing import placed
from gpu_unsup.kernels.rows import Rows


@or_on_the_cpu
def davies_bouldin_score(X: Any, labels: Any, *, device: str | None = None) -> float:
    """How much each cluster resembles its closest rival, on average. Lower is better; 0 is best.

    Two clusters' resemblance is the sum of their mean distances to their own centres, over the
    distance between those centres. It is infinite if the centres coincide.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (n_samples, n_features)
    labels : array, list or series of shape (n_samples,)
        Any integers or strings, with 2 to n_samples - 1 distinct values.
    device : "auto", "cpu", "cuda", "cuda:N" or None, default=None
        None means the environment variable GPU_UNSUP_DEVICE, or else "auto".

    Examples
    --------
    >>> davies_bouldin_score([[0], [2], [8], [10]], ["low", "low", "high", "high"])
    0.25
    """
    return _scored(davies_bouldin, X, labels, device)


@or_on_the_cpu
def calinski_harabasz_score(X: Any, labels: Any, *, device: str | None = None) -> float:
    """The variance between clusters over the variance within them. Higher is better.

    It is infinite if every row equals its cluster's mean, and 0 if all the means coincide.

    Parameters
    ----------
    X, labels, device
        As in `davies_bouldin_score`.

    Examples
    --------
    >>> calinski_harabasz_score([[0], [2], [8], [10]], [0, 0, 1, 1])
    32.0
    """
    return _scored(calinski_harabasz, X, labels, device)


def _scored(
    score: Callable[[Rows, Labels], float], X: Any, labels: Any, option: str | None
) -> float:
    with placed(take_in(X), option, operations_per_value=2) as rows:
        numbered = take_in_labels(labels, rows.device, n_rows=rows.shape[0])
        check_scorable(numbered)
        return score(rows, numbered)
