"""What the commands do, from file to files. Unlike the commands, it imports NumPy at once."""

from argparse import Namespace
from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np

import gpu_unsup
from gpu_unsup.cli import files
from gpu_unsup.cli.files.outputs import Outputs
from gpu_unsup.cli.files.rows import NewColumns
from gpu_unsup.cli.methods import CLUSTERERS
from gpu_unsup.cli.options import refuse
from gpu_unsup.cli.plans import Plan
from gpu_unsup.cli.report import Report
from gpu_unsup.cli.wording import count
from gpu_unsup.cli.work import fitting, saved, summary
from gpu_unsup.cli.work.fitting import Result
from gpu_unsup.cli.work.inputs import Input, Recipe, check_width, read_input
from gpu_unsup.cli.work.notices import notice_columns
from gpu_unsup.diagnostics import require_device


def fit_file(arguments: Namespace, plan: Plan, report: Report) -> None:
    """`cluster` and `reduce`."""
    require_device(arguments.device)
    new = _new_columns(arguments, plan.method.estimator, are_labels=plan.name in CLUSTERERS)
    with Outputs(arguments) as outputs:
        data = read_input(arguments, Recipe.for_fit(arguments))
        colours = _check_outputs(arguments, data, new)
        metadata = saved.metadata_of(data) if arguments.save else None
        fitting.check_size(arguments, plan, data.X)
        summary.report_input(data, report)
        report.note(*notice_columns(arguments, data))
        verb = "Clustering" if new.are_labels else "Reducing"
        report.say(
            f"{verb} {count(data.X.shape[1], 'column')} as {data.X.dtype} by {plan.name}.",
            method=plan.name,
        )
        result = fitting.fit(arguments, plan, data.X, report)
        if arguments.save:
            with outputs.writing("save") as draft:
                gpu_unsup.save(result.model, draft, metadata=metadata)
        _deliver(arguments, data, result, new, colours, outputs, report)


def apply_to_file(arguments: Namespace, report: Report) -> None:
    """`predict`."""
    require_device(arguments.device)
    with Outputs(arguments) as outputs:
        steps, recipe = saved.load_model(arguments)
        *earlier, last = steps
        new = _new_columns(arguments, type(last).__name__, are_labels=hasattr(last, "predict"))
        # Where the model has no names, --columns gives their order.
        columns = recipe.columns or [*dict.fromkeys(arguments.columns)]
        columns = [name for name in columns if name not in arguments.exclude]
        data = read_input(arguments, replace(recipe, columns=columns or None))
        check_width(steps[0].n_features_in_, data.X)
        colours = _check_outputs(arguments, data, new)
        summary.report_input(data, report)
        if recipe.columns is None or data.rows.table is None:
            report.note(
                "Columns were matched by position, since the model or the file has no names."
            )

        start, space = perf_counter(), data.X
        for step in earlier:
            space = step.transform(space)
        values = last.predict(space) if new.are_labels else last.transform(space)
        seconds = perf_counter() - start
        name = type(last).__name__
        report.say(f"Applied {name} in {seconds:.2f} s.", estimator=name, seconds=seconds)
        _deliver(arguments, data, Result(steps, space, values), new, colours, outputs, report)


def _new_columns(arguments: Namespace, estimator: str, *, are_labels: bool) -> NewColumns:
    if are_labels:
        refuse(arguments, ("prefix", "color_by"), f"does not apply to {estimator}'s labels.")
        stem = arguments.label_column or "cluster"
    else:
        refuse(arguments, ("label_column",), f"does not apply to {estimator}. Use --prefix.")
        stem = arguments.prefix or estimator.lower()
    if not arguments.plot:
        refuse(arguments, ("color_by",), "applies only with --plot.")
    return NewColumns(stem, are_labels)


def _check_outputs(arguments: Namespace, data: Input, new: NewColumns) -> np.ndarray | None:
    """Raise, before the fit, whatever would stop an output. Returns the picture's colours."""
    if arguments.output:
        files.check_writable(arguments.output, data.rows, new)
    if not vars(arguments).get("color_by"):
        return None

    from gpu_unsup.cli.files.categories import colours

    return colours(data.rows, arguments.color_by)


def _deliver(
    arguments: Namespace,
    data: Input,
    result: Result,
    new: NewColumns,
    colours: Any,
    outputs: Outputs,
    report: Report,
) -> None:
    # The rows come first, so that nothing which goes wrong in a score or picture can lose them.
    if arguments.output:
        with outputs.writing("output") as draft:
            report.note(*files.write_rows(draft, data.rows, new, result.values))
    if new.are_labels:
        summary.report_clusters(data, result, arguments.device, report)
    else:
        summary.report_coordinates(result, arguments.device, report)
    if arguments.plot:
        from gpu_unsup.cli.work.pictures import draw

        with outputs.writing("plot") as draft:
            draw(data, result, new, colours, arguments).savefig(draft)
    outputs.announce(report)
