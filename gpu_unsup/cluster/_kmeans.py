"""The KMeans estimator."""

from typing import Any, ClassVar, Self

from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from gpu_unsup._algorithms.kmeans.lloyd import best_run, lloyd
from gpu_unsup._algorithms.kmeans.objective import absolute_tolerance
from gpu_unsup._core import parameters as allow
from gpu_unsup._core.errors import warn
from gpu_unsup._core.progress import log_for
from gpu_unsup.cluster._base_kmeans import BaseKMeans

_USUAL_ITERATIONS = 30  # Only for judging whether a GPU repays the copy.


class KMeans(BaseKMeans):
    """k-means clustering by Lloyd's iteration, with exact labels.

    Parameters
    ----------
    n_clusters : int, default=8
    init : "k-means++", "k-means||", "random", array of shape (n_clusters, n_features) or callable
        "k-means||" takes six passes whatever `n_clusters` is, and stands in for "k-means++" on
        Dask, Zarr and HDF5 data, and on memory maps that are converted in parts.
        A callable is called as ``init(X, n_clusters, random_state=...)`` and returns centres.
    n_init : "auto" or int, default="auto"
        Runs from different starts; the one of least inertia is kept. "auto" is 10 for "random"
        and callables, and otherwise 1.
    max_iter : int, default=300
    tol : float, default=1e-4
        A run ends when the centres' total squared movement is at most `tol` times the mean
        variance of the columns, or when no row changes cluster.
    verbose : int, bool or "bars", default=0
        Show progress bars on standard error, and print each inertia on standard output.
        "bars" prints no lines.
    random_state : int, RandomState or None, default=None
    copy_x : bool, default=True
        Has no effect: `X` is never changed.
    algorithm : "lloyd" or "elkan", default="lloyd"
        Has no effect: both give the same result, and bounds are used wherever they pay.
    metric : "euclidean" or "cosine", default="euclidean"
        "cosine" is spherical k-means: only the rows' directions count, and the centres have unit
        length. `transform`, `score` and `inertia_` then measure cosine distances.
    device : "auto", "cpu", "cuda", "cuda:N" or None, default=None
        None means the environment variable GPU_UNSUP_DEVICE, or else "auto".

    Attributes
    ----------
    cluster_centers_ : array of shape (n_clusters, n_features)
    labels_ : int32 array of shape (n_samples,)
        Always what `predict` gives for the same rows.
    inertia_ : float
        The weighted sum of squared distances, or of cosine distances, to the nearest centres.
    n_iter_ : int
    device_ : str
        Where the fit ran: "cpu" or "cuda:N".
    n_features_in_ : int
    feature_names_in_ : array of str
        Only when `X` has string column names.

    Examples
    --------
    >>> from gpu_unsup import KMeans
    >>> model = KMeans(2, init=[[3], [11]]).fit([[2], [3], [4], [10], [11], [12]])
    >>> model.labels_.tolist(), model.inertia_
    ([0, 0, 0, 1, 1, 1], 4.0)
    """

    _rules: ClassVar[allow.Rules] = {
        **BaseKMeans._rules,
        "copy_x": (allow.BOOLEAN,),
        "algorithm": (allow.one_of("lloyd", "elkan"),),
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int | str = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        metric: str = "euclidean",
        device: str | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.metric = metric
        self.device = device

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of a dense array, a frame or a sparse matrix; `y` is ignored."""
        with self._fitting(X) as table:
            n_starts = self._count_starts(default=10)
            random_state = check_random_state(self.random_state)
            passes = n_starts * min(int(self.max_iter), _USUAL_ITERATIONS)
            with self._starting(table, sample_weight, passes=passes) as (prepared, given):
                rows = prepared.rows
                tol = absolute_tolerance(rows, self.tol, weighted=self._is_spherical)
                runs = (
                    lloyd(
                        *self._draw_start(table, rows, given, random_state),
                        max_iter=self.max_iter,
                        tol=tol,
                        dtype_name=table.dtype.name,
                        spherical=self._is_spherical,
                        verbose=bool(self.verbose),
                        log=log_for(self.verbose),
                    )
                    for _ in range(n_starts)
                )
                best = best_run(rows, runs)
                self._store_centers(table, rows, best.centers)
                self.labels_ = self._fitted_labels(table, prepared, best.centers, best.labels)
            self.inertia_, self.n_iter_ = self._fitted_inertia(prepared, best.inertia), best.n_iter
        if best.n_filled < self.n_clusters:
            warn(
                f"Number of distinct clusters ({best.n_filled}) found smaller than n_clusters "
                f"({self.n_clusters}). Possibly due to duplicate points in X.",
                ConvergenceWarning,
            )
        return self


def k_means(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    return_n_iter: bool = False,
    **options: Any,
) -> tuple[Any, ...]:
    """Fit `KMeans(n_clusters, **options)`, and return its centres, labels and inertia.

    With `return_n_iter`, the number of iterations follows them.
    """
    model = KMeans(n_clusters, **options).fit(X, sample_weight=sample_weight)
    result = (model.cluster_centers_, model.labels_, model.inertia_)
    return (*result, model.n_iter_) if return_n_iter else result
