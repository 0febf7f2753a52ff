"""What every estimator shares."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from importlib import import_module
from inspect import isfunction
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from gpu_unsup._core.frames import plain_names
from gpu_unsup._core.intake import Table, counted, is_lazy, take_in, to_host
from gpu_unsup._core.jobs import limited_to
from gpu_unsup._core.parameters import Rules, check_parameters
from gpu_unsup._core.placement import with_cpu_in_reserve


def is_rounding_of(kept: np.ndarray, reported: np.ndarray) -> bool:
    """Whether a fitted attribute still shows the float64 array that was `kept` behind it."""
    if reported is kept or reported.dtype.kind != "f":
        return reported is kept
    with np.errstate(over="ignore"):
        return np.array_equal(kept.astype(reported.dtype, copy=False), reported)


def with_known_columns(X: Any, table: Table) -> Any:
    """`X` as scikit-learn can count and name its columns, which for Dask it may not."""
    if not is_lazy(X):
        return X
    return import_module("dask.dataframe.utils").make_meta(X) if hasattr(X, "columns") else table


def _or_on_the_cpu(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def guarded(self: Any, *arguments: Any, **options: Any) -> Any:
        job = partial(method, self, *arguments, **options)
        return with_cpu_in_reserve(job, getattr(self, "device", None), type(self).__name__)

    return guarded


class Estimator(BaseEstimator):
    _rules: ClassVar[Rules]
    _takes_parts: ClassVar[bool] = False  # Whether rows that do not fit can stay where they are.
    _takes_columns: ClassVar[bool] = False  # Whether host values in Fortran order can too.

    def __init_subclass__(cls, **options: Any) -> None:
        # A user's own subclass may do things that must not be done twice.
        if cls.__module__.startswith("gpu_unsup."):
            for name, member in list(vars(cls).items()):
                if isfunction(member) and not name.startswith("_"):
                    setattr(cls, name, _or_on_the_cpu(member))
        super().__init_subclass__(**options)

    @contextmanager
    def _fitting(self, X: Any, *, continues: bool = False) -> Iterator[Table]:
        """Check the parameters and take `X` in. An error or Ctrl-C restores the earlier fit.

        For that to hold, a fit must replace attributes and never change one in place.
        """
        before = dict(vars(self))
        try:
            check_parameters(type(self).__name__, before, self._rules)
            if not continues:
                for name in before:
                    if name.endswith("_"):
                        delattr(self, name)
            table = counted(self._take_in(X))
            self._match_columns(X, table)
            with limited_to(before.get("n_jobs")):
                yield table
        except BaseException:
            self.__dict__ = before
            raise

    def _take_in(self, X: Any) -> Table:
        return take_in(X, in_parts=self._takes_parts, by_columns=self._takes_columns)

    def _take_in_new(self, X: Any) -> Table:
        """Take in rows for a fitted model, which must have the columns that it was fitted on."""
        if not hasattr(self, "n_features_in_"):
            check_is_fitted(self)
        table = self._take_in(X)
        self._match_columns(X, table)
        return table

    def _match_columns(self, X: Any, table: Table) -> None:
        """Record the columns of a first fit, or check those of later rows against them."""
        is_first = not hasattr(self, "n_features_in_")
        X = with_known_columns(X, table)
        # Looking for column names takes as long as the rest of a small call.
        is_nameless = type(X) in (np.ndarray, Table, list) or issparse(X)
        names = [] if is_nameless else plain_names(X)
        if is_first and names:
            self.feature_names_in_ = np.array(names, object)
        known = np.asarray(vars(self).get("feature_names_in_", ())).tolist()
        if names == known and (is_first or self.n_features_in_ == table.shape[1]):
            self.n_features_in_: int = table.shape[1]
        else:
            validate_data(self, X, skip_check_array=True, reset=is_first)

    @staticmethod
    def _check_width(points: np.ndarray, table: Table, name: str) -> None:
        if points.shape[1] != table.shape[1]:
            raise ValueError(
                f"The shape of {name} {points.shape} does not match the number of features of "
                f"the data {table.shape[1]}. Both must have the same columns."
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        # A model must load where there is no GPU, and no cluster to compute lazy labels.
        state = super().__getstate__()
        return {
            name: to_host(value)
            for name, value in state.items()
            if not (name == "labels_" and is_lazy(value))
        }
