"""Expectation-maximisation."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpu_unsup._algorithms.mixture.parameters import float32_limit, read_float32_limit, structure_of
from gpu_unsup._algorithms.rounding import rounded_to
from gpu_unsup._core.device import Array
from gpu_unsup._core.progress import Log, progress
from gpu_unsup.kernels.maximising import Extremes, Mixture, as_gaussians, find_extremes, maximise
from gpu_unsup.kernels.mixture import Gaussians, MixturePasses, Moments, mixture_passes
from gpu_unsup.kernels.parts import Data, Memo, added, fold
from gpu_unsup.kernels.rows import Rows

# Moments about a point this many squared deviations from the mean have lost too many digits.
_MOST_SQUARED_SHIFT = {"float32": 1e3, "float64": 1e5}
# Responsibilities are skipped as if a component might lose this factor of its weight in one step.
_MOST_WEIGHT_LOST = 64
_MOST_ATTEMPTS = 5

# From a part's rows and passes, points to sum about, cutoffs and any further arguments, to moments
# and a log-likelihood of shape (1,).
Gather = Callable[..., tuple[Moments, Array]]


def _on_part(
    prepare: Callable[[Rows], MixturePasses], gather: Gather, rows: Rows, memo: Memo, *given: Any
) -> tuple[Moments, Array]:
    memo.state = memo.state or prepare(rows)
    return gather(rows, memo.state, *given)


def _expect(
    rows: Rows, passes: MixturePasses, about: Array, cutoffs: Array, gaussians: Gaussians
) -> tuple[Moments, Array]:
    return passes.expect(gaussians, about, cutoffs)


class Estimate(NamedTuple):
    mixture: Mixture
    mean_log_likelihood: float
    collapsed: int | None  # The first component whose covariance is singular.


class EmResult(NamedTuple):
    mixture: Mixture
    lower_bounds: list[float]
    converged: bool
    float32_limit: float | None  # Of `mixture`, if a step made it.


class Fitter:
    """Estimates mixtures from rows whose weights average 1, in float32 while that is sound."""

    def __init__(self, rows: Data, k: int, covariance_type: str, reg_covar: float) -> None:
        self.rows, self.k, self.covariance_type, self.reg_covar = (
            rows,
            k,
            covariance_type,
            reg_covar,
        )
        self.last_limit: float | None = None  # The `float32_limit` of the last estimate.
        self._work_in("float32" if rows.dtype == rows.device.xp.float32 else "float64")

    def _work_in(self, dtype_name: str) -> None:
        self.dtype_name, structure = dtype_name, structure_of(self.covariance_type)
        precise = dtype_name == "float64"
        self._prepare = partial(mixture_passes, k=self.k, structure=structure, precise=precise)
        self._memo = Memo()

    def suit(self, mixture: Mixture) -> None:
        """Carry on in float64 if float32 cannot evaluate `mixture`."""
        device = self.rows.device
        if self.dtype_name == "float32":
            self._keeps_float32(read_float32_limit(mixture, device))

    def _keeps_float32(self, limit: float) -> bool:
        if not limit > self.rows.magnitude:
            self._work_in("float64")
        return self.dtype_name == "float32"

    def estimate(self, gather: Gather, about: Array, weights: Array, *given: Any) -> Estimate:
        """Maximise on gathered moments, given a guess at the means and weights that will result.

        One host read, unless the result shows that the guess or float32 cost it precision. Then
        the moments are gathered again with the result as the guess.
        """
        device, xp = self.rows.device, self.rows.device.xp
        for _ in range(_MOST_ATTEMPTS):
            name = self.dtype_name
            about = rounded_to(name, about, device)
            least_weights = weights / _MOST_WEIGHT_LOST
            cutoffs = least_weights * float(np.finfo(name).epsneg)
            on_part = partial(_on_part, self._prepare, gather)
            moments, log_likelihood = fold(
                self.rows, on_part, added, about, cutoffs, *given, memo=self._memo
            )
            mixture, shifts = maximise(moments, about, self.covariance_type, self.reg_covar, device)

            extremes = xp.reshape(find_extremes(mixture, shifts, device), (-1,))
            summary = [log_likelihood, mixture.weights - least_weights, extremes]
            report = device.read(xp.concat(summary))
            margins, *lines = report[1:].reshape(-1, self.k)
            found = Extremes(*lines)
            collapsed = np.flatnonzero(found.collapsed)
            imprecise = margins.min() < 0 or found.squared_shift.max() > _MOST_SQUARED_SHIFT[name]
            self.last_limit = float32_limit(found)
            sound = name == "float64" or self._keeps_float32(self.last_limit)
            if sound and not collapsed.size and not imprecise:
                break
            about, weights = about + shifts, mixture.weights
        first_collapsed = int(collapsed[0]) if collapsed.size else None
        return Estimate(mixture, float(report[0]) / self.rows.shape[0], first_collapsed)

    def unless_collapsed(self, estimate: Estimate) -> Mixture:
        if estimate.collapsed is None:
            return estimate.mixture
        what = f"Component {estimate.collapsed}"
        raise ValueError(
            f"{'The tied covariance' if self.covariance_type == 'tied' else what} collapsed to an "
            "ill-defined empirical covariance: its rows are equal or lie in a plane, and "
            f"reg_covar={self.reg_covar:g} is too small for their scale. Increase reg_covar, scale "
            "the data, drop redundant columns or use fewer components."
        )

    def step(self, mixture: Mixture) -> tuple[Mixture, float]:
        """The next mixture, and the mean log-likelihood under this one."""
        device, weights = self.rows.device, mixture.weights
        if self.last_limit is None:  # These weights say little: a component may keep just one row.
            weights = device.xp.minimum(weights, _MOST_WEIGHT_LOST / 2 / self.rows.shape[0])
        estimate = self.estimate(_expect, mixture.means, weights, as_gaussians(mixture, device))
        return self.unless_collapsed(estimate), estimate.mean_log_likelihood


def expectation_maximisation(
    fitter: Fitter,
    mixture: Mixture,
    *,
    max_iter: int,
    tol: float,
    lower_bound: float = -math.inf,
    verbose: bool = False,
    log: Log = None,
    log_interval: int = 1,
) -> EmResult:
    """Step until the mean log-likelihood, last at `lower_bound`, changes by less than `tol`."""
    fitter.suit(mixture)
    bounds: list[float] = []
    with progress("EM", max_iter, shown=verbose) as advance:
        for _ in range(max_iter):
            mixture, bound = fitter.step(mixture)
            bounds.append(bound)
            advance(lower_bound=bound)
            if log and len(bounds) % log_interval == 0:
                log(f"  Iteration {len(bounds)}, lower bound {bound:.5f}")
            if abs(bound - lower_bound) < tol:
                return EmResult(mixture, bounds, True, fitter.last_limit)
            lower_bound = bound
    return EmResult(mixture, bounds, False, fitter.last_limit if bounds else None)
