"""The GaussianMixture estimator."""

import math
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from gpu_unsup._algorithms.mixture.em import EmResult, Fitter, expectation_maximisation
from gpu_unsup._algorithms.mixture.parameters import read_float32_limit
from gpu_unsup._algorithms.mixture.starts import GivenStart, starting_mixture
from gpu_unsup._core import parameters as allow
from gpu_unsup._core.blas import single_threaded_blas
from gpu_unsup._core.device import CPU
from gpu_unsup._core.errors import warn
from gpu_unsup._core.intake import Table, weights_for
from gpu_unsup._core.progress import log_for
from gpu_unsup.kernels.parts import Data, place_of
from gpu_unsup.kernels.placing import checked
from gpu_unsup.mixture import _shapes
from gpu_unsup.mixture._attributes import NAMES, Attributes
from gpu_unsup.mixture._mixture_model import FittedMixture

_USUAL_ITERATIONS = 30  # Only for judging whether a GPU repays the copy.


class GaussianMixture(FittedMixture):
    """A mixture of Gaussians, fitted by expectation-maximisation.

    Parameters
    ----------
    n_components : int, default=1
    covariance_type : "full", "tied", "diag" or "spherical", default="full"
    tol : float, default=1e-3
        A run ends when the mean log-likelihood changes by less than this.
    reg_covar : float, default=1e-6
        Added to every variance, in the data's squared units.
    max_iter : int, default=100
    n_init : int, default=1
        Runs from different starts; the one with the highest `lower_bound_` is kept.
    init_params : "kmeans", "k-means++", "random" or "random_from_data", default="kmeans"
    weights_init : array of shape (n_components,), default=None
    means_init : array of shape (n_components, n_features), default=None
    precisions_init : array in the shape of `precisions_`, default=None
    random_state : int, RandomState or None, default=None
        Seeds the start, and `sample`.
    warm_start : bool, default=False
        Start each fit after the first from the last one's result.
    verbose : int, bool or "bars", default=0
        Show progress bars on standard error, and print each run's course on standard output.
        "bars" prints no lines.
    verbose_interval : int, default=10
        Iterations between printed lines.
    device : "auto", "cpu", "cuda", "cuda:N" or None, default=None
        None means the environment variable GPU_UNSUP_DEVICE, or else "auto".

    Attributes
    ----------
    weights_ : array of shape (n_components,)
    means_ : array of shape (n_components, n_features)
    covariances_, precisions_, precisions_cholesky_ : arrays
        With k components and d features, of shape (k, d, d) if "full", (d, d) if "tied", (k, d) if
        "diag" and (k,) if "spherical".
    converged_ : bool
    n_iter_ : int
    lower_bound_ : float
        The mean log-likelihood before the last iteration's update.
    lower_bounds_ : list of float
        The same, for every iteration.
    n_parameters_ : int
        The number of free parameters.
    device_ : str
        Where the fit ran: "cpu" or "cuda:N".
    n_features_in_ : int
    feature_names_in_ : array of str
        Only when `X` has string column names.
    """

    _rules: ClassVar[allow.Rules] = {
        "n_components": (allow.integer(1),),
        "covariance_type": (allow.one_of("full", "tied", "diag", "spherical"),),
        "tol": (allow.real(0),),
        "reg_covar": (allow.real(0),),
        "max_iter": (allow.integer(0),),
        "n_init": (allow.integer(1),),
        "init_params": (allow.one_of("kmeans", "k-means++", "random", "random_from_data"),),
        "weights_init": (allow.NONE, allow.ARRAY),
        "means_init": (allow.NONE, allow.ARRAY),
        "precisions_init": (allow.NONE, allow.ARRAY),
        "random_state": allow.RANDOM_STATE,
        "warm_start": (allow.BOOLEAN,),
        "verbose": allow.VERBOSE,
        "verbose_interval": (allow.integer(1),),
    }

    lower_bound_: float

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float = 1e-6,
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int | str = 0,
        verbose_interval: int = 10,
        device: str | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.device = device

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Estimate the mixture; `y` is ignored. A weight of 2 counts as the row twice."""
        resumes = bool(self.warm_start) and hasattr(self, "converged_")
        with self._fitting(X, continues=resumes) as table, single_threaded_blas():
            (n, d), k = table.shape, int(self.n_components)
            if n < max(2, k):
                raise ValueError(
                    f"Expected n_samples >= n_components, and at least 2, but got n_components = "
                    f"{k}, n_samples = {n}. Ask for fewer components, or give more rows."
                )
            weights = weights_for(table, sample_weight)
            if weights is not None and weights.min() == weights.max():
                weights = None  # So that they also draw the same start as no weights.
            elif weights is not None:
                weights = weights / float(weights.mean())
            inits = self.weights_init, self.means_init, self.precisions_init
            n_runs = 1 if resumes or all(part is not None for part in inits) else self.n_init
            passes = int(n_runs) * min(int(self.max_iter) + 1, _USUAL_ITERATIONS)
            with self._placed(table, passes, weights=weights, repeated=True) as rows:
                given = _shapes.given_start(*inits, self.covariance_type, k, d, rows.device)
                if resumes:
                    given = GivenStart(*Attributes(self, k).mixture())
                rows = checked(rows, given.means, type(self).__name__)
                before = self.lower_bound_ if resumes else -math.inf
                self._store(table, rows, self._best_run(rows, given, n_runs, before))
        if self.max_iter > 0 and not self.converged_:
            warn(
                f"The best start did not converge in max_iter={self.max_iter} iterations. Raise "
                "max_iter or tol, try another init_params, or check for degenerate data.",
                ConvergenceWarning,
            )
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, and return each row's most probable component."""
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def _best_run(self, rows: Data, given: GivenStart, n_runs: int, before: float) -> EmResult:
        random_state, verbose = check_random_state(self.random_state), bool(self.verbose)
        best, log = None, log_for(self.verbose)
        for number in range(n_runs):
            fitter = Fitter(
                rows, int(self.n_components), self.covariance_type, float(self.reg_covar)
            )
            start = starting_mixture(fitter, self.init_params, given, random_state, verbose)
            run = expectation_maximisation(
                fitter,
                start,
                max_iter=self.max_iter,
                tol=self.tol,
                lower_bound=before,
                verbose=verbose,
                log=log,
                log_interval=self.verbose_interval,
            )
            if log:
                ending = "converged" if run.converged else "did not converge"
                log(f"Initialization {number} {ending} in {len(run.lower_bounds)} iterations.")
            if best is None or self.max_iter == 0 or run.lower_bounds[-1] > best.lower_bounds[-1]:
                best = run
        assert best is not None
        return best

    def _store(self, table: Table, rows: Data, run: EmResult) -> None:
        device, mixture, factors = rows.device, run.mixture, run.mixture.factors
        precisions = factors * factors if factors.ndim == 2 else factors @ factors.mT
        matrices = mixture.covariances, factors, precisions
        arrays = *mixture[:2], *(_shapes.to_public(m, self.covariance_type) for m in matrices)
        for name, array in zip((*NAMES, "precisions_"), arrays, strict=True):
            setattr(self, name, table.recipient.deliver(array, device, table.dtype))
        # Float32 cannot hold the parameters of a narrow or distant component well enough to use.
        kept = map(np.array if device is CPU else device.read, arrays[:4])
        self._unrounded = dict(zip(NAMES, kept, strict=True))
        self._float32_limit = run.float32_limit or read_float32_limit(mixture, device)
        self.converged_, self.n_iter_ = run.converged, len(run.lower_bounds)
        self.lower_bounds_ = run.lower_bounds
        self.lower_bound_ = run.lower_bounds[-1] if run.lower_bounds else -math.inf
        self.device_ = place_of(rows)
