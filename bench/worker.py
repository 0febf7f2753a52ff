"""The contestants, each in a worker of its own that lasts for the run."""

import gc
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.util import find_spec

from bench.case import Contestant, Missing, Settings
from bench.cases import CASES
from gpu_unsup import timing

_LONGEST_CALL = 180  # Seconds. A peer that hangs must not hold up the run.
_REPEATING_SECONDS = 1
_MOST_CALLS = 30
# A first call of so many seconds is not repeated, since compiling cannot explain it.
_TIMED_ONCE = {"cupy": 20} | dict.fromkeys(
    ("sklearn", "sklearnex", "scipy", "faiss", "fastcluster", "kmedoids", "pandas", "tsne_h2pack"),
    3,
)


class Worker(timing.Worker):
    def measure(self, case: str, contestant: str, settings: Settings) -> list[float]:
        """The seconds of each call."""
        self.enter(partial(_entry, case, contestant, settings))
        times = [self.time(_LONGEST_CALL)]
        if times[0] < _TIMED_ONCE.get(_find(case, contestant).module, _LONGEST_CALL):
            while sum(times[1:]) < _REPEATING_SECONDS and len(times) < _MOST_CALLS:
                times.append(self.time(_LONGEST_CALL))
        return times


class Field(ExitStack):
    """The workers. Starting one for each case would take longer than most cases do."""

    def __init__(self) -> None:
        super().__init__()
        self._workers: dict[str, Worker] = {}
        self._best_losses: dict[str, float] = {}

    @contextmanager
    def worker(self, name: str, module: str) -> Iterator[Worker]:
        if find_spec(module) is None:
            raise Missing(f"{module} is not installed")
        if name not in self._workers:
            self._workers[name] = self.enter_context(Worker())
            self.callback(self._workers[name].kill)  # A GPU library's own exit delays the report.
        worker = self._workers[name]
        try:
            yield worker
        except BaseException:  # It may be stuck, dead, or holding its job.
            self._workers.pop(name).kill()
            raise
        worker.leave()
        worker.call(_free_memory)

    def best_loss(self, case: str, settings: Settings) -> float:
        if case not in self._best_losses:
            with self.worker("reference", "numpy") as worker:
                self._best_losses[case] = worker.call(_best_loss, case, settings)
        return self._best_losses[case]


def _find(case: str, contestant: str) -> Contestant:
    return next(each for each in CASES[case].contestants if each.name == contestant)


# The rest runs in a worker. Cases go by name, because they hold closures, which do not pickle.
def _entry(case: str, contestant: str, settings: Settings) -> timing.Entry:
    job = CASES[case].load(settings)
    return timing.Entry(_find(case, contestant).prepare(job), partial(CASES[case].loss, job))


def _best_loss(case: str, settings: Settings) -> float:
    return CASES[case].best_loss(CASES[case].load(settings))


def _free_memory() -> None:
    gc.collect()
    if cupy := sys.modules.get("cupy"):
        cupy.get_default_memory_pool().free_all_blocks()
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()
