"""From a file to the matrix that a model takes: columns, missing values and units."""

import shlex
from argparse import Namespace
from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from gpu_unsup.cli import files
from gpu_unsup.cli.files.rows import Rows
from gpu_unsup.cli.options import UsageError
from gpu_unsup.cli.wording import count, listing

DEGREES = "degrees"
_COORDINATES = ("latitude", -90, 90), ("longitude", -180, 360)


@dataclass(frozen=True)
class Recipe:
    """How rows are prepared. It is saved with a model, so that new rows are prepared alike."""

    columns: list[str] | None = None  # In the model's order; None leaves them to the options.
    missing: str = "error"
    medians: list[float] | None = None  # None takes them from the file.
    units: str | None = None  # `DEGREES` for latitude and longitude, which models take in radians.
    widths: dict[str, int] | None = None  # Of the columns that hold lists of several numbers.

    @classmethod
    def for_fit(cls, arguments: Namespace) -> Self:
        missing = arguments.missing or "error"
        if vars(arguments).get("lat") is None:
            return cls(missing=missing)
        return cls([arguments.lat, arguments.lon], missing, units=DEGREES)


class Input(NamedTuple):
    rows: Rows
    X: np.ndarray  # Finite, with a row for each kept one.
    recipe: Recipe


def read_input(arguments: Namespace, recipe: Recipe) -> Input:
    if recipe.units == DEGREES and recipe.missing == "median":
        raise UsageError("A median is no stand-in for a place. Use --missing skip.")
    rows = files.read_rows(arguments, recipe.columns)
    X = rows.values
    if recipe.widths:
        _check_lists(recipe.widths, rows)
    if recipe.medians:
        check_width(len(recipe.medians), X)
    if recipe.units == DEGREES:
        check_width(len(_COORDINATES), X)
        _check_degrees(rows)
        X = np.radians(X, dtype=np.float64)

    gappy = _rows_with_gaps(rows)
    if not gappy.size:
        return Input(rows, X, recipe)
    is_gap = np.isnan(X[gappy])
    features = np.flatnonzero(is_gap.any(axis=0)).tolist()
    where = listing([*dict.fromkeys(map(rows.source_of, features))])
    if recipe.missing == "error":
        raise ValueError(_first_gap(rows, gappy, is_gap, can_exclude=not recipe.columns))
    if recipe.missing == "skip":
        if len(gappy) == len(X):
            raise ValueError(f"Every row lacks a value in {where}, so none is left.")
        kept = np.ones(len(X), bool)
        kept[gappy] = False
        note = f"Skipped {count(len(gappy), 'row')} with missing values in {where}."
        return Input(replace(rows, kept=kept, notes=[*rows.notes, note]), X[kept], recipe)

    recipe = replace(recipe, medians=recipe.medians or medians_of(rows))
    X = np.where(np.isnan(X), np.array(recipe.medians, X.dtype), X)
    note = f"Took the median for {count(int(is_gap.sum()), 'missing value')} in {where}."
    return Input(replace(rows, notes=[*rows.notes, note]), X, recipe)


def check_width(n_columns: int, X: np.ndarray) -> None:
    if X.shape[1] != n_columns:
        raise ValueError(
            f"The model takes {count(n_columns, 'column')}, but the file gives {X.shape[1]}."
        )


def _check_lists(widths: dict[str, int], rows: Rows) -> None:
    for name, width in Counter(rows.sources).items():
        if width != (fitted := widths.get(name, 1)):
            raise ValueError(
                f"The model takes {count(fitted, 'number')} in each row of column {name!r}, but "
                f"the file gives {width:,}."
            )


def medians_of(rows: Rows) -> list[float]:
    medians = []
    for name, column in zip(rows.names, rows.values.T, strict=True):
        column = column.astype(np.float64)
        if not (present := column[~np.isnan(column)]).size:
            raise ValueError(f"Column {name!r} has no value at all, and so no median.")
        medians.append(float(np.median(present, overwrite_input=True)))
    return medians


def _rows_with_gaps(rows: Rows) -> np.ndarray:
    # Sums find them without a flag for each value, which a mapped file may have no room for.
    with np.errstate(all="ignore"):
        suspects = np.flatnonzero(~np.isfinite(np.einsum("ij->i", rows.values)))
    values = rows.values[suspects]
    for row, column in np.argwhere(np.isinf(values))[:1]:
        raise ValueError(
            f"Column {rows.names[column]!r} is infinite in data row {suspects[row] + 1}. "
            "Make it a finite number."
        )
    return suspects[np.isnan(values).any(axis=1)]


def _first_gap(rows: Rows, gappy: np.ndarray, is_gap: np.ndarray, *, can_exclude: bool) -> str:
    column = int(is_gap[0].argmax())
    name, n_gaps = rows.source_of(column), is_gap[:, column].sum()
    more = f" (the first of {n_gaps:,} such rows)" if n_gaps > 1 else ""
    remedies = "Pass --missing skip or --missing median"
    if can_exclude and rows.table is not None:
        remedies += f", or leave the column out with --exclude {shlex.quote(name)}"
    return f"Column {name!r} has no value in data row {gappy[0] + 1}{more}. {remedies}."


def _check_degrees(rows: Rows) -> None:
    for name, column, (kind, low, high) in zip(
        rows.names, rows.values.T, _COORDINATES, strict=True
    ):
        for row in np.flatnonzero((column < low) | (column > high))[:1]:
            raise ValueError(
                f"Column {name!r} holds {column[row]:g} in data row {row + 1}, but a {kind} is "
                f"from {low} to {high} degrees. Check that the two columns are not swapped."
            )
