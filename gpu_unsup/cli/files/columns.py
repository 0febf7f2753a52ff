"""Choosing a table's numeric columns. None is dropped or misread without a word."""

import re
import shlex
import warnings
from argparse import Namespace

import numpy as np
import pyarrow as pa
from pyarrow import types

from gpu_unsup.cli.files import cells
from gpu_unsup.cli.wording import excerpt, listing

# What pandas and readr call a column that had no name, once it has been read and saved again.
_NO_NAME = r"|Unnamed: \d+(\.\d+)*|__index_level_\d+__|\.\.\.\d+"


def choose_features(
    table: pa.Table, options: Namespace
) -> tuple[np.ndarray, tuple[int, ...], list[str]]:
    """The matrix to cluster, the positions of its columns in `table`, and notes on the choice."""
    names = [name.strip() for name in table.column_names]
    for name in (*options.columns, *options.exclude):
        if name not in names:
            raise ValueError(
                f"There is no column {name!r}. Choose from {listing([*map(repr, names)])}, "
                "with spaces between names."
            )
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])

    used, unused = {}, []
    for position, (name, column) in enumerate(zip(names, table.columns, strict=True)):
        numbers = _as_numbers(column, options.decimal_comma)
        if name in options.exclude or (options.columns and name not in options.columns):
            reason = "not chosen"
        elif options.columns:
            reason = None
        elif name in index or _is_saved_index(name, numbers):
            reason = "an index"
        else:
            reason = _reason_to_pass_over(column, numbers)
        if reason:
            unused.append(f"{name or 'unnamed'} ({reason})")
        else:
            _check_finite(name, column, numbers)
            used[position] = numbers

    if not used:
        raise ValueError(
            f"No column can be clustered: {listing(unused)}. "
            "Name the columns with --columns, or what separates them with --delimiter."
        )
    notes = [f"Columns used: {listing([names[position] for position in used])}."]
    if unused:
        notes.append(f"Columns not used: {listing(unused)}.")
    dtype = np.result_type(np.float32, *{numbers.dtype for numbers in used.values()})
    features = np.array(list(used.values()), dtype=dtype).T
    if _ends_in_totals(features):
        warnings.warn("The last row looks like totals. If it is, delete it.", stacklevel=1)
    return features, tuple(used), notes


def _ends_in_totals(features: np.ndarray) -> bool:
    """Whether, in most columns, the last row is the sum of the rows above."""
    above, last = features[:-1], features[-1]
    is_sum = np.isclose(above.sum(axis=0, dtype=np.float64), last, atol=0) & (last != 0)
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


def _check_finite(name: str, column: pa.ChunkedArray, numbers: np.ndarray) -> None:
    faulty = np.flatnonzero(~np.isfinite(numbers))
    if not faulty.size:
        return
    cell = column.slice(faulty[0], 1)
    text = "" if cell.null_count else str(cell[0].as_py())
    if cells.is_missing(pa.chunked_array([[text]]))[0].as_py():
        fault, remedy = "has no value", "Fill it in or delete the row"
    elif re.fullmatch(r"[-+]?\d*,\d+([eE][-+]?\d+)?", text.strip()):
        fault = f"holds {excerpt(text)}"
        remedy = "Pass --decimal-comma if that comma is a decimal point, or else remove it"
    else:
        fault, remedy = f"holds {excerpt(text)}", "Make it a plain, finite number"
    more = f" (the first of {faulty.size:,} faulty cells)" if faulty.size > 1 else ""
    raise ValueError(
        f"Column {name!r} {fault} in data row {faulty[0] + 1}{more}. "
        f"{remedy}, or leave the column out with --exclude {shlex.quote(name)}."
    )
