"""Everything that follows a mixture's fit. It goes by the attributes, which users may edit."""

import math
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import DensityMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from gpu_unsup._algorithms.mixture.evaluation import Evaluator
from gpu_unsup._algorithms.mixture.sampling import draw_samples
from gpu_unsup._core import parameters as allow
from gpu_unsup._core.blas import single_threaded_blas
from gpu_unsup._core.device import CPU
from gpu_unsup._core.errors import ParameterError
from gpu_unsup._core.estimator import Estimator
from gpu_unsup._core.intake import Table, counted, weights_for
from gpu_unsup._core.output import recipient_for
from gpu_unsup.kernels.mixture import Output
from gpu_unsup.kernels.parts import Data, added, fold, per_row
from gpu_unsup.kernels.sourcing import placed_in_parts
from gpu_unsup.mixture._attributes import Attributes


class FittedMixture(DensityMixin, Estimator):
    _takes_parts = True
    n_components: int
    covariance_type: str
    random_state: Any
    device: str | None
    means_: Any
    _float32_limit: float

    def predict(self, X: Any) -> Any:
        """Each row's most probable component."""
        return self._per_row(X, "labels")

    def predict_proba(self, X: Any) -> Any:
        """Each component's probability given each row, of shape (n_samples, n_components)."""
        return self._per_row(X, "responsibilities")

    def score_samples(self, X: Any) -> Any:
        """The log of the mixture's density at each row."""
        return self._per_row(X, "log_densities")

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean of `score_samples`."""
        log_likelihood, n = self._log_likelihood(X, sample_weight)
        return log_likelihood / n

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """The Bayesian information criterion; lower is better. Weights count as repeats."""
        log_likelihood, n = self._log_likelihood(X, sample_weight)
        return -2 * log_likelihood + self.n_parameters_ * math.log(n)

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """The Akaike information criterion; lower is better. Weights count as repeats."""
        return -2 * self._log_likelihood(X, sample_weight)[0] + 2 * self.n_parameters_

    def sample(self, n_samples: int = 1) -> tuple[Any, Any]:
        """New rows from the mixture, in order of their components, and those components."""
        check_is_fitted(self)
        if not allow.integer(1).holds(n_samples):
            raise ParameterError(f"Invalid value for 'n_samples': {n_samples!r} is not 1, 2, 3...")
        with single_threaded_blas():
            given, random_state = Attributes(self), check_random_state(self.random_state)
            parameters = given.weights, given.means, given.covariances()
            X, components = draw_samples(*parameters, n_samples, random_state)
        recipient, is_single = (
            recipient_for(self.means_),
            "float32" in str(getattr(self.means_, "dtype", "")),
        )
        X = X.astype(np.float32) if is_single else X
        return recipient.deliver(X, CPU), recipient.deliver(components, CPU)

    @property
    def n_parameters_(self) -> int:
        k, d = np.shape(self.means_)
        per_matrix = {"diag": d, "spherical": 1}.get(self.covariance_type, d * (d + 1) // 2)
        return k - 1 + k * d + per_matrix * (1 if self.covariance_type == "tied" else k)

    def _placed(self, table: Table, passes: int, **options: Any) -> AbstractContextManager[Data]:
        d, k = table.shape[1], int(self.n_components)
        per_pass = {"full": k * d / 2, "tied": k + d / 2}.get(self.covariance_type, 2 * k)
        work = passes * (per_pass + 20 * k / d)
        options |= {"operations_per_value": work, "family": "mixture", "as_dense": True}
        return placed_in_parts(table, self.device, **options)

    def _evaluator(self, table: Table) -> Evaluator:
        attributes = Attributes(self)
        mixture, limit = attributes.mixture(), 0 if attributes.is_edited else self._float32_limit
        self._check_width(mixture.means, table, "means_")
        return Evaluator(mixture, self.covariance_type, limit, type(self).__name__)

    def _per_row(self, X: Any, output: Output) -> Any:
        table = self._take_in_new(X)
        evaluator = self._evaluator(table)
        width = len(evaluator.mixture.weights) if output == "responsibilities" else None
        dtype = np.int64 if output == "labels" else table.dtype
        with self._placed(table, 1, result_width=width or 0) as data:
            return per_row(data, partial(evaluator.per_row, output), table.recipient, dtype, width)

    def _log_likelihood(self, X: Any, sample_weight: Any) -> tuple[float, float]:
        """The weighted sum of the log-densities, and the sum of the weights."""
        table = counted(self._take_in_new(X))
        weights, evaluator = weights_for(table, sample_weight), self._evaluator(table)
        with self._placed(table, 1, weights=weights) as data:
            total = fold(data, evaluator.log_likelihood, added)
        return total, table.shape[0] if weights is None else float(weights.sum())
