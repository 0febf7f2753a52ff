"""Times every contestant of every case. A missed target is reported; a wrong answer fails."""

from collections.abc import Callable
from typing import Any

import pytest

from bench.case import OURS, Case, Contestant, Missing, Settings, WrongAnswer
from bench.cases import CASES
from bench.worker import Field
from gpu_unsup.timing import Outcome, duration


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    entries = [
        pytest.param(case, contestant, id=f"{case.name}-{contestant.name}")
        for case in CASES.values()
        if case.needs_gpu == metafunc.config.getoption("gpu")
        for contestant in case.contestants
    ]
    metafunc.parametrize(("case", "contestant"), entries)


class Replay:
    """Hands pytest-benchmark the times that a worker took, without those of talking to it."""

    seconds = 0.0

    @classmethod
    def now(cls) -> float:
        return cls.seconds

    @classmethod
    def record(cls, benchmark: Any, times: list[float]) -> None:
        remaining = iter(times)

        def advance() -> None:
            cls.seconds += next(remaining)

        benchmark.pedantic(advance, rounds=len(times))


@pytest.mark.benchmark(timer=Replay.now)
def test_case(
    benchmark: Any,
    case: Case,
    contestant: Contestant,
    settings: Settings,
    outcomes: list[Outcome],
    field: Field,
    announce: Callable[[str], None],
) -> None:
    benchmark.group = case.name
    outcome = Outcome(case.name, contestant.name)
    outcomes.append(outcome)
    try:
        with field.worker(contestant.name, contestant.module) as worker:
            times = worker.measure(case.name, contestant.name, settings)
            Replay.record(benchmark, times)
            outcome.seconds = min(times)
            announce(duration(outcome.seconds))
            outcome.loss = worker.judge()
        if case.best_loss:
            case.check(outcome.loss, field.best_loss(case.name, settings))
        elif case.agrees_with_first:
            first = next(one for one in outcomes if one.case == case.name and one.loss is not None)
            case.check(outcome.loss, first.loss)
            if first is outcome and contestant.name == OURS:
                outcome.detail = "no peer gave an answer to check it against"
        outcome.status = "ok"
    except Missing as error:
        outcome.status, outcome.detail = "missing", str(error)
        pytest.skip(outcome.detail)
    except Exception as error:
        outcome.status = "wrong answer" if isinstance(error, WrongAnswer) else "failed"
        outcome.detail = str(error)
        if contestant.name == OURS:
            raise
        pytest.xfail(outcome.detail)  # Another library's fault is a finding, not a failure.
