"""One contestant in a process of its own, so that no two share threads, caches or a GPU context."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from importlib.util import find_spec
from time import perf_counter
from types import SimpleNamespace

from bench.case import Contestant, Missing, Settings
from bench.cases import CASES

_LONGEST_CALL = 180  # Seconds. A peer that hangs must not hold up the run.


class Clock:
    """Time that passes only inside workers' timed calls, which leaves out talking to them."""

    seconds = 0.0

    @classmethod
    def now(cls) -> float:
        return cls.seconds


class Worker(ProcessPoolExecutor):
    def __init__(self) -> None:
        super().__init__(1, multiprocessing.get_context("spawn"))

    def prepare(self, case: str, contestant: str, settings: Settings) -> None:
        module = _find(case, contestant).module
        if find_spec(module) is None:
            raise Missing(f"{module} is not installed")
        self.submit(_prepare, case, contestant, settings).result()

    def run(self) -> None:
        try:
            Clock.seconds += self.submit(_run).result(_LONGEST_CALL)
        except TimeoutError:
            for process in multiprocessing.active_children():
                process.kill()
            raise TimeoutError(f"no answer within {_LONGEST_CALL} s") from None

    def loss(self) -> float:
        """Of the last run's answer."""
        return self.submit(_loss).result()


@cache
def best_loss(case: str, settings: Settings) -> float:
    with Worker() as worker:
        return worker.submit(_best_loss, case, settings).result()


def _find(case: str, contestant: str) -> Contestant:
    return next(each for each in CASES[case].contestants if each.name == contestant)


# The rest runs in the worker.
_state = SimpleNamespace()


def _prepare(case: str, contestant: str, settings: Settings) -> None:
    _state.case = CASES[case]
    _state.job = _state.case.load(settings)
    _state.call = _find(case, contestant).prepare(_state.job)


def _run() -> float:
    _state.answer = None  # Freeing the last answer is not part of the next.
    start = perf_counter()
    _state.answer = _state.call()
    return perf_counter() - start


def _loss() -> float:
    return _state.case.loss(_state.job, _state.answer)


def _best_loss(case: str, settings: Settings) -> float:
    return CASES[case].best_loss(CASES[case].load(settings))
