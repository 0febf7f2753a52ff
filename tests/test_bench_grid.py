"""The grid's coverage, its judges and its report."""

import inspect
import os
from copy import copy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse

import gpu_unsup
from bench import test_cases
from bench.case import OURS, SKLEARN, Missing, Settings, WrongAnswer
from bench.cases import CASES, grid
from bench.grid import libraries
from bench.report import compare, summary
from bench.worker import Field
from gpu_unsup.cli import _COMMANDS
from gpu_unsup.timing import Outcome

SMALL = Settings(Path(), 400, False)
A, B, C, D = (case.name for case in grid.CASES[:4])


def line(start):
    return next(case for case in grid.CASES if case.name.startswith(start))


def race(case, ours, sklearn, status="ok", **others):
    peers = ({SKLEARN: sklearn} | others).items()
    theirs = [Outcome(case, name, "ok", seconds=seconds) for name, seconds in peers]
    return [*theirs, Outcome(case, OURS, status, seconds=ours)]


RACES = [
    *race(A, 1, 64, other=2),
    *race(B, 2, 1),
    *race(C, 0.004, 0.001),
    *race(D, 1, 1000, "wrong answer"),
]


def test_failures_come_first_and_then_the_worst_ratios():
    rows = [(row["Case"], row["Verdict"]) for row in compare(RACES)]
    assert rows == [(D, ""), (C, "met"), (B, "MISSED"), (A, "met")]


def test_the_summary_counts_only_right_answers_and_owns_up_to_the_others():
    assert summary(RACES) == (
        "Over the grid's 3 calls that scikit-learn has too, the geometric mean is 2.0x "
        "scikit-learn (target: 4x; median: 0.5x) and 0.6x the fastest peer. Calls over 5 ms that "
        "are slower than scikit-learn's: 1. Calls left out because ours gave no right answer: 1."
    )


def outcome_of_ours(case, loss, outcomes):
    class Answering(Field):
        def enter_context(self, _):
            nothing = dict.fromkeys(("leave", "call", "kill"), lambda *_: None)
            return SimpleNamespace(measure=lambda *_: [1.0], judge=lambda: loss, **nothing)

    benchmark = SimpleNamespace(pedantic=lambda *_, **__: None)
    test_cases.test_case(benchmark, case, case.contestants[-1], SMALL, outcomes, Answering(), print)
    return outcomes[-1]


@pytest.mark.parametrize(
    ("call", "right", "wrong"),
    [
        ("KMeans.fit:", [80, 109], [111, 0, np.nan]),
        ("KMeans.transform", [99.95, 100.05], [99.8, 100.2, np.nan]),
    ],
)
def test_an_answer_is_held_against_the_first_that_was_given(call, right, wrong):
    case = line(call)
    earlier = [
        Outcome("another case", SKLEARN, "ok", loss=1),
        Outcome(case.name, SKLEARN, "failed"),
        Outcome(case.name, "other", "ok", loss=100),
    ]
    for loss in right:
        outcome = outcome_of_ours(case, loss, [*earlier])
        assert (outcome.status, outcome.detail) == ("ok", "")
    for loss in wrong:
        with pytest.raises(WrongAnswer):
            outcome_of_ours(case, loss, [*earlier])
    assert outcome_of_ours(case, 5, earlier[:2]).detail.startswith("no peer gave an answer")


def test_a_worker_is_reused_until_it_fails(monkeypatch):
    monkeypatch.setattr("bench.worker._free_memory", os.getpid)  # Its module is slow to import.
    with Field() as field:
        with field.worker("one", "math") as worker:
            first = worker.call(os.getpid)
        with field.worker("one", "math") as worker:
            assert worker.call(os.getpid) == first
        with pytest.raises(ValueError, match="invalid literal"), field.worker("one", "math") as bad:
            bad.call(int, "x")
        with field.worker("one", "math") as worker:
            assert worker.call(os.getpid) != first
        with pytest.raises(Missing), field.worker("two", "no_such_module"):
            pass


def test_scikit_learn_takes_turns_with_and_without_workers(monkeypatch):
    from sklearn.neighbors import NearestNeighbors

    monkeypatch.setattr(NearestNeighbors, "kneighbors", lambda model, _: model.n_jobs)
    call = libraries._sklearn(line("NearestNeighbors.kneighbors").load(SMALL))
    assert [call(), call(), call()] == [-1, None, -1]


def test_whatever_computes_is_timed():
    calls = {case.name.partition(":")[0] for case in grid.CASES}
    public = {name: getattr(gpu_unsup, name) for name in gpu_unsup.__all__}
    functions = {name for name, each in public.items() if inspect.isfunction(each)}
    settings = {"config_context", "get_config", "set_config"}
    patching = {"patch_sklearn", "unpatch_sklearn", "patch_report"}
    assert functions - calls == {"choose_k", "save", "load", *settings, *patching}
    assert "choose_k_flights" in CASES

    def body(name, method):  # Estimators share some methods, and the kinds of fit share their work.
        is_fit = method.startswith("fit")
        return name if is_fit else inspect.unwrap(getattr(public[name], method))

    timed = {body(*call.split(".")) for call in calls if "." in call}
    untimed = {
        f"{name}.{method}"
        for name, each in public.items()
        if hasattr(each, "fit")
        for method, _ in inspect.getmembers(each, callable)
        if not method.startswith(("_", "set_", "get_params", "get_metadata", "get_feature"))
        and body(name, method) not in timed
    }
    assert untimed == {"NearestNeighbors.fit"}  # `kneighbors_graph` times it with its search.

    commands = {name.split()[1].rstrip(":") for name in CASES if name.startswith("gpu-unsup ")}
    assert _COMMANDS.keys() - commands == {"bench", "demo", "doctor"}


def shuffled(answer):
    if isinstance(answer, tuple):
        return tuple(map(shuffled, answer))
    return answer[np.random.default_rng(0).permutation(answer.shape[0])]


def with_changed(name, change):
    def spoil(model):
        model = copy(model)
        vars(model)[name] = change(getattr(model, name))
        return model

    return spoil


def split(labels):
    return 2 * labels + np.arange(len(labels)) % 2


SPOILERS = [
    ("KMeans.fit: 4,000", with_changed("cluster_centers_", lambda centres: centres[3:])),
    ("KMeans.fit_transform", np.zeros_like),
    ("KMeans.transform", shuffled),
    ("GaussianMixture.fit: 150", with_changed("lower_bound_", lambda bound: bound - 0.05)),
    ("GaussianMixture.sample", lambda drawn: (1.05 * drawn[0], drawn[1])),
    ("StandardScaler.fit:", with_changed("scale_", lambda scale: 1.05 * scale)),
    ("PCA.fit: 5,000,000", with_changed("explained_variance_", lambda variances: 3 * variances)),
    ("PCA.fit_transform: 150", lambda scores: scores[:, [1, 1]]),
    ("PCA.fit_transform: 100,000", shuffled),
    ("NearestNeighbors.kneighbors: 100,000 x 5", shuffled),
    ("NearestNeighbors.radius_neighbors:", shuffled),
    ("kneighbors_graph", lambda graph: sparse.triu(graph)),
    ("describe_clusters", lambda found: SimpleNamespace(medians=found.contrasts)),
    ("DBSCAN.fit: 150", with_changed("labels_", split)),
    ("linkage: 1,000", lambda tree: tree * [1, 1, 1.001, 1]),
    ("TSNE.fit_transform: 150", shuffled),
]


@pytest.mark.parametrize(("call", "spoil"), SPOILERS, ids=[call for call, _ in SPOILERS])
@pytest.mark.filterwarnings("ignore")
def test_a_judge_notices_a_spoiled_answer(call, spoil):
    case = line(call)
    job = case.load(SMALL._replace(max_rows=3000 if "radius" in call else 400))
    answer = case.contestants[-1].prepare(job)()
    case.check(right := case.loss(job, answer), right)
    with pytest.raises(WrongAnswer):
        case.check(case.loss(job, spoil(answer)), right)


def test_the_order_of_a_million_values_counts_but_not_that_of_clusters():
    values = np.random.default_rng(1).lognormal(size=(100_000, 10))
    job, transform, vectors = SimpleNamespace(), line("KMeans.transform"), line("HDBSCAN.memb")
    assert vectors.loss(job, values[:, ::-1]) == vectors.loss(job, values)
    for case in transform, vectors:
        with pytest.raises(WrongAnswer):
            case.check(case.loss(job, shuffled(values)), case.loss(job, values))
