"""k-means++ on its own."""

from typing import Any

from sklearn.utils import check_random_state

from gpu_unsup._algorithms.kmeans.starts import greedy_kmeans_plusplus
from gpu_unsup._core import parameters as allow
from gpu_unsup._core.intake import take_in, take_in_weights
from gpu_unsup._core.placement import or_on_the_cpu
from gpu_unsup.cluster._base_kmeans import check_enough_rows
from gpu_unsup.kernels.placing import placed
from gpu_unsup.kernels.take import rows_as_centers

_RULES: allow.Rules = {
    "n_clusters": (allow.integer(1),),
    "x_squared_norms": (allow.ARRAY, allow.NONE),
    "random_state": allow.RANDOM_STATE,
    "n_local_trials": (allow.integer(1), allow.NONE),
}
_USUAL_TRIALS = 6  # Only for judging whether a GPU repays the copy.


@or_on_the_cpu
def kmeans_plusplus(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    x_squared_norms: Any = None,
    random_state: Any = None,
    n_local_trials: int | None = None,
    device: str | None = None,
) -> tuple[Any, Any]:
    """Choose well-spread rows as starting centres, by greedy k-means++.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (n_samples, n_features)
    n_clusters : int
    sample_weight : array of shape (n_samples,), default=None
    x_squared_norms : array of shape (n_samples,), default=None
        Has no effect: distances come from direct differences.
    random_state : int, RandomState or None, default=None
    n_local_trials : int, default=None
        Candidates for each centre; None means ``2 + int(log(n_clusters))``.
    device : "auto", "cpu", "cuda", "cuda:N" or None, default=None

    Returns
    -------
    centers : array of shape (n_clusters, n_features)
    indices : int64 array of shape (n_clusters,)
        The rows of `X` that the centres are.
    """
    allow.check_parameters("kmeans_plusplus", locals(), _RULES)
    table = take_in(X)
    n_rows = table.shape[0]
    check_enough_rows(n_rows, n_clusters)
    if x_squared_norms is not None and len(x_squared_norms) != n_rows:
        raise ValueError(
            f"The length of x_squared_norms {len(x_squared_norms)} should be equal to the length "
            f"of n_samples {n_rows}."
        )
    weights = take_in_weights(sample_weight, n_rows)
    n_trials = None if n_local_trials is None else int(n_local_trials)
    work = int(n_clusters) * (n_trials or _USUAL_TRIALS)
    with placed(table, device, operations_per_value=work, weights=weights) as rows:
        seeds = greedy_kmeans_plusplus(
            rows, int(n_clusters), check_random_state(random_state), n_trials=n_trials
        )
        deliver = table.recipient.deliver
        centers = deliver(rows_as_centers(rows, seeds), rows.device, table.dtype)
        return centers, deliver(seeds, rows.device)
