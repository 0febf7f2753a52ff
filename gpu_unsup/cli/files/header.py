"""Telling a row of names from a row of data."""

import numpy as np
import pyarrow as pa

from gpu_unsup.cli.files import cells
from gpu_unsup.cli.wording import excerpt

# A pattern marks the first row out if a smaller share of the other rows has it.
_RARE = 0.05


def has_header(sample: pa.Table, *, decimal_comma: bool) -> bool:
    """Whether the first row names the columns, judged by what tops the numeric ones."""
    if sample.num_rows == 1:  # Names alone would be no table.
        return not _numeric_columns(sample)
    numeric = [column for column in sample.columns if cells.is_mostly_numbers(column[1:])]
    tops = pa.chunked_array([[column[0].as_py() for column in numeric]], pa.string())
    are_numbers = cells.looks_like_number(tops).to_numpy()
    are_missing = cells.is_missing(tops).to_numpy()
    if not are_numbers.any():
        return not numeric or not are_missing.all()
    # A gap among numbers is a missing value, or the blank that pandas puts above its index.
    if are_numbers.all() and not _could_be_names(numeric, decimal_comma):
        return False
    raise ValueError(
        f"The first row, {_shown(sample, 0)}, could be names or data. Pass --header or --no-header."
    )


def refuse_second_header(sample: pa.Table) -> None:
    """Raise if a row of data has words in every numeric column, as the real header would."""
    numeric = _numeric_columns(sample)
    is_words = np.full(sample.num_rows, len(numeric) > 1)  # One word is stray text.
    for column in numeric:
        is_words &= ~cells.looks_like_number(column).to_numpy()
        is_words &= ~cells.is_missing(column).to_numpy()
        if not is_words.any():
            return
    for row in np.flatnonzero(is_words)[:1]:
        raise ValueError(
            f"Data row {row + 1}, {_shown(sample, row)}, has words in place of its numbers. If it "
            "is the header, pass --skip-lines with the number of lines above it; or else delete it."
        )


def _numeric_columns(sample: pa.Table) -> list[pa.ChunkedArray]:
    return [column for column in sample.columns if cells.is_mostly_numbers(column)]


def _shown(sample: pa.Table, row: int) -> str:
    return excerpt(", ".join(column[row].as_py() for column in sample.columns))


def _could_be_names(columns: list[pa.ChunkedArray], decimal_comma: bool) -> bool:
    """Whether the numbers on top look like positions, years or wavelengths, unlike those below."""
    text = pa.chunked_array([chunk for column in columns for chunk in column.chunks])
    shape = len(columns), -1
    rows = cells.parse_numbers(text, decimal_comma=decimal_comma).to_numpy().reshape(shape).T
    is_whole = cells.is_whole(text).to_numpy().reshape(shape).T.all(axis=1)
    width = len(columns)
    if width > 1 and is_whole[0] and rows[0, 0] in (0, 1) and (np.diff(rows[0]) == 1).all():
        return True

    with np.errstate(all="ignore"):  # Faulty cells are NaN or infinite here, and refused later.
        steps = np.diff(rows)
        is_sorted = (steps > 0).all(axis=1) | (steps < 0).all(axis=1)
        # Narrow rows of data fall in order by chance.
        patterns = [
            is_whole,
            is_whole & ((rows >= 1800) & (rows <= 2100)).all(axis=1),
            is_sorted & np.isclose(steps, steps[:, :1], atol=0).all(axis=1) & (width >= 3),
            is_sorted & (width >= 6),
        ]
        stands_out = any(fits[0] and fits[1:].mean() < _RARE for fits in patterns)
        return len(set(rows[0])) == width and (stands_out or _lies_far_out(rows[0], rows[1:]))


def _lies_far_out(top: np.ndarray, below: np.ndarray) -> bool:
    """Whether `top` is far outside the range of `below` in most columns."""
    low, high = np.fmin.reduce(below), np.fmax.reduce(below)
    margin = (high - low) * max(2, 30 / len(below))  # A few rows understate the range.
    return len(below) > 1 and bool(((top < low - margin) | (top > high + margin)).mean() > 0.5)
