"""Estimators and Pipelines, taken apart into entries and put together again."""

from typing import Any

from sklearn import config_context
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline

import gpu_unsup
from gpu_unsup._algorithms.neighbors.fitted import FittedRows
from gpu_unsup.persistence._agreement import disagreement
from gpu_unsup.persistence._errors import NewerError
from gpu_unsup.persistence._layouts import LAYOUTS, Layout
from gpu_unsup.persistence._values import Decoder, Encoder
from gpu_unsup.persistence._versions import migrate

# They describe a machine and not a model, so a loaded model has their defaults.
_LOCAL_PARAMETERS = ("device", "memory")
_REQUESTS = "_metadata_request"  # What scikit-learn's set_fit_request and its like leave.
_ROUTED_METHODS = ("fit", "inverse_transform", "partial_fit", "predict", "score", "transform")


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


def _stored_parameters(model: Any) -> dict[str, Any]:
    given = model.get_params(deep=False)
    return {name: given[name] for name in given if name not in (*_LOCAL_PARAMETERS, "steps")}


def _is_skipped(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


def _describe(model: Any, where: str, encoder: Encoder) -> dict[str, Any]:
    kind = type(model)
    if kind is not _class_named(kind.__name__):
        raise ValueError(
            f"Cannot save {where}: {kind.__module__}.{kind.__qualname__} is not one of "
            "the estimators imported from gpu_unsup, or a Pipeline of them. Leave it out, or use "
            "pickle."
        )
    entry: dict[str, Any] = {"estimator": kind.__name__}
    entry["parameters"] = {
        name: encoder.encode(value, f"the parameter {name!r} of {where}")
        for name, value in _stored_parameters(model).items()
    }
    if routing := vars(model).get(_REQUESTS):
        entry["requests"] = {name: getattr(routing, name).requests for name in _ROUTED_METHODS}
    others = vars(model).keys() - model.get_params(deep=False).keys() - {_REQUESTS}
    if kind is not Pipeline:
        fitted = {name: value for name, value in model.__getstate__().items() if name in others}
        return {**entry, "state": _describe_state(kind.__name__, fitted, where, encoder)}
    _refuse_attributes({name for name in others if not name.startswith("_")}, where)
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
    _refuse_attributes(fitted.keys() - attributes.values(), where)
    if fault := disagreement(kind, fitted):  # No file is written that `load` would refuse.
        raise ValueError(f"Cannot save {where}: its {fault}.")
    return state


def _refuse_attributes(unknown: set[str], where: str) -> None:
    if unknown:
        raise ValueError(
            f"Cannot save the attribute {min(unknown)!r} of {where}: the format has no place for "
            "it. Delete it, and put notes of your own in metadata."
        )


def _restore(entry: dict[str, Any], version: int, decoder: Decoder) -> Any:
    migrate(entry, version)
    name = entry["estimator"]
    if (kind := _class_named(name)) is None:
        raise NewerError(f"the estimator {name!r}")
    parameters = {key: decoder.decode(value) for key, value in entry["parameters"].items()}
    if kind is Pipeline:
        model = Pipeline(
            [
                (label, step if _is_skipped(step) else _restore(step, version, decoder))
                for label, step in entry["steps"]
            ]
        )
    else:
        model = kind()
        vars(model).update(_restored_state(name, LAYOUTS[name], entry["state"], decoder))
    if unknown := parameters.keys() - _stored_parameters(model).keys():
        raise NewerError(f"the parameter {min(unknown)!r} of {name}")
    vars(model).update(parameters)
    with config_context(enable_metadata_routing=True):
        for method in _ROUTED_METHODS:
            if requests := entry.get("requests", {}).get(method):
                getattr(model, f"set_{method}_request")(**requests)
    return model


def _restored_state(
    kind: str, layout: Layout, state: dict[str, Any], decoder: Decoder
) -> dict[str, Any]:
    attributes = layout.attributes()
    if unknown := state.keys() - attributes.keys():
        raise NewerError(f"the attribute {min(unknown)!r} of {kind}")
    if lacking := layout.lacking(state):
        raise ValueError(f"its {kind} has no {lacking[0]!r}")
    fitted = {attributes[stored]: decoder.decode(node) for stored, node in state.items()}
    for name, value in fitted.items():
        if isinstance(value, FittedRows):
            fitted[name] = FittedRows(value.table, value.metric, layout.family)
    if fault := disagreement(kind, fitted):
        raise ValueError(f"its {kind}'s {fault}")
    return fitted
