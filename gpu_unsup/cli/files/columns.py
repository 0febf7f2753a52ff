"""Choosing a table's numeric columns. None is dropped or misread without a word."""

import re
import shlex
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from pyarrow import types

from gpu_unsup.cli.files import cells, lists
from gpu_unsup.cli.files.threads import in_threads
from gpu_unsup.cli.values import column_name
from gpu_unsup.cli.wording import excerpt, listing

# What pandas and readr call a column that had no name, once it has been read and saved again.
_NO_NAME = r"\s*|Unnamed: \d+(\.\d+)*|\.\.\.\d+"
_ONCE_FIRST = r"Unnamed: 0(\.\d+)*|__index_level_\d+__|\.\.\.1"
_LISTS = "lists, which --columns can choose"


def names_of(table: pa.Table) -> list[str]:
    """What options, models and messages call the columns. Outputs keep the header as it is."""
    return [column_name(name) or f"column{at}" for at, name in enumerate(table.column_names, 1)]


def choose_features(
    table: pa.Table, options: Namespace, wanted: Sequence[str] | None
) -> tuple[np.ndarray, tuple[int, ...], list[str]]:
    """The matrix to fit, where each of its columns is in `table`, and notes on the choice."""
    names, header = names_of(table), table.column_names
    colour = [name] if (name := vars(options).get("color_by")) else []
    chosen = wanted or options.columns
    _check_names(names, [*chosen, *options.exclude, *colour], wanted or ())
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])

    def read(position: int) -> np.ndarray | str:
        """The column's numbers, or the reason not to use it."""
        name, column = names[position], table.column(position)
        if name in options.exclude or (name not in chosen if chosen else name in colour):
            return "not chosen"
        if lists.holds_vectors(column):
            return lists.as_matrix(name, column) if chosen else _LISTS
        numbers = _as_numbers(column, options.decimal_comma)
        if not chosen:
            reason = special_type(table.field(position)) or _reason_to_pass_over(column, numbers)
            is_index = header[position] in index or _is_saved_index(header, position, numbers)
            if is_index and reason != "empty":
                return "an index"
            if reason:
                return reason
        _check_numbers(name, column, numbers, can_exclude=not wanted)
        return numbers

    used, reasons = {}, {}
    for position, found in enumerate(in_threads(read, range(len(names)))):
        if isinstance(found, str):
            reasons[position] = found
        else:
            used[position] = found
    with_lists = [position for position, reason in reasons.items() if reason == _LISTS]
    if not used and len(with_lists) == 1:
        [only] = with_lists
        used[only] = lists.as_matrix(names[only], table.column(only))
    unused = [f"{names[at]} ({reason})" for at, reason in reasons.items() if at not in used]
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
    blocks = [np.atleast_2d(numbers.T) for numbers in used.values()]
    places = tuple(at for at, block in zip(used, blocks, strict=True) for _ in range(len(block)))
    return np.concatenate(blocks, dtype=dtype).T, places, notes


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


def _is_saved_index(names: list[str], position: int, numbers: np.ndarray) -> bool:
    """An index has no name and comes first. Further right, a nameless column holds data."""
    if names[position] in ("index", "level_0"):  # From `reset_index`, or a measure of that name.
        return np.array_equal(numbers, np.arange(len(numbers)))
    is_leading = all(re.fullmatch(_NO_NAME, names[at]) for at in range(position + 1))
    return is_leading or re.fullmatch(_ONCE_FIRST, names[position]) is not None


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


def special_type(field: pa.Field) -> str:
    """Such as pandas' periods, which pyarrow reads as the integers that store them."""
    return (field.metadata or {}).get(b"ARROW:extension:name", b"").decode(errors="replace")


def _reason_to_pass_over(column: pa.ChunkedArray, numbers: np.ndarray) -> str | None:
    if column.null_count == len(column):
        return "empty"
    if (text := cells.as_text(column)) is None:
        return None if _is_numeric(column) else str(column.type)
    top = numbers[:100]
    if not (top > np.floor(top)).any() and cells.is_code(text):
        return "codes with leading zeros"
    if np.isfinite(numbers).all() or cells.is_mostly_numbers(text):
        return None
    if np.isfinite(numbers).any():
        return "mostly text"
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
    if text is None and not _is_numeric(column):
        raise ValueError(f"Column {name!r} is {column.type}. Store it as columns of numbers.")
    cell, remedy = str(column[faulty[0]].as_py()), "Make it a plain, finite number"
    if re.fullmatch(r"[-+]?\d*(\.\d{3})*,\d+([eE][-+]?\d+)?", cell.strip()):
        remedy = "Pass --decimal-comma if that comma is a decimal point, or else remove it"
    elif re.search(r"\d\D\d{3}(\D|$)", cell):
        remedy += " without thousands separators"
    more = f" (the first of {faulty.size:,} faulty cells)" if faulty.size > 1 else ""
    if can_exclude:
        remedy += f", or leave the column out with --exclude {shlex.quote(name)}"
    raise ValueError(
        f"Column {name!r} holds {excerpt(cell)} in data row {faulty[0] + 1}{more}. {remedy}."
    )
