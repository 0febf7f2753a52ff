"""`bench`: one job, run by each contestant in a process of its own."""

from argparse import Namespace
from dataclasses import asdict, dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from typing import Any

import numpy as np

import gpu_unsup
from gpu_unsup import timing
from gpu_unsup.cli import files
from gpu_unsup.cli.contestants import Contestant, entry
from gpu_unsup.cli.methods import CLUSTERERS
from gpu_unsup.cli.options import UsageError
from gpu_unsup.cli.plans import Plan
from gpu_unsup.cli.report import Report
from gpu_unsup.cli.work import fitting, scores, summary
from gpu_unsup.cli.work.inputs import Recipe, read_input

_OURS = "gpu_unsup"
_WARM_FITS = 3


@dataclass
class _Outcome(timing.Outcome):
    cold_seconds: float | None = None
    peak_bytes: int | None = None
    quality: float | None = None
    agreement: float | None = None  # With the labels of the first to finish.


def hold_contest(arguments: Namespace, plan: Plan, report: Report) -> str | None:
    """Report the table, and return what went wrong if this library failed."""
    files.require("psutil", "bench")
    contestants, gives_labels = _contestants(plan, arguments.peers), plan.name in CLUSTERERS
    data = read_input(arguments, Recipe.for_fit(arguments))
    fitting.check_size(arguments, plan, data.X)
    summary.report_input(data, report)
    _, X = fitting.prepare(arguments, data.X, "cpu", report)
    X = np.ascontiguousarray(X, np.float32 if X.dtype == np.float32 else np.float64)

    outcomes, reference = [], None
    score = scores.silhouette if gives_labels else scores.trustworthiness
    with TemporaryDirectory(prefix="gpu-unsup-") as folder:
        np.save(rows := Path(folder, "rows.npy"), X)
        for contestant in contestants:
            outcomes.append(outcome := _Outcome(plan.name, contestant.name))
            if find_spec(contestant.module) is None:
                outcome.status, outcome.detail = "missing", f"{contestant.module} is not installed"
                continue
            if plan.metric != contestant.parameters.get("metric", "euclidean"):
                outcome.status = "missing"
                outcome.detail = f"not timed, since it takes no --metric {plan.metric}"
                continue
            report.say(f"Timing {plan.name} in {contestant.name}.")
            method = "fit_predict" if gives_labels else "fit_transform"
            answer = _run(partial(entry, contestant, rows, method), arguments.time_limit, outcome)
            if answer is None:
                continue
            outcome.quality = score(X, answer, plan.metric, "cpu")
            if gives_labels:
                reference = answer if reference is None else reference
                outcome.agreement = gpu_unsup.adjusted_rand_score(reference, answer, device="cpu")

    _report_table(outcomes, score.__name__, report)
    failed = [one for one in outcomes if one.status == "failed" and _is_ours(one)]
    return f"{failed[0].contestant} failed: {failed[0].detail}" if failed else None


def _contestants(plan: Plan, asked: list[str] | None) -> list[Contestant]:
    ours, parameters = f"{_OURS}.{plan.method.estimator}", plan.parameters()
    peers = {estimator.partition(".")[0]: estimator for estimator in plan.method.peers}
    for module in set(asked or ()) - peers.keys():
        raise UsageError(f"--peers has {module}, but those of {plan.name} are {', '.join(peers)}.")
    theirs = dict(parameters)
    if plan.method.only_metrics:
        del theirs["metric"]
    return [
        Contestant(f"{_OURS} cpu", _OURS, ours, parameters | {"device": "cpu"}),
        Contestant(f"{_OURS} cuda", "cupy", ours, parameters | {"device": "cuda"}),
        *(
            Contestant(module, module, estimator, theirs)
            for module, estimator in peers.items()
            if asked is None or module in asked
        ),
    ]


def _run(prepare: Any, limit: float, outcome: _Outcome) -> np.ndarray | None:
    """Fill in the outcome's status, times and memory, and return the first fit's answer."""
    answer = None
    try:
        with timing.Worker() as worker:
            worker.enter(prepare)
            deadline = monotonic() + limit
            with timing.MemoryWatch(worker) as memory:
                outcome.cold_seconds = worker.time(limit)
            outcome.peak_bytes, answer, outcome.status = memory.peak, worker.judge(), "ok"
            for _ in range(_WARM_FITS):
                if (left := deadline - monotonic()) < (outcome.seconds or 0):
                    break
                outcome.seconds = min(worker.time(left), outcome.seconds or np.inf)
    except TimeoutError:
        if outcome.seconds is None:
            fit = "first" if answer is None else "second"
            outcome.status, outcome.detail = "out of time", f"no {fit} fit within {limit:g} s"
    except gpu_unsup.DeviceError as error:
        outcome.status, outcome.detail = "missing", str(error)
    except Exception as error:  # Whatever one library raises, the others still run.
        outcome.status = "failed"
        outcome.detail = " ".join(str(error).split()) or type(error).__name__
    return answer


def _is_ours(outcome: _Outcome) -> bool:
    return outcome.contestant.startswith(_OURS)


def _report_table(outcomes: list[_Outcome], score: str, report: Report) -> None:
    ours = timing.fastest(one for one in outcomes if _is_ours(one))
    rows = [
        {
            "Contestant": one.contestant,
            "Cold": timing.duration(one.cold_seconds) if one.cold_seconds else "",
            "Warm": str(one),
            "Ratio": timing.ratio(one.seconds, ours),
            "Peak memory": f"{one.peak_bytes / 1e6:,.0f} MB" if one.peak_bytes else "",
            score.title(): "" if one.quality is None else f"{one.quality:.3f}",
            "Agreement": "" if one.agreement is None else f"{one.agreement:.3f}",
        }
        for one in outcomes
        if one.status != "missing"
    ]
    filled = [key for key in rows[0] if any(row[key] for row in rows)]
    report.say(
        "",
        *timing.markdown([{key: row[key] for key in filled} for row in rows]),
        "",
        *(f"{one.contestant}: {one.detail}" for one in outcomes if one.detail),
        method=outcomes[0].case,
        quality=score,
        contestants=[
            {key: value for key, value in asdict(one).items() if key not in ("case", "loss")}
            for one in outcomes
        ],
    )
