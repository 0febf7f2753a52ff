"""Choosing a table's numeric columns. None is dropped or misread without a word."""

import re
import shlex
import warnings
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from pyarrow import types

from gpu_unsup.cli.files import cells
from gpu_unsup.cli.files.threads import in_threads
from gpu_unsup.cli.wording import excerpt, listing

# What pandas and readr call a column that had no name, once it has been read and saved again.
_NO_NAME = r"|Unnamed: \d+(\.\d+)*|__index_level_\d+__|\.\.\.\d+"


def choose_features(
    table: pa.Table, options: Namespace, wanted: Sequence[str] | None
) -> tuple[np.ndarray, tuple[int, ...], list[str]]:
    """The matrix to fit, the positions of its columns in `table`, and notes on the choice."""
    names = [name.strip() for name in table.column_names]
    colour = [name] if (name := vars(options).get("color_by")) else []
    chosen = wanted or options.columns
    _check_names(names, [*chosen, *options.exclude, *colour], wanted or ())
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])

    def read(position: int) -> np.ndarray | str:
        """The column's numbers, or the reason not to use it."""
        name, column = names[position], table.column(position)
        if name in options.exclude or (name not in chosen if chosen else name in colour):
            return "not chosen"
        numbers = _as_numbers(column, options.decimal_comma)
        if not chosen:
            if name in index or _is_saved_index(name, numbers):
                return "an index"
            if reason := _reason_to_pass_over(column, numbers):
                return reason
        _check_numbers(name, column, numbers, can_exclude=not wanted)
        return numbers

    used, unused = {}, []
    for position, found in enumerate(in_threads(read, range(len(names)))):
        if isinstance(found, str):
            unused.append(f"{names[position] or 'unnamed'} ({found})")
        else:
            used[position] = found
    if not used:
        raise ValueError(
            f"No column can be used: {listing(unused)}. "
            "Name the columns with --columns, or what separates them with --delimiter."
        )
    if wanted:
        positions = {name: position for position, name in enumerate(names)}
        used = {positions[name]: used[positions[name]] for name in wanted}

    notes = [f"Columns used: {listing([names[position] for position in used])}."]
    if unused:
        notes.append(f"Columns not used: {listing(unused)}.")
    dtype = np.result_type(np.float32, *{numbers.dtype for numbers in used.values()})
    values = np.array(list(used.values()), dtype=dtype).T
    if _ends_in_totals(values):
        warnings.warn("The last row looks like totals. If it is, delete it.", stacklevel=1)
    return values, tuple(used), notes


def _check_names(names: list[str], named: Sequence[str], wanted: Sequence[str]) -> None:
    uses = Counter(names)
    for name in named:
        if not uses[name]:
            hint = "" if wanted else " Put spaces between names."
            raise ValueError(
                f"There is no column {name!r}. The file has {listing([*map(repr, names)])}.{hint}"
            )
    for name in wanted:
        if uses[name] > 1:
            raise ValueError(f"{uses[name]} columns are named {name!r}. Rename all but one.")


def _ends_in_totals(features: np.ndarray) -> bool:
    """Whether, in most columns, the last row is the sum of the rows above."""
    above, last = features[:-1], features[-1]
    sums = above.sum(axis=0, dtype=np.float64, where=~np.isnan(above))
    is_sum = np.isclose(sums, last, atol=0) & (last != 0)
    return len(above) > 2 and bool(is_sum.mean() > 0.5)


def _is_saved_index(name: str, numbers: np.ndarray) -> bool:
    if name in ("index", "level_0"):  # From `reset_index`, unless it is a measure of that name.
        return np.array_equal(numbers, np.arange(len(numbers)))
    return re.fullmatch(_NO_NAME, name) is not None


def _is_numeric(column: pa.ChunkedArray) -> bool:
    kinds = types.is_integer, types.is_floating, types.is_decimal
    return any(is_kind(column.type) for is_kind in kinds)


def _as_numbers(column: pa.ChunkedArray, decimal_comma: bool) -> np.ndarray:
    """`column` with NaN for each cell that is not a number."""
    if (text := cells.as_text(column)) is not None:
        return cells.parse_numbers(text, decimal_comma=decimal_comma).to_numpy()
    if types.is_decimal(column.type) or types.is_boolean(column.type):
        return column.cast(pa.float64()).to_numpy()
    return column.to_numpy() if _is_numeric(column) else np.full(len(column), np.nan)


def _reason_to_pass_over(column: pa.ChunkedArray, numbers: np.ndarray) -> str | None:
    if (text := cells.as_text(column)) is None:
        return None if _is_numeric(column) else str(column.type)
    if cells.is_code(text):
        return "codes with leading zeros"
    if np.isfinite(numbers).all() or cells.is_mostly_numbers(text):
        return None
    return "empty" if cells.is_missing(text).to_numpy().all() else "text"


def _check_numbers(
    name: str, column: pa.ChunkedArray, numbers: np.ndarray, *, can_exclude: bool
) -> None:
    """Refuse any cell that is neither a finite number nor a missing value."""
    faulty = np.flatnonzero(~np.isfinite(numbers))
    if not faulty.size:
        return
    text = cells.as_text(column)
    if text is None:
        is_missing = column.is_null(nan_is_null=True).take(faulty)
    else:
        is_missing = cells.is_missing(text.take(faulty))
    faulty = faulty[~is_missing.to_numpy()]
    if not faulty.size:
        return
    cell, remedy = str(column[faulty[0]].as_py()), "Make it a plain, finite number"
    if re.fullmatch(r"[-+]?\d*,\d+([eE][-+]?\d+)?", cell.strip()):
        remedy = "Pass --decimal-comma if that comma is a decimal point, or else remove it"
    more = f" (the first of {faulty.size:,} faulty cells)" if faulty.size > 1 else ""
    if can_exclude:
        remedy += f", or leave the column out with --exclude {shlex.quote(name)}"
    raise ValueError(
        f"Column {name!r} holds {excerpt(cell)} in data row {faulty[0] + 1}{more}. {remedy}."
    )
