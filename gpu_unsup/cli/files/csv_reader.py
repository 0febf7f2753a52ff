"""Reading CSV and TSV as text, so that cells can be written back as they were typed.

pyarrow is told the delimiter and the title lines. DuckDB's reader, which finds them by itself,
takes the header of `a;b;c` over `1,5;2,5;3,5` for a title and splits the numbers at their commas.
"""

import codecs
import csv
import re
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gpu_unsup.cli.files import cells
from gpu_unsup.cli.files.header import has_header, refuse_second_header
from gpu_unsup.cli.files.rows import Dialect
from gpu_unsup.cli.wording import count, excerpt, listing

# On a tie the earlier one wins: commas also occur inside numbers and prose.
_DELIMITERS = "\t;|,"
_SAMPLE_ROWS = 100
_LONGEST_ROW_MB = 16


class _Layout(NamedTuple):
    delimiter: str
    width: int
    agreeing_rows: int  # Sampled rows that split into `width` fields; 0 if nothing splits.
    lines_above: int  # Titles and blank lines, before the table starts.
    title: str  # The last of those that is not blank.


def read_csv(options: Namespace) -> tuple[pa.Table, Dialect, list[str]]:
    """The table, its dialect, and notes on whatever was passed over."""
    csv.field_size_limit(2**31 - 1)
    try:
        layout = _choose_layout(options)
        grid, n_blank, notes = _read_grid(options, layout)
    except UnicodeError:
        raise ValueError(
            f"{options.file} is not {options.encoding.removesuffix('-sig')} text. "
            "Save it as UTF-8, or pass --encoding, such as cp1252 or utf-16."
        ) from None
    except (csv.Error, pa.ArrowInvalid) as error:
        raise ValueError(
            f"{options.file} cannot be read as CSV ({error}). "
            f"Look for a quote that never closes, or a row of over {_LONGEST_ROW_MB} MB."
        ) from None

    if layout.title:
        lines = count(layout.lines_above, "line")
        notes.append(f"Passed over {lines} above the header: {excerpt(layout.title)}.")
    else:
        n_blank += layout.lines_above - options.skip_lines
    table = _without_blank_rows(grid)
    if n_blank := n_blank + grid.num_rows - table.num_rows:
        notes.append(f"Passed over {count(n_blank, 'blank row')}.")

    header = options.header
    if header is None:
        header = has_header(table.slice(0, _SAMPLE_ROWS), decimal_comma=options.decimal_comma)
    if header:
        names = [column[0].as_py() for column in table.columns]
        table = table.slice(1).rename_columns(names)
    elif layout.title:  # With no header between them, it may well be a damaged row or header.
        raise ValueError(
            f"Line {excerpt(layout.title)} does not fill the {layout.width} columns of the rows "
            "below it. Complete it, or pass --skip-lines or --delimiter."
        )
    else:
        notes.append("The first row was read as data; pass --header if it holds names.")
    refuse_second_header(table.slice(0, _SAMPLE_ROWS))
    return table, Dialect(layout.delimiter, options.decimal_comma, _needs_bom(options)), notes


def _needs_bom(options: Namespace) -> bool:
    if not codecs.lookup(options.encoding).name.startswith("utf-8"):
        return True
    with options.file.open("rb") as file:
        return file.read(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8


def _choose_layout(options: Namespace) -> _Layout:
    top = list(islice(_lines(options, ",", options.skip_lines), _SAMPLE_ROWS))
    if top and "\0" in top[0]:  # UTF-16 without a BOM is often valid UTF-8.
        raise UnicodeError
    marks = _DELIMITERS
    if options.decimal_comma and '"' not in "".join(top):  # Only quotes let a comma do both jobs.
        marks = marks.replace(",", "")
    layouts = [_lay_out(options, mark) for mark in options.delimiter or marks]
    layout = max(layouts, key=lambda layout: layout.agreeing_rows)
    if layout.agreeing_rows or options.delimiter:
        return layout
    # Spaces come last, because they also part words and group the digits of 1 200.
    if options.file.suffix.lower() != ".txt" and cells.is_mostly_numbers(pa.chunked_array([top])):
        return layout
    return max(layout, _lay_out(options, " "), key=lambda layout: layout.agreeing_rows)


def _may_be_aligned(options: Namespace, delimiter: str) -> bool:
    """Whether a run of spaces is one delimiter. After `--delimiter ' '` it marks empty cells."""
    return delimiter == " " and not options.delimiter


def _lines(options: Namespace, delimiter: str, start: int = 0) -> Iterator[str]:
    squeeze = _may_be_aligned(options, delimiter)
    with options.file.open(encoding=options.encoding, newline="") as file:
        for line in islice(file, start, None):
            yield " ".join(line.split()) + "\n" if squeeze and '"' not in line else line


def _lay_out(options: Namespace, delimiter: str) -> _Layout:
    """How the top of the file looks when split at `delimiter`."""
    reader = csv.reader(_lines(options, delimiter, options.skip_lines), delimiter=delimiter)
    sample, first_line = [], options.skip_lines
    for row in reader:
        if "".join(row).strip():
            sample.append((first_line, row))
        first_line = options.skip_lines + reader.line_num
        if len(sample) == _SAMPLE_ROWS:
            break
    if not sample:
        raise ValueError(
            f"{options.file} is empty{' after --skip-lines' * bool(options.skip_lines)}."
        )

    # On a tie the later rows win, since titles come first.
    [(width, agreeing)] = Counter(len(row) for _, row in reversed(sample)).most_common(1)
    # Spreadsheets pad a title with empty cells to the table's width.
    fills_table = [len(row) == width and any(row[min(1, width - 1) :]) for _, row in sample]
    top = fills_table.index(True) if any(fills_table) else 0
    title = delimiter.join(sample[top - 1][1]) if top else ""
    return _Layout(delimiter, width, agreeing if width > 1 else 0, sample[top][0], title)


def _read_grid(options: Namespace, layout: _Layout) -> tuple[pa.Table, int, list[str]]:
    """Every cell from the header down, the number of blank rows left out, and notes."""
    ragged: list[pyarrow.csv.InvalidRow] = []
    blank: list[pyarrow.csv.InvalidRow] = []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        (ragged if row.text.replace(layout.delimiter, "").strip() else blank).append(row)
        return "skip"

    if _may_be_aligned(options, layout.delimiter):
        squeezed = b"".join(line.encode() for line in _lines(options, layout.delimiter))
        file, encoding = pa.BufferReader(squeezed), "utf-8"
    else:
        file, encoding = pa.OSFile(str(options.file)), options.encoding
    names = [f"column{number + 1}" for number in range(layout.width)]
    with file:
        grid = pyarrow.csv.read_csv(
            file,
            pyarrow.csv.ReadOptions(
                use_threads=False,  # Keeps `ragged` in the file's order.
                block_size=_LONGEST_ROW_MB * 2**20,
                skip_rows=layout.lines_above,
                column_names=names,
                encoding=encoding,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=layout.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    is_suspect = ragged or _has_line_breaks(grid) or _has_text_after_quotes(options, layout)
    notes = _check_quotes(options, layout) if is_suspect else []
    if ragged:
        raise ValueError(
            f"Row {excerpt(ragged[0].text)} has {count(ragged[0].actual_columns, 'field')}, where "
            f"the table has {layout.width}. Mend or delete it, or pass --delimiter."
        )
    return grid, len(blank), notes


def _has_line_breaks(grid: pa.Table) -> bool:
    texts = (cells.raw_bytes(chunk) for column in grid.columns for chunk in column.chunks)
    return any(b"\n" in text or b"\r" in text for text in texts)


def _has_text_after_quotes(options: Namespace, layout: _Layout) -> bool:
    """Whether a cell seems to be like `"Big" one`, which pyarrow would read without its quotes."""
    ends = re.escape(layout.delimiter) + r"\r\n"
    pattern = re.compile(rf'"(?<![^{ends}]")[^"\r\n]*+" *+[^"{ends}]')
    with options.file.open(encoding=options.encoding, newline="") as file:
        blocks = iter(lambda: file.read(2**20) + file.readline(), "")
        return any('"' in block and pattern.search(block) for block in blocks)


def _check_quotes(options: Namespace, layout: _Layout) -> list[str]:
    """Read the file again strictly, since pyarrow lets a stray quote swallow the rows below it."""
    lines = _lines(options, layout.delimiter, layout.lines_above)
    reader = csv.reader(lines, delimiter=layout.delimiter, strict=True)
    start, spans = layout.lines_above + 1, []
    try:
        for _ in reader:
            end = layout.lines_above + reader.line_num
            if end > start:
                spans.append(f"{start}-{end}")
            start = end + 1
    except csv.Error:
        raise ValueError(
            f"A quote in the row at line {start} does not close at the end of a cell. "
            "Close or delete it."
        ) from None
    # Two stray quotes can pair up into valid CSV, which only the user can tell.
    return [f"Quotes join these lines into one row: {listing(spans)}."] if spans else []


def _without_blank_rows(grid: pa.Table) -> pa.Table:
    filled = np.zeros(grid.num_rows, dtype=bool)
    for column in grid.columns:
        filled |= pc.not_equal(pc.utf8_trim_whitespace(column), "").to_numpy()
        if filled.all():
            return grid
    if grid.num_columns == 1:  # Here a blank above the last value is a missing value.
        filled = np.logical_or.accumulate(filled[::-1])[::-1]
    return grid.filter(filled)
