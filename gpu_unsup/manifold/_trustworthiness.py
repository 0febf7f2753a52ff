"""How well an embedding keeps neighbours."""

from typing import Any

from gpu_unsup._algorithms.trustworthiness import trustworthiness_of
from gpu_unsup._core import parameters as allow
from gpu_unsup._core.intake import take_in
from gpu_unsup._core.metric import RULE, resolve_metric
from gpu_unsup._core.placement import or_on_the_cpu
from gpu_unsup.kernels.placing import placed

_RULES: allow.Rules = {"n_neighbors": (allow.integer(1),), "metric": RULE}


@or_on_the_cpu
def trustworthiness(
    X: Any,
    X_embedded: Any,
    *,
    n_neighbors: int = 5,
    metric: Any = "euclidean",
    device: str | None = None,
) -> float:
    """How far the neighbours in an embedding were neighbours before, from 0 to 1. Higher is better.

    Each of a row's nearest neighbours in the embedding is charged the number of places by which it
    misses being one in `X`. Ties go to the lowest index. No matrix of distances is stored.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (n_samples, n_features)
        With ``metric="precomputed"``, distances of shape (n_samples, n_samples).
    X_embedded : array, frame or sparse matrix of shape (n_samples, n_components)
        Distances in it are Euclidean.
    n_neighbors : int, default=5
        Less than half of n_samples.
    metric : str or callable, default="euclidean"
        For `X`, as in `pairwise_distances`.
    device : "auto", "cpu", "cuda", "cuda:N" or None, default=None
        None means the environment variable GPU_UNSUP_DEVICE, or else "auto".

    Examples
    --------
    >>> trustworthiness([[0, 0], [1, 9], [3, 0], [7, 9]], [[0], [9], [1], [7]], n_neighbors=1)
    1.0
    """
    allow.check_parameters("trustworthiness", locals(), _RULES)
    table, embedding, resolved = (
        take_in(X),
        take_in(X_embedded, "X_embedded"),
        resolve_metric(metric),
    )
    n = table.shape[0]
    if embedding.shape[0] != n:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {n:,} rows and X_embedded has "
            f"{embedding.shape[0]:,}. Give one embedded row for each."
        )
    if n_neighbors >= n / 2:
        raise ValueError(
            f"n_neighbors ({n_neighbors}) should be less than n_samples / 2 ({n / 2}). Lower it."
        )
    work = n if resolved.is_tuned else 0
    with (
        placed(table, device, operations_per_value=work, family="distances") as rows,
        placed(
            embedding, rows.device.name, operations_per_value=0, family="index", name="X_embedded"
        ) as embedded,
    ):
        return trustworthiness_of(rows, resolved, embedded, int(n_neighbors))
