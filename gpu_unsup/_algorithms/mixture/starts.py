"""Starting mixtures, drawn from the same random stream as scikit-learn's."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpu_unsup._algorithms.kmeans.lloyd import lloyd
from gpu_unsup._algorithms.kmeans.methods import starting_centers
from gpu_unsup._algorithms.kmeans.objective import absolute_tolerance, label_rows, mean_of, together
from gpu_unsup._algorithms.kmeans.starts import uniforms_for
from gpu_unsup._algorithms.mixture.em import Estimate, Fitter
from gpu_unsup._algorithms.mixture.parameters import structure_of
from gpu_unsup._core.blocks import blocks_within_budget
from gpu_unsup._core.device import Array
from gpu_unsup._core.intake import is_partitioned
from gpu_unsup.kernels.maximising import EMPTY_COUNT, Mixture, maximise
from gpu_unsup.kernels.mixture import MixturePasses, Moments, mixture_passes
from gpu_unsup.kernels.parts import Parts, added, fold, for_drawing
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.take import rows_as_centers

_KMEANS_DEFAULTS = 300, 1e-4


class GivenStart(NamedTuple):
    """The parts of a `Mixture` that the user gave. The last two may lie with the rows."""

    weights: np.ndarray | None
    means: np.ndarray | None
    covariances: Array | None
    factors: Array | None


def starting_mixture(
    fitter: Fitter,
    method: str,
    given: GivenStart,
    random_state: np.random.RandomState,
    verbose: bool,
) -> Mixture:
    """What was given, and the rest from `method`."""
    put = fitter.rows.device.put
    parts = {
        name: put(part) if isinstance(part, np.ndarray) else part
        for name, part in given._asdict().items()
        if part is not None
    }
    if len(parts) == len(given):
        return Mixture(**parts)
    if method == "kmeans":
        estimate = _from_kmeans(fitter, random_state, verbose)
    elif method == "random":
        estimate = _from_random_responsibilities(fitter, random_state)
    else:
        estimate = _from_single_rows(fitter, _draw_rows(fitter, method, random_state, verbose))
    drawn = estimate.mixture if "factors" in parts else fitter.unless_collapsed(estimate)
    return drawn._replace(**parts)


def _draw_rows(
    fitter: Fitter, method: str, random_state: np.random.RandomState, verbose: bool
) -> Array:
    rows, k = for_drawing(fitter.rows), fitter.k
    if method == "k-means++" or rows.weights is not None or not isinstance(rows, Rows):
        method = method.removesuffix("_from_data")
        return starting_centers(rows, method, k, random_state, verbose=verbose)
    chosen = random_state.choice(rows.shape[0], k, False).astype(np.int64)
    return rows_as_centers(rows, rows.device.put(chosen))


def _zeros(fitter: Fitter, *shape: int) -> Array:
    return fitter.rows.device.full(shape, 0.0, fitter.rows.device.xp.float64)


def _from_kmeans(fitter: Fitter, random_state: np.random.RandomState, verbose: bool) -> Estimate:
    rows, (max_iter, tol) = fitter.rows, _KMEANS_DEFAULTS
    clusters = lloyd(
        rows,
        _draw_rows(fitter, "k-means++", random_state, verbose),
        max_iter=max_iter,
        tol=absolute_tolerance(rows, tol),
        dtype_name="float64",
        verbose=verbose,
    )
    centers, labels = clusters[:2]
    return fitter.estimate(_by_cluster, centers, _zeros(fitter, fitter.k), centers, labels)


def _without_likelihood(rows: Rows, moments: Moments) -> tuple[Moments, Array]:
    return moments, rows.device.full(1, 0.0, rows.device.xp.float64)


def _by_cluster(
    rows: Rows, passes: MixturePasses, about: Array, _: Array, centers: Array, labels: Array
) -> tuple[Moments, Array]:
    labels = label_rows(rows, centers) if labels is None else labels
    return _without_likelihood(rows, passes.weigh_labels(labels, about))


def _at_random(
    uniforms: Any, rows: Rows, passes: MixturePasses, about: Array, _: Array
) -> tuple[Moments, Array]:
    """`uniforms` gives k host numbers for each of some consecutive rows."""
    total = None
    for start, stop in blocks_within_budget(rows.shape[0], 16 * about.shape[0], 2**25):
        shares = uniforms(replace(rows.between(start, stop), first=rows.first + start))
        shares /= shares.sum(axis=1, keepdims=True)
        block = passes.weigh(start, rows.device.put(shares), about)
        total = added(total, block) if total else block
    assert total is not None
    return _without_likelihood(rows, total)


def _from_random_responsibilities(fitter: Fitter, random_state: np.random.RandomState) -> Estimate:
    data, k, first_state = fitter.rows, fitter.k, random_state.get_state()

    def in_turn(rows: Rows) -> np.ndarray:
        if rows.first == 0:
            random_state.set_state(first_state)  # A second attempt sees the same numbers.
        return random_state.uniform(size=(rows.shape[0], k))

    uniforms: Any = in_turn
    if isinstance(data, Parts) and is_partitioned(data.source):  # Workers share no stream.
        uniforms = partial(uniforms_for, seed=int(random_state.randint(2**31 - 1)), per_row=k)
    about = mean_of(data) + _zeros(fitter, k, 1)
    return fitter.estimate(partial(_at_random, uniforms), about, _zeros(fitter, k))


def _scatter(rows: Rows, about: Array) -> Array:
    return mixture_passes(rows, 1, "tied", precise=True).weigh_labels(together(rows), about).second


def _from_single_rows(fitter: Fitter, means: Array) -> Estimate:
    """Each component owns one row, and so has `reg_covar` for its variance, unless tied."""
    rows, (k, d), structure = fitter.rows, means.shape, structure_of(fitter.covariance_type)
    device, xp, n = rows.device, rows.device.xp, rows.shape[0]
    ones = _zeros(fitter, k) + 1

    def with_scatter(second: Array) -> Estimate:
        moments = Moments(ones, _zeros(fitter, k, d), second)
        mixture, _ = maximise(moments, means, fitter.covariance_type, fitter.reg_covar, device)
        collapsed = not device.read(xp.any(mixture.factors != 0))
        return Estimate(mixture._replace(weights=ones / n), 0.0, 0 if collapsed else None)

    if structure == "full":
        return with_scatter(_zeros(fitter, k, d, d))
    if structure == "diag":
        # scikit-learn's count leaves a trace in these variances, and a whole run follows from it.
        count = 1 + EMPTY_COUNT
        traces = means * means / count - (means / count) * (means / count)
        return with_scatter(xp.where(traces > 0, traces, 0.0))

    # scikit-learn's tied start is the scatter of all other rows about the origin. Far from the
    # origin that is singular to rounding, and the data's own covariance serves.
    raw = fold(rows, _scatter, added, _zeros(fitter, 1, d))
    estimate = with_scatter(raw - xp.matmul(means.T, means))
    if estimate.collapsed is None:
        return estimate
    return with_scatter(fold(rows, _scatter, added, mean_of(rows)) * (k / n))
