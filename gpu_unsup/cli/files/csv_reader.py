"""Reading CSV and TSV as text, so that cells can be written back as they were typed."""

import csv
from argparse import Namespace
from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gpu_unsup.cli.files import cells
from gpu_unsup.cli.wording import count, excerpt

# On a tie the earlier one wins: commas also occur inside numbers and prose.
_DELIMITERS = "\t;|,"
_SAMPLE_ROWS = 100


class _Layout(NamedTuple):
    delimiter: str
    width: int
    agreeing_rows: int  # Sampled rows that split into `width` fields; 0 if nothing splits.
    lines_above: int  # Titles and blank lines, before the table starts.
    title: str  # The last of those that is not blank.


def read_csv(options: Namespace) -> tuple[pa.Table, str, list[str]]:
    """The table, its delimiter, and notes on whatever was passed over."""
    try:
        layouts = [_lay_out(options, mark) for mark in options.delimiter or _DELIMITERS]
        layout = max(layouts, key=lambda layout: layout.agreeing_rows)
        grid = _read_grid(options, layout)
    except UnicodeError:
        raise ValueError(
            f"{options.file} is not {options.encoding.removesuffix('-sig')} text. "
            "Save it as UTF-8, or pass --encoding, such as cp1252 or utf-16."
        ) from None
    except (csv.Error, pa.ArrowInvalid) as error:
        raise ValueError(
            f"{options.file} cannot be read as CSV ({error}). Look for a quote that never closes."
        ) from None

    notes = []
    if layout.title:
        lines = count(layout.lines_above, "line")
        notes.append(f"Passed over {lines} above the header: {excerpt(layout.title)}.")
    table = _without_blank_rows(grid)
    if table.num_rows < grid.num_rows:
        notes.append(f"Passed over {count(grid.num_rows - table.num_rows, 'blank row')}.")

    if _has_header(table) if options.header is None else options.header:
        names = [column[0].as_py() for column in table.columns]
        return table.slice(1).rename_columns(names), layout.delimiter, notes
    if layout.title:  # With no header between them, it may well be a damaged row or header.
        raise ValueError(
            f"Line {excerpt(layout.title)} does not fill the {layout.width} columns of the rows "
            "below it. Complete or delete it, or pass --delimiter."
        )
    notes.append("The first row was read as data; pass --header if it holds names.")
    return table, layout.delimiter, notes


def _lay_out(options: Namespace, delimiter: str) -> _Layout:
    """How the top of the file looks when split at `delimiter`."""
    with options.file.open(encoding=options.encoding, newline="") as file:
        reader = csv.reader(file, delimiter=delimiter)
        sample, first_line = [], 0
        for row in reader:
            if "".join(row).strip():
                sample.append((first_line, row))
            first_line = reader.line_num
            if len(sample) == _SAMPLE_ROWS:
                break
    if not sample:
        raise ValueError(f"{options.file} is empty.")

    # On a tie the later rows win, since titles come first.
    [(width, agreeing)] = Counter(len(row) for _, row in reversed(sample)).most_common(1)
    # Spreadsheets pad a title with empty cells to the table's width.
    fills_table = [len(row) == width and any(row[min(1, width - 1) :]) for _, row in sample]
    top = fills_table.index(True) if any(fills_table) else 0
    title = delimiter.join(sample[top - 1][1]) if top else ""
    return _Layout(delimiter, width, agreeing if width > 1 else 0, sample[top][0], title)


def _read_grid(options: Namespace, layout: _Layout) -> pa.Table:
    """Every cell from the header down."""
    ragged = []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.replace(layout.delimiter, "").strip():
            ragged.append(row)
        return "skip"

    names = [f"column{number + 1}" for number in range(layout.width)]
    with pa.OSFile(str(options.file)) as file:
        grid = pyarrow.csv.read_csv(
            file,
            pyarrow.csv.ReadOptions(
                use_threads=False,  # Keeps `ragged` in the file's order.
                block_size=2**24,
                skip_rows=layout.lines_above,
                column_names=names,
                encoding=options.encoding,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=layout.delimiter, newlines_in_values=True, invalid_row_handler=set_aside
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    if ragged:
        raise ValueError(
            f"Row {excerpt(ragged[0].text)} has {count(ragged[0].actual_columns, 'field')}, where "
            f"the table has {layout.width}. Mend or delete it, or pass --delimiter."
        )
    # pyarrow lets an open quote in the last column swallow the rest of the file.
    first, *swallowed = grid.columns[-1][-1].as_py().strip().splitlines() or [""]
    if swallowed and swallowed[-1].count(layout.delimiter) >= layout.width - 1:
        raise ValueError(f"The quote before {excerpt(first)} never closes. Close or delete it.")
    return grid


def _without_blank_rows(grid: pa.Table) -> pa.Table:
    filled = np.zeros(grid.num_rows, dtype=bool)
    for column in grid.columns:
        filled |= pc.not_equal(pc.utf8_trim_whitespace(column), "").to_numpy()
        if filled.all():
            return grid
    return grid.filter(filled)


def _has_header(grid: pa.Table) -> bool:
    """Whether the first row names the columns, judged by what tops the numeric ones."""
    sample = grid.slice(0, _SAMPLE_ROWS).columns
    numeric = [column for column in sample if cells.is_mostly_numbers(column[1:])]
    tops = pa.chunked_array([[column[0].as_py() for column in numeric]], pa.string())
    tops = tops.filter(pc.invert(cells.is_missing(tops)))
    are_numbers = cells.looks_like_number(tops).to_numpy()
    if not are_numbers.any():
        return len(tops) > 0 or not numeric
    if are_numbers.all() and not _counts_up(tops.to_pylist()):
        return False
    first_row = ", ".join(column[0].as_py() for column in sample)
    raise ValueError(
        f"The first row, {excerpt(first_row)}, could be names or data. "
        "Pass --header or --no-header."
    )


def _counts_up(texts: list[str]) -> bool:
    """Whether these are whole numbers that rise in even steps, as years and positions do."""
    if not all(text.strip().isdecimal() for text in texts):
        return False
    steps = set(np.diff([int(text) for text in texts]))
    return len(steps) == 1 and steps.pop() > 0
