"""Models for `predict`, with the recipe that prepared their rows."""

from argparse import Namespace
from collections import Counter
from dataclasses import asdict, replace
from typing import Any

import gpu_unsup
from gpu_unsup.cli.options import MISSING_POLICIES, UsageError, refuse
from gpu_unsup.cli.values import column_name
from gpu_unsup.cli.work.inputs import DEGREES, Input, Recipe, medians_of
from gpu_unsup.persistence import read_metadata

_KEY = "command_line"


def metadata_of(data: Input) -> dict[str, Any]:
    recipe, rows = data.recipe, data.rows
    [(name, uses)] = Counter(rows.names).most_common(1)
    if uses > 1:
        raise ValueError(f"{uses} columns are named {name!r}, so `predict` could not match them.")
    if recipe.units != DEGREES:  # New rows may have gaps where these had none.
        recipe = replace(recipe, medians=recipe.medians or medians_of(rows))
    widths = Counter(rows.sources)
    entries = asdict(replace(recipe, columns=list(widths) or None))
    entries["widths"] = {name: width for name, width in widths.items() if width > 1}
    # An earlier release refuses entries that it does not know, so those not in use are left out.
    return {_KEY: {key: value for key, value in entries.items() if value}}


def load_model(arguments: Namespace) -> tuple[list[Any], Recipe]:
    """The model's steps, ready for arrays on the chosen device, and how to read its rows."""
    path = arguments.model
    if not path.is_file():
        raise ValueError(f"There is no file {path}.")
    steps, recipe = _steps(gpu_unsup.load(path)), _read_recipe(arguments)
    if not (hasattr(steps[-1], "predict") or hasattr(steps[-1], "transform")):
        raise ValueError(f"{path} holds {type(steps[-1]).__name__}, which takes no new rows.")
    if hasattr(steps[-1], "kneighbors") or getattr(steps[-1], "metric", "") == "precomputed":
        raise ValueError(f"{path} takes or gives distances between rows. Use it from Python.")

    if recipe.columns is None and hasattr(steps[0], "feature_names_in_"):
        recipe = replace(recipe, columns=[*map(column_name, steps[0].feature_names_in_)])
    if recipe.columns:
        refuse(arguments, ("columns", "exclude"), "does not apply: the model names its columns.")
    if arguments.missing == "median" and not recipe.medians and recipe.units != DEGREES:
        raise UsageError(f"{path} holds no medians of the fitted rows. Use --missing skip.")
    for step in steps:
        vars(step).pop("feature_names_in_", None)  # They are matched as the file is read.
        step.set_params(device=arguments.device)
        if hasattr(step, "set_output") and hasattr(step, "transform"):
            step.set_output(transform="default")
    return steps, replace(recipe, missing=arguments.missing or recipe.missing)


def _steps(model: Any) -> list[Any]:
    if hasattr(model, "steps"):  # A Pipeline, whose module is slow to import.
        return [step for _, part in model.steps for step in _steps(part)]
    return [] if model in (None, "passthrough") else [model]


def _read_recipe(arguments: Namespace) -> Recipe:
    try:
        recipe = Recipe(**read_metadata(arguments.model).get(_KEY, {}))
        if recipe.missing in MISSING_POLICIES and recipe.units in (None, DEGREES):
            return recipe
    except TypeError:
        pass
    raise ValueError(f"{arguments.model} prepares its rows in a way that needs a newer release.")
