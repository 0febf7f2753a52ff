"""Estimators and Pipelines, taken apart into entries and put together again."""

from typing import Any

from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline

import gpu_unsup
from gpu_unsup._algorithms.neighbors.fitted import FittedRows
from gpu_unsup.persistence._errors import NewerError
from gpu_unsup.persistence._layouts import LAYOUTS, LOCAL_PARAMETERS
from gpu_unsup.persistence._values import Decoder, Encoder
from gpu_unsup.persistence._versions import migrate

_SKIPPED_STEPS = ("passthrough", None)


def describe(model: Any) -> dict[str, Any]:
    """The model as JSON's types and host arrays."""
    return _describe(model, type(model).__name__, Encoder())


def restore(entry: dict[str, Any], version: int) -> Any:
    """The model that `describe` gave `entry` for, under that version of the format."""
    return _restore(entry, version, Decoder())


def _class_named(name: str) -> Any:
    if name == "Pipeline":
        return Pipeline
    return getattr(gpu_unsup, name) if name in LAYOUTS else None


def _describe(model: Any, where: str, encoder: Encoder) -> dict[str, Any]:
    kind = type(model)
    if kind is not _class_named(kind.__name__):
        raise ValueError(
            f"Cannot save {where}: {kind.__module__}.{kind.__qualname__} is not one of "
            "gpu_unsup's estimators or a Pipeline of them. Save it separately, or use pickle."
        )
    given = model.get_params(deep=False)
    parameters = {
        name: encoder.encode(value, f"the parameter {name!r} of {where}")
        for name, value in given.items()
        if name not in (*LOCAL_PARAMETERS, "steps")
    }
    entry = {"estimator": kind.__name__, "parameters": parameters}
    if kind is not Pipeline:
        fitted = {name: value for name, value in model.__getstate__().items() if name not in given}
        return {**entry, "state": _describe_state(kind.__name__, fitted, where, encoder)}
    steps = [
        [name, step if _is_skipped(step) else _describe(step, f"step {name!r} of {where}", encoder)]
        for name, step in model.steps
    ]
    return {**entry, "steps": steps}


def _describe_state(
    kind: str, fitted: dict[str, Any], where: str, encoder: Encoder
) -> dict[str, Any]:
    attributes = LAYOUTS[kind].attributes()
    state = {
        stored: encoder.encode(fitted[name], f"the attribute {name!r} of {where}")
        for stored, name in attributes.items()
        if name in fitted
    }
    if lacking := LAYOUTS[kind].lacking(state):
        raise NotFittedError(
            f"Cannot save {where}: it is not fitted, and has no {attributes[lacking[0]]!r}."
        )
    if unknown := sorted(fitted.keys() - attributes.values()):
        raise ValueError(
            f"Cannot save the attribute {unknown[0]!r} of {where}: the format has no place for "
            "it. Delete it, and put notes of your own in metadata."
        )
    return state


def _is_skipped(step: Any) -> bool:
    return isinstance(step, str | None) and step in _SKIPPED_STEPS


def _restore(entry: dict[str, Any], version: int, decoder: Decoder) -> Any:
    migrate(entry, version)
    name = entry["estimator"]
    if (kind := _class_named(name)) is None:
        raise NewerError(f"the estimator {name!r}")
    if kind is Pipeline:
        model = Pipeline(
            [
                (label, step if _is_skipped(step) else _restore(step, version, decoder))
                for label, step in entry["steps"]
            ]
        )
    else:
        model = kind()
        _restore_state(model, entry["state"], decoder)
    known = model.get_params(deep=False).keys() - {*LOCAL_PARAMETERS, "steps"}
    for parameter, value in entry["parameters"].items():
        if parameter not in known:
            raise NewerError(f"the parameter {parameter!r} of {name}")
        setattr(model, parameter, decoder.decode(value))
    return model


def _restore_state(model: Any, state: dict[str, Any], decoder: Decoder) -> None:
    kind = type(model).__name__
    layout = LAYOUTS[kind]
    attributes = layout.attributes()
    if unknown := sorted(state.keys() - attributes.keys()):
        raise NewerError(f"the attribute {unknown[0]!r} of {kind}")
    if lacking := layout.lacking(state):
        raise ValueError(f"its {kind} has no {lacking[0]!r}")
    for stored, node in state.items():
        value = decoder.decode(node)
        if isinstance(value, FittedRows):
            value = FittedRows(value.table, value.metric, layout.family)
        setattr(model, attributes[stored], value)
