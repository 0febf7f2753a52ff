"""The KernelPCA estimator."""

import math
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from gpu_unsup._algorithms.kernel_pca import embedding
from gpu_unsup._algorithms.kernel_pca.matrices import Kernel
from gpu_unsup._algorithms.kernel_pca.spectrum import Search
from gpu_unsup._core import jobs
from gpu_unsup._core import parameters as allow
from gpu_unsup._core.device import move
from gpu_unsup._core.errors import warn
from gpu_unsup._core.intake import Table
from gpu_unsup._core.matrix import Csr
from gpu_unsup.decomposition._kernel_pca_model import LINEAR, FittedKernelPCA, delivered
from gpu_unsup.kernels.gram import FUSED, Formula
from gpu_unsup.kernels.rows import Rows

_USUAL_PASSES = 8  # Only for judging whether a GPU repays the copy.
_DEFAULT_MAX_ITER, _PASSES_PER_ITERATION = 50, 10


class KernelPCA(FittedKernelPCA):
    """Principal components in the feature space of a kernel. Few of them need no n x n matrix.

    Parameters
    ----------
    n_components : int or None, default=None
        None keeps every component whose eigenvalue is not zero.
    kernel : "linear", "poly", "rbf", "sigmoid", "cosine", "precomputed" or callable
        A callable takes two rows, as NumPy arrays, and returns a number.
    gamma : float or None, default=None
        For "rbf", "poly" and "sigmoid". None means 1 / n_features.
    degree : float, default=3
        For "poly".
    coef0 : float, default=1
        For "poly" and "sigmoid".
    kernel_params : dict or None, default=None
        Keyword arguments for a callable kernel.
    alpha : float, default=1.0
        The ridge of the regression that learns `inverse_transform`.
    fit_inverse_transform : bool, default=False
    eigen_solver : "auto", "dense", "arpack" or "randomized", default="auto"
        The method follows from the shape, and always seeks the largest eigenvalues. As in
        scikit-learn, "dense" and "randomized" ignore `tol` and `max_iter`.
    tol : float, default=0
        The residual of each eigenvector, as a share of its eigenvalue. 0 means 1e-10, or 1e-5 for
        float32.
    max_iter : int or None, default=None
        The iteration may take ten passes over the kernel for each. None means 50.
    iterated_power : int or "auto", default="auto"
        Has no effect.
    remove_zero_eig : bool, default=False
        Drop the components whose eigenvalue is zero.
    random_state : int, RandomState or None, default=None
        Seeds the iteration's start, which matters only within `tol`. None is a fixed seed.
    copy_X : bool, default=True
        If False, `X_fit_` may be `X` itself, which must then stay as it is. A precomputed kernel
        is never copied, as the model does not depend on it after `fit`.
    n_jobs : int or None, default=None
        Caps the threads on the CPU. None means every usable core.
    device : "auto", "cpu", "cuda", "cuda:N" or None, default=None
        None means the environment variable GPU_UNSUP_DEVICE, or else "auto".

    Attributes
    ----------
    eigenvalues_ : array of shape (n_components,)
        Of the centred kernel matrix, descending.
    eigenvectors_ : array of shape (n_samples, n_components)
        In each, the entry of largest size is positive.
    dual_coef_ : array of shape (n_samples, n_features)
    X_transformed_fit_ : array of shape (n_samples, n_components)
        These two only with `fit_inverse_transform`.
    X_fit_ : array or sparse matrix of shape (n_samples, n_features)
    gamma_ : float
    device_ : str
        Where the fit ran: "cpu" or "cuda:N".
    n_features_in_ : int
    feature_names_in_ : array of str
        Only when `X` has string column names.

    Examples
    --------
    >>> from gpu_unsup import KernelPCA
    >>> model = KernelPCA(1, kernel="rbf", gamma=1.0)
    >>> model.fit_transform([[0.0], [0.0], [9.0]]).round(3).tolist()
    [[-0.471], [-0.471], [0.943]]
    """

    _rules: ClassVar[allow.Rules] = {
        "n_components": (allow.integer(1), allow.NONE),
        "kernel": (allow.one_of(*LINEAR, *FUSED, "precomputed"), allow.CALLABLE),
        "gamma": (allow.real(0), allow.NONE),
        "degree": (allow.real(0),),
        "coef0": (allow.real(-math.inf)._replace(description="a finite number"),),
        "kernel_params": (allow.Allowed("a dict", lambda v: isinstance(v, dict)), allow.NONE),
        "alpha": (allow.real(0),),
        "fit_inverse_transform": (allow.BOOLEAN,),
        "eigen_solver": (allow.one_of("auto", "dense", "arpack", "randomized"),),
        "tol": (allow.real(0),),
        "max_iter": (allow.integer(1), allow.NONE),
        "iterated_power": (allow.integer(0), allow.one_of("auto")),
        "remove_zero_eig": (allow.BOOLEAN,),
        "random_state": allow.RANDOM_STATE,
        "copy_X": (allow.BOOLEAN,),
        "n_jobs": jobs.RULE,
    }

    def __init__(
        self,
        n_components: int | None = None,
        *,
        kernel: Any = "linear",
        gamma: float | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        fit_inverse_transform: bool = False,
        eigen_solver: str = "auto",
        tol: float = 0,
        max_iter: int | None = None,
        iterated_power: int | str = "auto",
        remove_zero_eig: bool = False,
        random_state: Any = None,
        copy_X: bool = True,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.alpha = alpha
        self.fit_inverse_transform = fit_inverse_transform
        self.eigen_solver = eigen_solver
        self.tol = tol
        self.max_iter = max_iter
        self.iterated_power = iterated_power
        self.remove_zero_eig = remove_zero_eig
        self.random_state = random_state
        self.copy_X = copy_X
        self.n_jobs = n_jobs
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the components of the rows, or of a precomputed kernel; `y` is ignored."""
        self._fit(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit, and return the rows' coordinates, of shape (n_samples, n_components)."""
        return self._fit(X)

    def _fit(self, X: Any) -> Any:
        with self._fitting(X) as table:
            n, d = table.shape
            self.gamma_ = 1 / d if self.gamma is None else self.gamma
            self._kernel = kernel = self._resolve_kernel()
            k, limits = min(n, int(self.n_components or n)), embedding.LIMITS[table.dtype.name]
            drop_zeros = self.remove_zero_eig or self.n_components is None
            work = min(n, d) if kernel in LINEAR else _USUAL_PASSES * (n if kernel else k)
            with self._placed(table, self.device, work) as rows:
                if kernel is None:
                    self._check_precomputed(n, d)
                found = embedding.fit_embedding(
                    kernel, rows, k, limits, self._search(limits.tol), drop_zeros=drop_zeros
                )
                coordinates = self._store(table, rows, found)
        if not found.converged:
            warn(
                "The eigenvectors did not converge. Raise max_iter, tol or n_components.",
                ConvergenceWarning,
            )
        return coordinates

    def _store(self, table: Table, rows: Rows, found: embedding.Embedding) -> Any:
        device, xp = rows.device, rows.device.xp
        deliver = partial(delivered, rows=rows, table=table)
        keep = partial(move, source=device, target=table.device)
        self.eigenvalues_ = deliver(device.put(found.values))
        self.eigenvectors_ = deliver(found.vectors)
        self._weights, self._offset = keep(found.weights), keep(found.offset)
        self._needs_float64, self.device_ = found.needs_float64, device.name
        # A precomputed kernel is large, and never read again.
        shares = (self._kernel is None or not self.copy_X) and not isinstance(table.values, Csr)
        hand_over = table.recipient.deliver if shares else table.recipient.deliver_matrix
        self.X_fit_ = hand_over(table.values, table.device)

        coordinates = found.vectors * xp.astype(
            device.put(np.sqrt(found.values)), found.vectors.dtype
        )
        self._dual = None
        if self.fit_inverse_transform:
            # The regression is on the rounded coordinates, as those are what it will meet.
            rounded = xp.astype(coordinates, getattr(xp, table.dtype.name))
            tol = embedding.LIMITS[table.dtype.name].tol / 10
            dual = embedding.fit_preimage(self._kernel, rounded, rows, float(self.alpha), tol)
            self.X_transformed_fit_, self.dual_coef_ = deliver(rounded), deliver(dual)
            self._dual = keep(dual)
        return deliver(coordinates)

    def _resolve_kernel(self) -> Kernel | str:
        if callable(self.kernel):
            return partial(self.kernel, **self.kernel_params or {})
        if self.kernel in FUSED:
            return Formula(self.kernel, float(self.gamma_), float(self.degree), float(self.coef0))
        return None if self.kernel == "precomputed" else self.kernel

    def _check_precomputed(self, n: int, d: int) -> None:
        if n != d:
            raise ValueError(
                f"A precomputed kernel must be a square matrix, but X has shape ({n}, {d}). Give "
                "fit the kernel of the training rows with themselves."
            )
        if self.fit_inverse_transform:
            raise ValueError("Cannot fit_inverse_transform with a precomputed kernel.")

    def _search(self, default_tol: float) -> Search:
        seed = check_random_state(self.random_state).randint(2**31) if self.random_state else 0
        is_tunable = self.eigen_solver in ("auto", "arpack")
        tol, max_iter = (self.tol, self.max_iter) if is_tunable else (0, None)
        passes = int(max_iter or _DEFAULT_MAX_ITER) * _PASSES_PER_ITERATION
        return Search(float(tol or default_tol), passes, np.random.default_rng(seed))
