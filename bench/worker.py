"""A case's contestants, each in a worker of its own."""

from functools import cache, partial
from importlib.util import find_spec

from bench.case import Contestant, Missing, Settings
from bench.cases import CASES
from gpu_unsup import timing

_LONGEST_CALL = 180  # Seconds. A peer that hangs must not hold up the run.


class Clock:
    """Time that passes only inside workers' timed calls, which leaves out talking to them."""

    seconds = 0.0

    @classmethod
    def now(cls) -> float:
        return cls.seconds


class Worker(timing.Worker):
    def prepare(self, case: str, contestant: str, settings: Settings) -> None:
        module = _find(case, contestant).module
        if find_spec(module) is None:
            raise Missing(f"{module} is not installed")
        self.enter(partial(_entry, case, contestant, settings))

    def run(self) -> None:
        Clock.seconds += self.time(_LONGEST_CALL)


@cache
def best_loss(case: str, settings: Settings) -> float:
    with Worker() as worker:
        return worker.call(_best_loss, case, settings)


def _find(case: str, contestant: str) -> Contestant:
    return next(each for each in CASES[case].contestants if each.name == contestant)


# These two run in the worker. They go by names, because cases hold closures, which do not pickle.
def _entry(case: str, contestant: str, settings: Settings) -> timing.Entry:
    job = CASES[case].load(settings)
    return timing.Entry(_find(case, contestant).prepare(job), partial(CASES[case].loss, job))


def _best_loss(case: str, settings: Settings) -> float:
    return CASES[case].best_loss(CASES[case].load(settings))
