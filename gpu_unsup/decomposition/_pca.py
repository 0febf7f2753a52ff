"""The PCA estimator."""

import numbers
from contextlib import AbstractContextManager
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gpu_unsup._algorithms.pca.axes import Axes, Request, Wanted, checked_moments, principal_axes
from gpu_unsup._algorithms.pca.stream import Stream, axes_of, extended, square_root
from gpu_unsup._algorithms.scaling import ColumnMoments
from gpu_unsup._core import cuda
from gpu_unsup._core import parameters as allow
from gpu_unsup._core.blas import single_threaded_blas
from gpu_unsup._core.device import CPU, Device, move
from gpu_unsup._core.errors import ParameterError, warn
from gpu_unsup._core.intake import Table, to_host
from gpu_unsup._core.matrix import Csr
from gpu_unsup._core.output import NUMPY, Recipient
from gpu_unsup.decomposition._pca_model import FittedPCA
from gpu_unsup.kernels.parts import Data, place_of

_SHARE = allow.Allowed(
    "a number between 0 and 1",
    lambda value: isinstance(value, numbers.Real) and 0 < float(value) < 1,
)
_WIDEST_IN_PARTS = 2000
_DEFERRED = (
    *("components_", "n_components_", "singular_values_", "noise_variance_", "mean_"),
    *("explained_variance_", "explained_variance_ratio_", "_unrounded"),
)


class PCA(FittedPCA):
    """Principal component analysis of dense or sparse rows, converged whatever the solver.

    Parameters
    ----------
    n_components : int, float, "mle" or None, default=None
        A count; a share of the variance, between 0 and 1, for the components to exceed; or Minka's
        estimate of the rank. None means min(n_samples, n_features), or one fewer where scikit-learn
        would use ARPACK.
    copy : bool, default=True
        Has no effect: `X` is never changed.
    whiten : bool, default=False
        Scale each output column to a variance of 1.
    svd_solver : "auto", "full", "covariance_eigh", "arpack" or "randomized", default="auto"
        All give the same answer. "full" and "covariance_eigh" avoid iterating over the rows where
        memory allows; the others take the route that suits the shape. As in scikit-learn, "arpack"
        and "randomized" need a count of at least 1, and "arpack" cannot find every component.
    tol : float, default=0.0
        Where the fit iterates, a relative residual that is good enough. 0 means 1e-5 for float32
        and 1e-10 for float64.
    iterated_power, n_oversamples, power_iteration_normalizer, random_state
        Have no effect: iteration starts from a fixed point and runs until it has converged.
    device : "auto", "cpu", "cuda", "cuda:N" or None, default=None
        None means the environment variable GPU_UNSUP_DEVICE, or else "auto".

    Attributes
    ----------
    components_ : array of shape (n_components_, n_features)
        The entry of largest magnitude in each is positive.
    explained_variance_, explained_variance_ratio_, singular_values_ : arrays (n_components_,)
    mean_ : array of shape (n_features,)
    noise_variance_ : float
        The mean variance of the components that were left out.
    n_components_, n_samples_, n_features_in_ : int
    device_ : str
        Where the fit ran: "cpu" or "cuda:N".
    feature_names_in_ : array of str
        Only when `X` has string column names.

    Examples
    --------
    >>> from gpu_unsup import PCA
    >>> model = PCA(0.9).fit([[1, 2], [2, 3], [4, 5], [5, 4]])
    >>> model.components_.round(3).tolist(), model.explained_variance_ratio_.round(3).tolist()
    ([[0.832, 0.555]], [0.933])
    """

    _pending: tuple[Request, Recipient | None] | None  # What `partial_fit` put off, and for whom.
    _rules: ClassVar[allow.Rules] = {
        "n_components": (allow.integer(0), _SHARE, allow.one_of("mle"), allow.NONE),
        "copy": (allow.BOOLEAN,),
        "whiten": (allow.BOOLEAN,),
        "svd_solver": (allow.one_of("auto", "full", "covariance_eigh", "arpack", "randomized"),),
        "tol": (allow.real(0),),
        "iterated_power": (allow.one_of("auto"), allow.integer(0)),
        "n_oversamples": (allow.integer(1),),
        "power_iteration_normalizer": (allow.one_of("auto", "QR", "LU", "none"),),
        "random_state": allow.RANDOM_STATE,
    }

    def __init__(
        self,
        n_components: int | float | str | None = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Any = None,
        device: str | None = None,
    ) -> None:
        self.n_components = n_components
        self.copy = copy
        self.whiten = whiten
        self.svd_solver = svd_solver
        self.tol = tol
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the components of a dense array, a frame or a sparse matrix; `y` is ignored."""
        with self._fitting(X) as table, self._placed_to_fit(table) as rows:
            self._fit(table, rows)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit, and return each row's coordinates along the components."""
        with self._fitting(X) as table, self._placed_to_fit(table, projects=True) as rows:
            self._fit(table, rows)
            return self._project(table, rows)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add rows to those of earlier calls. The result is that of one fit on them all.

        A batch may have any number of rows. The components are found when they are next used.
        """
        continues = hasattr(self, "n_samples_")
        with self._fitting(X, continues=continues) as table, self._placed_to_fit(table) as rows:
            stream, d = self._stream_on(rows.device) if continues else None, table.shape[1]
            n = table.shape[0] + (stream.n_rows if stream else 0)
            wanted = self._wanted(d, d, is_sparse=False)
            if isinstance(wanted, int) or (wanted == "mle" and n < d):
                wanted = min(n, wanted if isinstance(wanted, int) else d)
            stream = extended(stream, rows)
            for name in _DEFERRED:
                self.__dict__.pop(name, None)
            self._stream, self._pending = (
                stream,
                (self._request(wanted, stream.is_single), table.recipient),
            )
            self.n_samples_, self.device_ = n, place_of(rows)
        return self

    def __getattr__(self, name: str) -> Any:
        """Finish what `partial_fit` put off."""
        if name not in _DEFERRED or not (pending := vars(self).get("_pending")):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        (request, recipient), stream = pending, self._stream
        device = cuda.gpu_holding(stream.pieces[0]) or CPU
        with device.active(), single_threaded_blas():
            axes = axes_of(stream, device, request)
        edited = dict(vars(self))
        self._store(axes, stream.moments, request, recipient or NUMPY)
        self.__dict__.update(edited)
        return vars(self)[name]

    def _placed_to_fit(self, table: Table, projects: bool = False) -> AbstractContextManager[Data]:
        (n, d), count = table.shape, self.n_components
        count = count if isinstance(count, numbers.Integral) else min(n, d)
        # Many axes of wide rows come from the n x n side, which no sum over rows can give.
        needs_all = n < d and d > _WIDEST_IN_PARTS and 8 * int(count) > n
        return self._placed(
            table,
            min(n, d, 2000),
            repeated=True,
            result_width=min(int(count), d) * projects,
            is_whole=needs_all,
        )

    def _wanted(self, n: int, d: int, *, is_sparse: bool) -> Wanted:
        wanted, most = self.n_components, min(n, d)
        if wanted is None:
            is_arpack = self.svd_solver == "arpack" or (is_sparse and self.svd_solver == "auto")
            return max(1, most - is_arpack)
        # Only a hint, but code that is written here should also run on scikit-learn.
        limit = {"arpack": most - 1, "randomized": most}.get(self.svd_solver)
        if limit is not None and not (allow.integer(1).holds(wanted) and int(wanted) <= limit):
            raise ParameterError(
                f"With svd_solver={self.svd_solver!r}, n_components is a count that must be "
                f"between 1 and min(n_samples, n_features){' - 1' * (limit < most)} = {limit}. "
                f"Got {wanted!r}. Change it, or use svd_solver='auto'."
            )
        if isinstance(wanted, str):
            if n < d:
                raise ValueError(
                    f"n_components='mle' is only supported if n_samples >= n_features, and X has "
                    f"shape {(n, d)}. Give a count or a share of the variance."
                )
            return wanted
        if wanted > most:
            raise ValueError(
                f"n_components={wanted} must be between 0 and min(n_samples, n_features)={most}. "
                "Ask for fewer components."
            )
        return int(wanted) if isinstance(wanted, numbers.Integral) else float(wanted)

    def _request(self, wanted: Wanted, is_single: bool) -> Request:
        may_iterate = self.svd_solver not in ("full", "covariance_eigh")
        return Request(wanted, is_single, may_iterate, float(self.tol))

    def _fit(self, table: Table, rows: Data) -> None:
        wanted = self._wanted(*table.shape, is_sparse=isinstance(table.values, Csr))
        moments, request = checked_moments(rows), self._request(wanted, table.dtype == np.float32)
        if table.shape[0] == 1:
            raise ValueError("X has only 1 sample, and so no variance. PCA needs at least 2 rows.")
        axes = principal_axes(rows, moments, request)
        self._store(axes, moments, request, table.recipient)
        self._stream, self._pending = Stream(moments, (), request.is_single), None
        self.n_samples_, self.device_ = table.shape[0], place_of(rows)

    def _stream_on(self, device: Device) -> Stream:
        pieces = self._stream.pieces
        if not pieces:
            if self.noise_variance_ > 0:
                warn(
                    "partial_fit is continuing from fit, which kept only the leading components, "
                    "so the result is approximate. For the exact one, use partial_fit throughout.",
                )
            squares = self._read("explained_variance_") * (self.n_samples_ - 1)
            pieces = (square_root(Axes(self._read("components_"), squares, 0.0)),)
        home = cuda.gpu_holding(pieces[0]) or CPU
        if home is not device:
            pieces = tuple(move(piece, home, device) for piece in pieces)
        return self._stream._replace(pieces=pieces)

    def _store(
        self, axes: Axes, moments: ColumnMoments, request: Request, recipient: Recipient
    ) -> None:
        if not axes.converged:
            warn(
                "The components did not converge, because the variances near the last of them are "
                "too close together. Raise tol, or raise working_memory to allow the direct route.",
                ConvergenceWarning,
            )
        dtype = np.dtype(np.float32 if request.is_single else np.float64)
        n, (k, d) = int(moments.weight[0]), axes.directions.shape
        total, variances = n * moments.variance.sum(), axes.squares / max(n - 1, 1)
        arrays = {
            "components_": axes.directions,
            "explained_variance_": variances,
            "explained_variance_ratio_": axes.squares / (total or 1.0),
            "singular_values_": np.sqrt(axes.squares),
            "mean_": moments.mean,
        }
        with np.errstate(over="ignore"):
            for name, values in arrays.items():
                rounded = values.astype(dtype, copy=name != "components_")
                setattr(self, name, recipient.deliver(rounded, CPU))
        self.noise_variance_ = float(axes.rest / max(n - 1, 1) / max(min(n, d) - k, 1))
        unrounded = {"mean_": moments.mean, "explained_variance_": variances}
        self._unrounded = unrounded if request.is_single else {}
        self.n_components_ = k

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if stream := state.get("_stream"):
            state["_stream"] = stream._replace(pieces=tuple(map(to_host, stream.pieces)))
        if pending := state.get("_pending"):
            state["_pending"] = pending[0], None
        return state
