"""Carrying out a plan."""

import sys
import warnings
from argparse import Namespace
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

import gpu_unsup
from gpu_unsup.cli.methods import CLUSTERERS
from gpu_unsup.cli.plans import EARTH_RADIUS, Plan
from gpu_unsup.cli.report import Report
from gpu_unsup.cli.values import AUTO
from gpu_unsup.cli.wording import count

_CORE_SHARE = 0.9  # Of the rows, under --eps auto.


class Result(NamedTuple):
    steps: list[Any]  # Fitted estimators.
    space: np.ndarray  # The rows as the last step takes them.
    values: np.ndarray  # Labels, or coordinates.
    choice: Any = None  # From `choose_k`.

    @property
    def model(self) -> Any:
        from sklearn.pipeline import make_pipeline

        return make_pipeline(*self.steps) if len(self.steps) > 1 else self.steps[0]

    @property
    def metric(self) -> Any:
        return getattr(self.steps[-1], "metric", "euclidean")


def check_size(arguments: Namespace, plan: Plan, X: np.ndarray) -> None:
    """The commonest mismatches, in the options' words rather than the estimators'."""
    (n_rows, n_columns), k = X.shape, plan.settings.get("k")
    rows = f"only {count(n_rows, 'row')}"
    if k == AUTO and n_rows < 4:
        raise ValueError(f"--k auto has nothing to choose from, with {rows}. Give a number.")
    if isinstance(k, int) and k > n_rows:
        raise ValueError(f"--k is {k}, but the file has {rows}. Lower --k.")
    counts = {"--pca": arguments.pca or 0}
    counts["--components"] = plan.settings["components"] if plan.name == "pca" else 0
    for option, n_components in counts.items():
        if n_components > min(X.shape):
            fewest = rows if n_rows < n_columns else f"only {count(n_columns, 'column')} in use"
            raise ValueError(f"{option} is {n_components}, but the file has {fewest}. Lower it.")


def prepare(
    arguments: Namespace, X: np.ndarray, device: str | None, report: Report
) -> tuple[list[Any], np.ndarray]:
    """The fitted steps of --scale and --pca, and their output."""
    steps: list[Any] = [gpu_unsup.StandardScaler(device=device)] if arguments.scale else []
    if arguments.pca:
        steps.append(gpu_unsup.PCA(arguments.pca, random_state=0, device=device))
    for step in steps:
        X = step.fit_transform(X)
    if arguments.pca:
        share = steps[-1].explained_variance_ratio_.sum()
        report.say(
            f"Kept {count(X.shape[1], 'principal component')}, with {share:.1%} of the variance.",
            pca={"components": X.shape[1], "explained_variance": share},
        )
    return steps, X


def fit(arguments: Namespace, plan: Plan, X: np.ndarray, report: Report) -> Result:
    model = getattr(gpu_unsup, plan.method.estimator)(**plan.parameters(), device=arguments.device)
    start, shows_progress, choice = perf_counter(), sys.stderr.isatty(), None
    steps, space = prepare(arguments, X, arguments.device, report)
    if plan.settings.get("eps") == AUTO:
        model.set_params(eps=_choose_eps(model, space, report))

    if plan.settings.get("k") == AUTO:
        choice = _choose_k(model, space, plan, report, shows_progress=shows_progress)
        model = choice.best_estimator
        values = model.labels_ if hasattr(model, "labels_") else model.predict(space)
    else:
        verbose = {"verbose": shows_progress and "bars"} if hasattr(model, "verbose") else {}
        model.set_params(**verbose)
        values = model.fit_predict(space) if plan.name in CLUSTERERS else model.fit_transform(space)
        model.set_params(**dict.fromkeys(verbose, False))  # A saved model need not inherit it.
    _report_fit(model, perf_counter() - start, report)
    return Result([*steps, model], space, values, choice)


def _choose_k(
    model: Any, X: np.ndarray, plan: Plan, report: Report, *, shows_progress: bool
) -> Any:
    from gpu_unsup.model_selection import NoElbowWarning

    ks = range(2, min(plan.settings["max_k"], len(X) - 1) + 1)
    with warnings.catch_warnings(action="ignore", category=NoElbowWarning):
        choice = gpu_unsup.choose_k(
            model, X, ks, plan.settings.get("criterion"), verbose=shows_progress
        )
    facts = {"k": choice.best_k, "criterion": choice.criterion, "ks": choice.ks}
    report.say(
        f"Chose --k {choice.best_k} from {ks[0]} to {ks[-1]} by {choice.criterion}.",
        choice=facts | {"scores": choice.scores},
    )
    if choice.has_clear_elbow is False:
        report.note("Note: no k stands out. Try --criterion silhouette, or a higher --max-k.")
    elif choice.best_k == plan.settings["max_k"]:
        report.note("Note: that is the most that was tried. Raise --max-k to look further.")
    return choice


def _choose_eps(model: Any, X: np.ndarray, report: Report) -> float:
    reaches = gpu_unsup.k_distances(X, model.min_samples, metric=model.metric, device=model.device)
    reach = float(np.quantile(reaches, _CORE_SHARE, method="higher"))
    if not 0 < reach < np.inf:
        raise ValueError("--eps auto found no distance: rows are too few or alike. Give a number.")
    scale, unit = (EARTH_RADIUS / 1000, "km") if model.metric == "haversine" else (1, "")
    amount = float(f"{reach * scale:.3g}")  # What is printed is what is used.
    report.say(
        f"Chose --eps {amount:g}{unit}, at which about {_CORE_SHARE:.0%} of the rows are core.",
        choice={"eps": amount, "unit": unit or None},
    )
    return amount / scale


def _report_fit(model: Any, seconds: float, report: Report) -> None:
    details, facts = [], {}
    if hasattr(model, "n_iter_"):
        details.append(count(model.n_iter_, "iteration"))
        facts["iterations"] = model.n_iter_
    for attribute, name in (
        ("inertia_", "inertia"),
        ("lower_bound_", "mean log-likelihood"),
        ("kl_divergence_", "KL divergence"),
    ):
        if hasattr(model, attribute):
            details.append(f"{name} {getattr(model, attribute):.6g}")
            facts[attribute.removesuffix("_")] = getattr(model, attribute)
    if hasattr(model, "explained_variance_ratio_"):
        details.append(f"{model.explained_variance_ratio_.sum():.1%} of the variance")
        facts["explained_variance"] = model.explained_variance_ratio_
    ending = f": {', '.join(details)}" if details else ""
    report.say(
        f"Fitted on {model.device_} in {seconds:.2f} s{ending}.",
        device=model.device_,
        seconds=seconds,
        **facts,
    )
