"""The library shares its process with threads, forks, pickles and Ctrl-C, and no bit changes."""

import multiprocessing
import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from inspect import CO_GENERATOR
from itertools import count

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController

import gpu_unsup as gu
from gpu_unsup._core import pool
from gpu_unsup.kernels.cpu import cells
from tests.properties.problems import assert_same_bits, problem, shapes, weighted
from tests.properties.subjects import ESTIMATORS, SUBJECTS, over

BLAS = ThreadpoolController().select(user_api="blas")
WORKING_PACKAGES = "gpu_unsup._algorithms", "gpu_unsup.kernels"


@pytest.fixture(autouse=True)
def small_work_is_shared(monkeypatch):
    monkeypatch.setattr(pool, "_SMALLEST_TASK", 20_000)


@pytest.fixture
def given():
    return weighted(problem("float32", 40))


def settings_of_the_process():
    state = np.random.get_state()  # noqa: NPY002
    counts = [library.num_threads for library in BLAS.lib_controllers]
    return state[1].tolist(), state[2], counts, np.geterr(), gu.get_config(), dict(os.environ)


@shapes
@over(SUBJECTS)
def test_the_thread_count_changes_no_bit(subject, dtype, d, monkeypatch):
    given, found = weighted(problem(dtype, d, n=700)), []
    for n_threads, n_blas_threads in (1, 1), (5, 2):
        for module in pool, cells:
            monkeypatch.setattr(module, "thread_count", lambda n=n_threads: n)
        with BLAS.limit(limits=n_blas_threads):
            found.append(subject(given))
    assert_same_bits(*found, "threads")


@over(SUBJECTS)
def test_a_limit_of_one_thread_leaves_the_pool_idle(subject, given, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr(pool, "_executor", lambda pid: pytest.fail("The pool was given work."))
    assert subject(given)


@over(SUBJECTS)
def test_calls_from_several_threads_at_once(subject, given):
    inputs = [given, given.with_points(np.negative)]
    alone, before = list(map(subject, inputs)), settings_of_the_process()
    with ThreadPoolExecutor(3) as threads:
        for found, wanted in zip(threads.map(subject, inputs * 2), alone * 2, strict=True):
            assert_same_bits(found, wanted, "together")
    assert settings_of_the_process() == before


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks safely")
@pytest.mark.filterwarnings("ignore:.*fork")
@over(SUBJECTS)
def test_a_child_forked_after_the_pool_has_run(subject, given):
    wanted = subject(given)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_same_bits(subject(given), wanted, "forked")
    )
    child.start()
    child.join(120)
    status = child.exitcode
    child.kill()
    assert status == 0


@over(ESTIMATORS)
def test_a_model_that_is_pickled_after_every_call(subject, given):
    def then_pickled(model, name, *args, **kwargs):
        result = getattr(model, name)(*args, **kwargs)
        model.__dict__ = vars(pickle.loads(pickle.dumps(model)))
        return result

    assert_same_bits(subject(given, then_pickled), subject(given), "pickled")


def steps_of(call, interrupt_at=None):
    """Count this thread's calls of the algorithms' and kernels' functions, or stop at one."""
    steps, earlier = count(), sys.getprofile()

    def watch(frame, event, _):
        is_ours = frame.f_globals.get("__name__", "").startswith(WORKING_PACKAGES)
        # A generator also "calls" while it is collected, when Python drops exceptions.
        is_step = is_ours and event == "call" and not frame.f_code.co_flags & CO_GENERATOR
        if is_step and next(steps) == interrupt_at:
            raise KeyboardInterrupt

    sys.setprofile(watch)
    try:
        call()
    finally:
        sys.setprofile(earlier)
    return next(steps)


@over([s for s in SUBJECTS if s.name != "describe_clusters"])
def test_ctrl_c_gets_through_and_leaves_nothing_behind(subject, given):
    wanted, before = subject(given), settings_of_the_process()
    n_steps = steps_of(lambda: subject(given))
    for step in np.random.default_rng(0).integers(1 + n_steps // 2, size=2):
        with pytest.raises(KeyboardInterrupt):
            steps_of(lambda: subject(given), step)
        assert settings_of_the_process() == before
    assert_same_bits(subject(given), wanted, "interrupted")
