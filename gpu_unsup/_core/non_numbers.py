"""Saying which value stopped a table from becoming numbers."""

from collections.abc import Iterator
from typing import Any

import narwhals.stable.v2 as narwhals
import numpy as np


def first_non_number(X: Any, name: str) -> str | None:
    """A message that names the first text, date or missing value, if `X` has one."""
    for label, column in _columns(X):
        if column.dtype.kind in "mM":
            return (
                f"{name} has dates or durations in column {label!r}. Drop that column or convert "
                "it to numbers, such as days since a start."
            )
        for row, value in enumerate(column if column.dtype.kind in "OSUT" else ()):
            try:
                float(value)
            except (TypeError, ValueError):
                return _describe(value, name, f"row {row}, column {label!r}")
    return None


def _columns(X: Any) -> Iterator[tuple[object, np.ndarray]]:
    if isinstance(X, narwhals.DataFrame):
        return ((column.name, column.to_numpy()) for column in X.iter_columns())
    table = X if isinstance(X, np.ndarray) else np.asarray(X, dtype=object)
    return enumerate(table.T if table.ndim == 2 else [table] if table.ndim == 1 else [])


def _describe(value: object, name: str, where: str) -> str | None:
    if isinstance(value, str | bytes):
        return (
            f"{name} has text in {where}: could not convert string to float: "
            f"{str(value)[:40]!r}. Drop that column or encode it as numbers."
        )
    if value is None or str(value) in ("<NA>", "NaT"):
        return f"{name} has a missing value in {where}. Drop that row or impute it."
    if hasattr(value, "isoformat"):
        return f"{name} has a date or time in {where}. Drop that column or convert it to numbers."
    return None  # The conversion's own error names the type.
