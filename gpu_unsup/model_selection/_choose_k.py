"""Choosing the number of clusters by fitting each candidate."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data

from gpu_unsup._core import parameters as allow
from gpu_unsup._core.errors import ParameterError, warn
from gpu_unsup._core.estimator import Estimator, with_known_columns
from gpu_unsup._core.intake import Table, take_in
from gpu_unsup._core.placement import with_cpu_in_reserve
from gpu_unsup.kernels.placing import placed
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.model_selection import _criteria, _elbow
from gpu_unsup.model_selection._choice import Choice, NoElbowWarning
from gpu_unsup.model_selection._sweep import Sweep, size_parameter

_USUAL_ITERATIONS = 30  # Only for judging whether a GPU repays the copy.
_RULES = {
    "criterion": (
        allow.one_of("elbow", *_criteria.SEPARATIONS, *_criteria.LIKELIHOODS),
        allow.NONE,
    ),
    "n_seeds": (allow.integer(1),),
    "sample_size": (allow.integer(3), allow.NONE),
    "verbose": allow.VERBOSE,
}


def choose_k(
    estimator: Any,
    X: Any,
    ks: Iterable[int],
    criterion: str | None = None,
    *,
    n_seeds: int = 1,
    sample_size: int | None = 20_000,
    verbose: bool = True,
) -> Choice:
    """Fit a copy of `estimator` with each number of clusters in `ks`, and pick the best.

    Parameters
    ----------
    estimator : estimator
        Any clusterer with `n_clusters`, or mixture with `n_components`. It is left unchanged. Its
        `device` says where the sweep runs, and its `random_state` fixes the result. It may end a
        Pipeline, whose other steps are then fitted once.
    X : array, frame or sparse matrix of shape (n_samples, n_features)
    ks : iterable of int
        At least two. "elbow" also fits up to three more on each side, to judge those at the ends.
    criterion : "elbow", "silhouette", "davies_bouldin", "calinski_harabasz", "bic", "aic" or None
        None means "bic" for a mixture, "silhouette" if the estimator's metric is not Euclidean,
        and otherwise "elbow".
    n_seeds : int, default=1
        Above 1, each k is also fitted from further seeds, only to report how far they agree.
    sample_size : int or None, default=20_000
        The silhouette takes quadratic time, so it uses at most this many rows, the same ones for
        each k. None means all. Fits, and precomputed distances, are never sampled.
    verbose : bool, default=True
        Show a progress bar on standard error.

    Returns
    -------
    Choice
        With `best_k`, `best_estimator`, `ks`, `scores` and more. It prints as a table.

    Warns
    -----
    NoElbowWarning
        If the criterion is "elbow" and no k stands out.

    Examples
    --------
    >>> from gpu_unsup import KMeans
    >>> X = [[0], [1], [2], [20], [21], [22], [40], [41], [42]]
    >>> choose_k(KMeans(n_init=5, random_state=0), X, [2, 3, 4], verbose=False)
    k=3 by elbow
    k  inertia  smallest cluster
    2      606                 3
    3        6                 3  <- best
    4      4.5                 1
    """
    allow.check_parameters("choose_k", locals(), _RULES)
    estimator, X, with_earlier_steps = _last_step(estimator, X)
    criterion, table = _criteria.suitable_criterion(criterion, estimator), take_in(X)
    n_rows, metric = table.shape[0], _criteria.metric_of(estimator)
    ks = _checked_ks(ks, criterion, n_rows)
    seeds, sample = _draw(estimator, n_seeds, n_rows, sample_size)
    if criterion != "silhouette" or metric.is_precomputed:
        sample = None

    work = n_seeds * sum(ks) * _passes(estimator, table)
    if criterion == "silhouette":
        work += len(ks) * (n_rows if sample is None else len(sample)) ** 2 // n_rows
    is_ours = isinstance(estimator, Estimator)
    option = getattr(estimator, "device", None) if is_ours else None

    def swept() -> Sweep:
        with placed(table, option, operations_per_value=work) as rows:
            data = _shared(table, rows) if is_ours else X
            scorer = _criteria.Scorer(criterion, data, rows, metric, sample)
            sweep = Sweep(estimator, data, rows.device, scorer, criterion)
            sweep.run(ks, seeds, n_rows, verbose=bool(verbose))
        return sweep

    sweep = with_cpu_in_reserve(swept, option, "choose_k")
    if not sweep.models:
        raise ValueError(
            f"criterion={criterion!r} could score none of the fits, as each put all the scored "
            "rows in one cluster. Check X for duplicate rows and far outliers."
        )
    best_k = sweep.best_k()
    if is_ours:  # Records the column names.
        validate_data(sweep.models[best_k], with_known_columns(X, table), skip_check_array=True)
    is_clear = _elbow.bends(sweep.scores)[best_k].is_clear if criterion == "elbow" else None
    if is_clear is False:
        warn(
            f"The inertia has no clear elbow from k={ks[0]} to {ks[-1]}; k={best_k} is only its "
            "sharpest bend. The clusters may overlap, be absent, or number outside that range. "
            "Widen ks, raise n_init, or try another criterion.",
            NoElbowWarning,
        )
    return Choice(
        criterion,
        best_k,
        with_earlier_steps(sweep.models[best_k]),
        np.array(ks),
        np.array([sweep.scores[k] for k in ks]),
        np.array(sweep.smallest),
        np.array(sweep.agreement) if seeds else None,
        is_clear,
        None if sample is None else len(sample),
    )


def _last_step(estimator: Any, X: Any) -> tuple[Any, Any, Callable[[Any], Any]]:
    """The clusterer, its input, and a function that puts a fitted one in its place."""
    is_pipeline = isinstance(estimator, Pipeline)
    size_parameter(estimator[-1] if is_pipeline else estimator)  # Refuses others before any work.
    if not is_pipeline:
        return estimator, X, lambda model: model
    pipeline = clone(estimator)
    earlier, (name, last) = pipeline[:-1], pipeline.steps[-1]
    X = earlier.fit_transform(X) if len(earlier) else X
    return last, X, lambda model: pipeline.set_params(steps=[*earlier.steps, (name, model)])


def _checked_ks(ks: Iterable[int], criterion: str, n_rows: int) -> list[int]:
    given = list(ks) if isinstance(ks, Iterable) else [ks]
    if not all(map(allow.integer(1).holds, given)) or len(set(given)) < 2:
        raise ParameterError(
            f"ks must hold two or more different positive integers, as range(2, 11) does. Got "
            f"{given} instead."
        )
    ks = sorted(set(map(int, given)))
    if ks[-1] > n_rows:
        raise ParameterError(f"ks goes up to {ks[-1]}, but X has only {n_rows} rows.")
    if criterion in _criteria.SEPARATIONS and (ks[0] == 1 or ks[-1] == n_rows):
        raise ParameterError(
            f"criterion={criterion!r} compares clusters with each other, so it cannot score "
            f"k={1 if ks[0] == 1 else n_rows}. Keep ks within 2 to {n_rows - 1}, or use 'elbow'."
        )
    return ks


def _draw(
    estimator: Any, n_seeds: int, n_rows: int, sample_size: int | None
) -> tuple[list[int], np.ndarray | None]:
    """Further seeds and a sample of the rows, from a copy of the estimator's own seed."""
    if n_seeds > 1 and not hasattr(estimator, "random_state"):
        raise ParameterError(
            f"n_seeds={n_seeds} compares fits from different seeds, but {type(estimator).__name__} "
            "has no random_state."
        )
    own = check_random_state(deepcopy(getattr(estimator, "random_state", 0)))
    for_seeds, for_rows = np.random.default_rng(own.randint(2**31 - 1)).spawn(2)
    seeds = for_seeds.choice(2**31 - 1, n_seeds - 1, replace=False).tolist()
    if sample_size is None or sample_size >= n_rows:
        return seeds, None
    return seeds, np.sort(for_rows.choice(n_rows, sample_size, replace=False))


def _passes(estimator: Any, table: Table) -> int:
    """About how many multiply-adds a fit takes for each value and cluster."""
    if not isinstance(estimator, Estimator):
        return 0
    n_init, is_mixture = getattr(estimator, "n_init", 1), hasattr(estimator, "bic")
    n_starts = int(n_init) if allow.integer(1).holds(n_init) else 1
    return n_starts * _USUAL_ITERATIONS * (table.shape[1] if is_mixture else 1)


def _shared(table: Table, rows: Rows) -> Table:
    """What the fits take in place of `X`."""
    values, xp = rows.values, rows.device.xp
    if not rows.is_sparse:  # `placed` widens extreme float32, but results must be float32.
        values = xp.astype(values, getattr(xp, table.dtype.name), copy=False)
    return Table(values, rows.device, table.recipient)
