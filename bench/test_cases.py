"""Times every contestant of every case. A missed target is reported; a wrong answer fails."""

from typing import Any

import pytest

from bench.case import OURS, Case, Missing, Settings, WrongAnswer
from bench.cases import CASES
from bench.worker import Clock, Worker, best_loss
from gpu_unsup.timing import Outcome


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    entries = [
        pytest.param(case, contestant.name, id=f"{case.name}-{contestant.name}")
        for case in CASES.values()
        if case.needs_gpu == metafunc.config.getoption("gpu")
        for contestant in case.contestants
    ]
    metafunc.parametrize(("case", "contestant"), entries)


@pytest.mark.benchmark(timer=Clock.now)
def test_case(
    benchmark: Any, case: Case, contestant: str, settings: Settings, outcomes: list[Outcome]
) -> None:
    benchmark.group = case.name
    outcome = Outcome(case.name, contestant)
    outcomes.append(outcome)
    try:
        with Worker() as worker:
            worker.prepare(case.name, contestant, settings)
            once = next(each for each in case.contestants if each.name == contestant).is_timed_once
            warmups, rounds = (0, 1) if once else (1, case.rounds)
            benchmark.pedantic(worker.run, warmup_rounds=warmups, rounds=rounds)
            outcome.seconds = benchmark.stats["min"]
            outcome.loss = worker.judge()
        if case.best_loss:
            best = best_loss(case.name, settings)
            if not outcome.loss <= best * (1 + case.tolerance):
                raise WrongAnswer(f"its loss is {outcome.loss:.6g}, the reference's {best:.6g}")
        outcome.status = "ok"
    except KeyboardInterrupt:
        benchmark.has_error = True  # Or its lack of times would take the whole report with it.
        raise
    except Missing as error:
        outcome.status, outcome.detail = "missing", str(error)
        pytest.skip(outcome.detail)
    except Exception as error:
        outcome.status = "wrong answer" if isinstance(error, WrongAnswer) else "failed"
        outcome.detail = str(error)
        if contestant == OURS:
            raise
        pytest.xfail(outcome.detail)  # Another library's fault is a finding, not a failure.
