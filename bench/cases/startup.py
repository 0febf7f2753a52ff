"""Whole Python processes, from start to exit."""

import os
import subprocess
import sys
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.case import OURS, Case, Contestant
from bench.targets import Target, adds_at_most, faster, within

# In a program, `{library}` stands for the package's name. It prints its loss.
_IMPORT = "import {library}; print(0)"
_FIT = """
from sklearn import datasets
from {library}.cluster import KMeans
print(KMeans(%d, random_state=0).fit(datasets.%s).inertia_)
"""
_IRIS = _FIT % (3, "load_iris().data")
_MIXTURE = """
from sklearn import datasets
from {library}.mixture import GaussianMixture
print(-GaussianMixture(3, random_state=0).fit(datasets.load_iris().data).lower_bound_)
"""
_LARGE = _FIT % (64, "make_blobs(100_000, 32, centers=64, random_state=0)[0].astype('float32')")


def _run(program: str, library: str, *, cold: bool = False) -> float:
    with TemporaryDirectory() if cold else nullcontext() as empty_cache:
        output = subprocess.check_output(
            [sys.executable, "-c", program.format(library=library)],
            cwd=Path(__file__).parents[2],
            env=os.environ | ({"NUMBA_CACHE_DIR": empty_cache} if cold else {}),
        )
    return float(output)


def _process(name: str, library: str, *, cold: bool = False) -> Contestant:
    return Contestant(name, library, lambda program: partial(_run, program, library, cold=cold))


def _case(name: str, program: str, contestants: list[Contestant], target: Target) -> Case:
    return Case(
        name,
        lambda settings: program,
        contestants,
        lambda program, printed: printed,
        None if program is _IMPORT else partial(_run, library="sklearn"),
        target=target,
    )


_CACHED = [_process(OURS, "gpu_unsup"), _process("sklearn", "sklearn")]
_COLD = [_process(OURS, "gpu_unsup", cold=True), _process("cached", "gpu_unsup")]

CASES = [
    _case("startup_import", _IMPORT, _CACHED, within(0.1)),
    _case("startup_iris", _IRIS, _CACHED, faster(1 / 1.5)),
    _case("first_fit_iris", _IRIS, _COLD, adds_at_most(6)),
    _case("first_fit_large", _LARGE, _COLD, adds_at_most(6)),
    _case("startup_gmm_iris", _MIXTURE, _CACHED, faster(1 / 1.5)),
    _case("first_fit_gmm", _MIXTURE, _COLD, adds_at_most(15)),
]
