"""One EM iteration on float32 rows that already lie on the GPU."""

from collections.abc import Callable
from functools import partial

import numpy as np

from bench.case import OURS, Case, Contestant, Settings
from bench.cases import mixture
from bench.cases import mixture_checks as checks
from bench.cases.mixture_checks import Fit, Job
from bench.cases.on_gpu import noise, on_device, on_host
from bench.targets import within


def _ours(job: Job) -> Callable[[], Fit]:
    return mixture.ours(job, device="cpu" if job.xp is np else "cuda")


_CONTESTANTS = [
    on_device(OURS, "gpu_unsup", _ours),
    on_device("plain_cupy", "cupy", lambda job: partial(checks.plain_em, job, np.float32)),
    Contestant("sklearn", "sklearn", lambda job: mixture.sklearn(job._replace(X=on_host(job.X)))),
]


def em(
    name: str, n_rows: int, n_columns: int, k: int, covariance_type: str, seconds: float
) -> Case:
    def load(settings: Settings) -> Job:
        X, xp = noise(n_rows, n_columns, settings)
        return Job(X, checks.even_start(X, min(k, len(X) // 200), covariance_type), 1, xp)

    judges = checks.perplexity, checks.em_perplexity
    return Case(name, load, _CONTESTANTS, *judges, target=within(seconds), needs_gpu=True)


CASES = [
    em("gpu_gmm_diag", 1_000_000, 128, 1_024, "diag", seconds=0.040),
    em("gpu_gmm_full", 1_000_000, 32, 64, "full", seconds=0.010),
]
