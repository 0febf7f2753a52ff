"""Subclasses of the originals that hand their work to this library's estimators.

A stand-in has the original's parameters, tags and methods. After a fit here it holds our estimator,
the *engine*, whose public attributes it takes over. Without one, it is in effect the original.
"""

from abc import ABCMeta
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any, ClassVar

from sklearn.utils.validation import check_is_fitted

import gpu_unsup
from gpu_unsup._algorithms.neighbors.fitted import FittedRows
from gpu_unsup._core.output import NUMPY
from gpu_unsup.patching import _originals
from gpu_unsup.patching._fallback import call_on_numpy, library_of, ours_or_theirs
from gpu_unsup.patching._report import record
from gpu_unsup.patching._settings import may_fall_back

# Their originals keep the rows too. The others' methods need little but the public attributes.
_KEEP_ROWS = ("KernelPCA", "KNeighborsTransformer", "NearestNeighbors", "UMAP")
# Ours keep rows for methods that the originals lack.
_NEED_NO_ROWS = ("DBSCAN", "TSNE")
# The model whose original method is running, and whose calls to itself must stay there.
_falling_back: ContextVar[object] = ContextVar("falling_back", default=None)


class _CountsOriginals(ABCMeta):
    """Makes a model that was built inside scikit-learn, or loaded, an instance of the stand-in."""

    def __subclasscheck__(cls, other: type) -> bool:
        return vars(cls).get("_original", cls) in getattr(other, "__mro__", ())

    def __instancecheck__(cls, instance: object) -> bool:
        return issubclass(type(instance), cls)


class _StandIn:
    _original: ClassVar[Any]
    _engine: Any = None
    _refit_with: dict[str, Any] | None = None  # The parameters of a fit that can be repeated.

    def _run_ours(self, method: str, args: tuple, kwargs: dict[str, Any]) -> Any:
        self._refuse_what_would_differ(method, args, kwargs)
        parameters = _originals.changed_parameters(self, self._original)
        engine = self._engine_for(method, parameters)
        result = call_on_numpy(getattr(engine, method), args, kwargs)
        place = "gpu_unsup"
        if _is_fit(method):
            place += f" ({engine.device_})"
            self._take_over(engine, parameters, args[1] if args[1:] else kwargs.get("y"))
        record(f"{self._original.__name__}.{method}", place)
        return self if result is engine else result

    def _take_over(self, engine: Any, parameters: dict[str, Any], y: Any) -> None:
        """Keep no more of the user's data than the original would, as it goes into pickles."""
        name, shown = self._original.__name__, _fitted_attributes(engine)
        self._forget_fit()
        vars(self).update(shown, _engine=engine)
        for key, value in vars(engine).items():
            if key in shown or (isinstance(value, FittedRows) and name in _NEED_NO_ROWS):
                vars(engine)[key] = None
        # Our models keep no labels, and no copy of a precomputed matrix, to fit the original on.
        is_supervised = name == "UMAP" and y is not None
        is_precomputed = "precomputed" in (parameters.get("metric"), parameters.get("kernel"))
        if name in _KEEP_ROWS and not (is_supervised or is_precomputed):
            self._refit_with = parameters

    def _refuse_what_would_differ(self, method: str, args: tuple, kwargs: dict[str, Any]) -> None:
        name = self._original.__name__
        if not hasattr(getattr(gpu_unsup, name), method):
            raise TypeError(f"gpu_unsup's {name} has no {method}.")
        if "_original" not in vars(type(self)):  # It may override or read anything.
            raise TypeError(f"{type(self).__name__} is a subclass of {name}.")
        if vars(self).get("_skl_callbacks"):
            raise TypeError("gpu_unsup does not call callbacks.")
        if name == "StandardScaler" and method.endswith("transform"):
            copy = args[1] if args[1:] and not _is_fit(method) else kwargs.get("copy")
            if not (self.copy if copy is None else copy):
                raise ValueError("gpu_unsup does not scale in place, as copy=False asks.")
        if self._engine is None and not _is_fit(method):
            check_is_fitted(self)
            raise ValueError(f"This {name} was not fitted by gpu_unsup.")
        if self._engine is None and self._continues(method) and _fitted_attributes(self):
            raise ValueError("It continues a fit that gpu_unsup did not make.")

    def _engine_for(self, method: str, parameters: dict[str, Any]) -> Any:
        """Our estimator, with the parameters and fitted attributes as the user has left them."""
        engine = getattr(gpu_unsup, self._original.__name__)()
        if unknown := parameters.keys() - vars(engine).keys():
            raise TypeError(f"gpu_unsup has no parameter {min(unknown)!r}.")
        vars(engine).update(parameters)
        if self._engine is not None and (not _is_fit(method) or self._continues(method)):
            private = {key: value for key, value in vars(self._engine).items() if key[0] == "_"}
            vars(engine).update(private, **_fitted_attributes(self))
        if hasattr(engine, "set_output"):
            engine.set_output(transform="default")  # The stand-in makes the frames.
        return engine

    def _run_theirs(self, method: str, args: tuple, kwargs: dict[str, Any], why: Exception) -> Any:
        before, token = dict(vars(self)), _falling_back.set(self)
        try:
            if _is_fit(method) and self._engine is not None:
                if self._continues(method):
                    self._drop_engine()
                else:
                    self._forget_fit()
            result = getattr(self._original, method)(self, *args, **kwargs)
        except BaseException as error:
            if before.get("_engine") is not None:
                self.__dict__ = before
                if isinstance(error, AttributeError) and error.obj is self:
                    raise why from None  # The original lacks its private state, so cannot judge.
            raise
        finally:
            _falling_back.reset(token)
        if any(before.get(k, new) is not new for k, new in _fitted_attributes(self).items()):
            self._drop_engine()  # The method changed the model, as UMAP's `update` does.
        return result

    def _continues(self, method: str) -> bool:
        return method == "partial_fit" or bool(vars(self).get("warm_start"))

    def _forget_fit(self) -> None:
        shown = _fitted_attributes(self._engine) if self._engine is not None else ()
        for name in {*shown, *_originals.fitted_state(self._original), "feature_names_in_"}:
            vars(self).pop(name, None)
        self._drop_engine()

    def _drop_engine(self) -> None:
        for name in ("_engine", "_refit_with", "device_"):
            vars(self).pop(name, None)

    def __getattr__(self, name: str) -> Any:
        is_private_state = name.startswith("_") and name in _originals.fitted_state(self._original)
        if is_private_state and self._engine is not None:
            if self._refit_with is None or not may_fall_back():
                message = f"gpu_unsup fitted this {type(self).__name__}, and does not set {name}."
                raise AttributeError(message, name=name, obj=self)
            self._borrow_private_state(name, self._refit_with)
        return object.__getattribute__(self, name)

    def _borrow_private_state(self, needed: str, parameters: dict[str, Any]) -> None:
        """Fit the original too, for what only it sets. The results already shown stay."""
        if (kept := getattr(self._engine, "_fitted_rows", None)) is None:
            rows = self.X_fit_
        else:
            rows = NUMPY.deliver_matrix(kept.table.values, kept.table.device)
        refitted = self._original(**parameters).fit(rows)
        self.__dict__ = {**vars(refitted), **vars(self), "_refit_with": None}
        reason = f"Fitted again, for its private attribute {needed}."
        record(f"{self._original.__name__}.fit", library_of(self._original), reason)


def class_for(original: Any) -> type:
    members: dict[str, Any] = {
        name: _method_for(original, name) for name in _originals.working_methods(original)
    }
    members.update(_original=original, __doc__=original.__doc__)
    return _CountsOriginals(original.__name__, (_StandIn, original), members)


def _method_for(original: Any, method: str) -> Callable[..., Any]:
    @wraps(getattr(original, method))
    def stand_in(self: _StandIn, *args: Any, **kwargs: Any) -> Any:
        if _falling_back.get() is self:
            return getattr(original, method)(self, *args, **kwargs)
        ours = partial(self._run_ours, method, args, kwargs)
        theirs = partial(self._run_theirs, method, args, kwargs)
        return ours_or_theirs(f"{original.__name__}.{method}", original, ours, theirs)

    return stand_in


def _is_fit(method: str) -> bool:
    return "fit" in method.split("_")


def _fitted_attributes(model: Any) -> dict[str, Any]:
    return {k: value for k, value in vars(model).items() if k.endswith("_") and k[0] != "_"}
