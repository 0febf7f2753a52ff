"""EM on float32 rows that already lie on the GPU."""

from collections.abc import Callable
from functools import partial

import numpy as np

from bench.case import OURS, Case, Settings
from bench.cases import mixture
from bench.cases import mixture_checks as checks
from bench.cases.mixture_checks import Fit, Job
from bench.on_gpu import noise, on_device, sklearn_on_cupy, sklearn_on_host
from bench.targets import within


def _ours(job: Job) -> Callable[[], Fit]:
    return mixture.ours(job, device="cpu" if job.xp is np else "cuda")


def _dispatched(job: Job) -> Callable[[], Fit]:
    given = {name: value for name, value in job.parameters.items() if name.endswith("_init")}
    start = {name: job.xp.asarray(value, np.float32) for name, value in given.items()}
    return mixture.sklearn(job, init_params="random", **start)  # It refuses "kmeans", even unused.


_CONTESTANTS = [
    on_device(OURS, "gpu_unsup", _ours),
    on_device("plain_cupy", "cupy", lambda job: partial(checks.plain_em, job, np.float32)),
    sklearn_on_cupy(_dispatched),
    sklearn_on_host(mixture.sklearn),
]


def em(
    name: str,
    n_rows: int,
    n_columns: int,
    k: int,
    covariance_type: str,
    seconds: float,
    n_iter: int = 1,
    spread: float = 0,
) -> Case:
    """On noise, about k centres that lie `spread` deviations out in each column."""

    def load(settings: Settings) -> Job:
        X, xp = noise(n_rows, n_columns, settings)
        m = min(k, len(X) // 200)
        if spread:
            centers = np.random.default_rng(1).normal(0, spread, (m, n_columns)).astype(X.dtype)
            X += xp.asarray(centers)[xp.random.default_rng(1).integers(0, m, len(X))]
        return Job(X, checks.even_start(X, m, covariance_type), n_iter, xp)

    judges = checks.perplexity, checks.em_perplexity
    return Case(name, load, _CONTESTANTS, *judges, target=within(seconds), needs_gpu=True)


CASES = [
    em("gpu_gmm_diag", 1_000_000, 128, 1_024, "diag", seconds=0.040),
    em("gpu_gmm_full", 1_000_000, 32, 64, "full", seconds=0.010),
    em("gpu_gmm_full_clustered", 1_000_000, 32, 64, "full", seconds=0.100, n_iter=10, spread=1),
]
