"""The library shares its process: imports, threads, fork, Ctrl-C and read-only disks."""

import os
import shutil
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpu_unsup
from gpu_unsup import KMeans, MiniBatchKMeans
from gpu_unsup._core import pool
from tests.samples import blobs, documents

PACKAGE = Path(gpu_unsup.__file__).parent
FIT = """
import numpy as np, gpu_unsup
X = np.random.default_rng(0).normal(size=(20_000, 16))
def fit():
    return gpu_unsup.KMeans(20, max_iter=5, random_state=0, device="cpu").fit(X).inertia_
"""


def run_python(*parts, cwd=PACKAGE.parent, env=None):
    code = "\n".join(map(textwrap.dedent, parts))
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_importing_loads_nothing_heavy():
    code = "import sys, gpu_unsup; print({'numpy', 'numba', 'sklearn', 'cupy'} & set(sys.modules))"
    assert run_python(code) == "set()"


def test_every_public_name_resolves():
    assert all(getattr(gpu_unsup, name) for name in dir(gpu_unsup))
    assert gpu_unsup.KMeans is gpu_unsup.cluster.KMeans
    with pytest.raises(AttributeError, match="KMaens"):
        _ = gpu_unsup.KMaens


@pytest.mark.parametrize(
    ("X", "k"),
    [
        (blobs(140_000, 3, spread=5, dtype=np.float32)[0], 20),
        (blobs(6000, 120, spread=9)[0], 70),
        (documents(6000), 12),
    ],
    ids=["narrow", "wide", "sparse"],
)
@pytest.mark.parametrize("Estimator", [KMeans, MiniBatchKMeans])
def test_the_thread_count_changes_no_bit(monkeypatch, Estimator, X, k):
    weights, results = np.random.default_rng(0).random(X.shape[0]), set()
    for n_threads in 1, 2, 7:
        monkeypatch.setattr(pool, "thread_count", lambda n=n_threads: n)
        model = Estimator(k, max_iter=8, random_state=0, device="cpu").fit(X, sample_weight=weights)
        results.add((model.cluster_centers_.tobytes(), model.labels_.tobytes(), model.inertia_))
    assert len(results) == 1


def test_fits_from_several_python_threads():
    X = blobs(30_000, 8, spread=6)[0]

    def fit(_):
        return KMeans(30, max_iter=10, random_state=0, device="cpu").fit(X).cluster_centers_

    with ThreadPoolExecutor(3) as threads:
        for centers in threads.map(fit, range(6)):
            assert_array_equal(centers, fit(0))


def test_a_limit_of_one_thread_starts_no_other():
    check = "import threading; fit(); print(threading.active_count())"
    assert run_python(FIT, check, env={**os.environ, "OMP_NUM_THREADS": "1"}) == "1"


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_the_pool_obeys_affinity():
    code = """
    import os
    from gpu_unsup._core.pool import thread_count
    thread_count()
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    print(thread_count())
    """
    assert run_python(code) == "1"


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_forked_child_can_fit_after_its_parent():
    code = """
    import multiprocessing
    expected = fit()
    with multiprocessing.get_context("fork").Pool(1) as workers:
        print(workers.apply_async(fit).get(120) == expected)
    """
    assert run_python(FIT, code) == "True"


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
@pytest.mark.parametrize("in_main_thread", [True, False])
def test_an_error_on_any_thread_stops_the_remaining_tasks(monkeypatch, error, in_main_thread):
    monkeypatch.setattr(pool, "thread_count", lambda: 2)
    failed, started = threading.Event(), []

    def task(number):
        started.append(number)
        if (threading.current_thread() is threading.main_thread()) == in_main_thread:
            failed.set()
            raise error
        failed.wait(60)
        threading.Event().wait(0.001)

    with pytest.raises(error):
        pool.for_each(task, [(number,) for number in range(5000)])
    assert len(started) < 5000


def test_tasks_may_use_the_pool_themselves(monkeypatch):
    monkeypatch.setattr(pool, "thread_count", lambda: 3)
    tasks = [(number,) for number in range(20)]
    sums = pool.for_each(lambda i: sum(pool.for_each(lambda j: i * j, tasks)), tasks)
    assert sorted(sums) == [190 * i for i in range(20)]


def test_every_task_has_ended_when_the_pool_returns(monkeypatch):
    monkeypatch.setattr(pool, "thread_count", lambda: 2)
    both, ended = threading.Barrier(2, timeout=60), []

    def task(number):
        both.wait()
        if threading.current_thread() is not threading.main_thread():
            threading.Event().wait(0.05)
        ended.append(number)

    pool.for_each(task, [(0,), (1,)])
    assert len(ended) == 2


def test_kernels_run_with_nowhere_to_cache_them(tmp_path):
    # Plain files where cache folders would go stop even root.
    shutil.copytree(PACKAGE, tmp_path / "gpu_unsup", ignore=shutil.ignore_patterns("__pycache__"))
    for folder in [path for path in tmp_path.rglob("*") if path.is_dir()]:
        (folder / "__pycache__").touch()
    (tmp_path / "blocked").touch()
    env = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    env.update(dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(tmp_path / "blocked" / "home")))
    output = run_python(FIT, "print(fit(), gpu_unsup.__file__)", cwd=tmp_path, env=env)
    inertia, location = output.split(maxsplit=1)
    assert Path(location).is_relative_to(tmp_path)
    assert inertia == run_python(FIT, "print(fit())")


@pytest.mark.skipif(not os.environ.get("GPU_UNSUP_HUGE_TESTS"), reason="needs 9 GB of memory")
def test_rows_past_element_2_to_the_31():
    X = np.zeros((2**22 + 500, 512), np.float32)
    X[-500:] = 2
    model = KMeans(2, random_state=0).fit(X)
    assert_array_equal(model.cluster_centers_[model.labels_[[0, -501, -500]]], X[[0, -501, -500]])
    assert np.bincount(model.labels_).min() == 500
    assert model.transform(X)[-1].min() == model.inertia_ == 0
