"""What `bench` makes of contestants that are slow, greedy or broken."""

import multiprocessing
import time
from functools import partial
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from gpu_unsup import timing
from gpu_unsup.cli.work import contest


def test_a_slow_worker_is_ended():
    with timing.Worker() as worker:
        worker.enter(partial(timing.Entry, partial(time.sleep, 600), repr))
        with pytest.raises(TimeoutError, match="no answer"):
            worker.time(0.01)
    assert worker.pid not in [process.pid for process in multiprocessing.active_children()]


def test_memory_is_seen_and_limited(monkeypatch):
    with timing.Worker() as worker:
        worker.enter(partial(timing.Entry, partial(b"x".__mul__, 10**8), len))
        idle = timing.MemoryWatch(worker).peak
        with timing.MemoryWatch(worker) as memory:
            worker.time(600)
        assert memory.peak - idle == pytest.approx(10**8, rel=0.1)

        worker.enter(partial(timing.Entry, partial(b"x".__mul__, 2 * 10**8), len))
        monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=10**7))
        with pytest.raises(MemoryError, match="stopped at"), timing.MemoryWatch(worker):
            worker.time(600)


@pytest.fixture
def bench(run, shops, monkeypatch):
    """Runs it with workers whose fits take the given times, or raise the given errors."""

    def run_with(*turns, options=""):
        script = iter(turns)

        def next_turn(self, limit):
            if isinstance(turn := next(script), Exception):
                raise turn
            return turn

        monkeypatch.setattr(timing.Worker, "enter", lambda *_: None)
        monkeypatch.setattr(timing.Worker, "time", next_turn)
        monkeypatch.setattr(timing.Worker, "judge", lambda _: np.unique_inverse(shops["kind"])[1])
        monkeypatch.setattr(contest, "find_spec", lambda name: None if name == "cupy" else name)
        result = run(f"bench shops.csv --k 3 --peers sklearn {options}")
        rows = ([cell.strip() for cell in line.split("|")] for line in result.out.splitlines())
        return result, {row[1]: row[2:5] for row in rows if len(row) > 1}

    return run_with


def test_the_ratio_is_of_the_best_warm_times(bench):
    result, table = bench(5, 3, 2, 4, 9, 8, TimeoutError())
    assert table["gpu_unsup cpu"] == ["5 s", "2 s", "1.00x"]
    assert table["sklearn"] == ["9 s", "8 s", "4.00x"]
    assert "gpu_unsup cuda: cupy is not installed" in result.out


@pytest.mark.parametrize(
    ("error", "shown"), [(TimeoutError(), "out of time"), (RuntimeError("no"), "failed")]
)
def test_a_peers_trouble_is_a_finding(bench, error, shown):
    result, table = bench(5, 2, 2, 2, error)
    assert (result.status, table["sklearn"]) == (0, ["", shown, ""])


def test_a_euclidean_peer_is_not_timed_against_a_cosine_fit(bench):
    result, table = bench(5, 2, 2, 2, options="--metric cosine")
    assert (result.status, "sklearn" in table) == (0, False)
    assert "sklearn: not timed, since it takes no --metric cosine" in result.out


def test_a_peer_that_has_the_metric_is_timed(bench):
    table = bench(5, 2, 2, 2, 5, 4, 4, 4, options="--metric cosine --method agglomerative")[1]
    assert table["sklearn"][2] == "2.00x"


def test_our_own_failure_is_an_error(bench):
    result, table = bench(ValueError("bad\nparameter"), 5, 2, 2, 2)
    assert result.refusal.endswith("gpu_unsup cpu failed: bad parameter")
    assert table["sklearn"][:2] == ["5 s", "2 s"]
