"""Reading CSV and TSV as text, so that cells can be written back as they were typed."""

import codecs
import csv
import re
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gpu_unsup.cli.files import cells
from gpu_unsup.cli.files.csv_layout import (
    SAMPLE_ROWS,
    Layout,
    choose_layout,
    lines_of,
    may_be_aligned,
)
from gpu_unsup.cli.files.header import has_header, refuse_second_header
from gpu_unsup.cli.files.rows import Dialect
from gpu_unsup.cli.wording import count, excerpt, listing

_LONGEST_ROW_MB = 16
_SHARED_BLOCK_MB = 4


def read_csv(options: Namespace) -> tuple[pa.Table, Dialect, list[str]]:
    """The table, its dialect, and notes on whatever was passed over."""
    csv.field_size_limit(2**31 - 1)
    try:
        layout = choose_layout(options)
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
        header = has_header(table.slice(0, SAMPLE_ROWS), decimal_comma=options.decimal_comma)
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
    refuse_second_header(table.slice(0, SAMPLE_ROWS))
    return table, Dialect(layout.delimiter, options.decimal_comma, _needs_bom(options)), notes


def _is_utf8(options: Namespace) -> bool:
    return codecs.lookup(options.encoding).name.startswith("utf-8")


def _needs_bom(options: Namespace) -> bool:
    if not _is_utf8(options):
        return True
    with options.file.open("rb") as file:
        return file.read(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8


def _read_grid(options: Namespace, layout: Layout) -> tuple[pa.Table, int, list[str]]:
    """Every cell from the header down, the number of blank rows left out, and notes."""
    ragged: list[pyarrow.csv.InvalidRow] = []
    blank: list[pyarrow.csv.InvalidRow] = []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        (ragged if row.text.replace(layout.delimiter, "").strip() else blank).append(row)
        return "skip"

    grid = None
    if may_be_aligned(options, layout.delimiter):
        squeezed = b"".join(line.encode() for line in lines_of(options, layout.delimiter))
        grid = _split(pa.BufferReader(squeezed), "utf8", layout, set_aside)
    elif _is_utf8(options):
        # Threads would report odd rows in any order, so a file that has some is read again.
        with suppress(pa.ArrowInvalid):
            grid = _split(pa.OSFile(str(options.file)), "utf8", layout)
    if grid is None:
        grid = _split(pa.OSFile(str(options.file)), options.encoding, layout, set_aside)
    is_suspect = ragged or _has_line_breaks(grid) or _has_text_after_quotes(options, layout)
    notes = _check_quotes(options, layout) if is_suspect else []
    if ragged:
        raise ValueError(
            f"Row {excerpt(ragged[0].text)} has {count(ragged[0].actual_columns, 'field')}, where "
            f"the table has {layout.width}. Mend or delete it, or pass --delimiter."
        )
    return grid, len(blank), notes


def _split(
    file: pa.NativeFile, encoding: str, layout: Layout, on_odd_row: Callable[..., str] | None = None
) -> pa.Table:
    names = [f"column{number + 1}" for number in range(layout.width)]
    with file:
        return pyarrow.csv.read_csv(
            file,
            pyarrow.csv.ReadOptions(
                use_threads=on_odd_row is None,
                block_size=(_LONGEST_ROW_MB if on_odd_row else _SHARED_BLOCK_MB) * 2**20,
                skip_rows=layout.lines_above,
                column_names=names,
                encoding=encoding,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=layout.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_odd_row,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )


def _has_line_breaks(grid: pa.Table) -> bool:
    texts = (cells.raw_bytes(chunk) for column in grid.columns for chunk in column.chunks)
    return any(b"\n" in text or b"\r" in text for text in texts)


def _has_text_after_quotes(options: Namespace, layout: Layout) -> bool:
    """Whether a cell seems to be like `"Big" one`, which pyarrow would read without its quotes."""
    ends = re.escape(layout.delimiter) + r"\r\n"
    pattern = re.compile(rf'"(?<![^{ends}]")[^"\r\n]*+" *+[^"{ends}]')
    with options.file.open(encoding=options.encoding, newline="") as file:
        blocks = iter(lambda: file.read(2**20) + file.readline(), "")
        return any('"' in block and pattern.search(block) for block in blocks)


def _check_quotes(options: Namespace, layout: Layout) -> list[str]:
    """Read the file again strictly, since pyarrow lets a stray quote swallow the rows below it."""
    lines = lines_of(options, layout.delimiter, layout.lines_above)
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
