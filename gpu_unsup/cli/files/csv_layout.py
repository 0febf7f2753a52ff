"""Finding a CSV file's delimiter and title lines.

DuckDB's reader, which finds them by itself, takes the header of `a;b;c` over `1,5;2,5;3,5` for a
title and splits the numbers at their commas.
"""

import csv
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import pyarrow as pa

from gpu_unsup.cli.files import cells

# On a tie the earlier one wins: commas also occur inside numbers and prose.
_DELIMITERS = "\t;|,"
SAMPLE_ROWS = 100


class Layout(NamedTuple):
    delimiter: str
    width: int
    agreeing_rows: int  # Sampled rows that split into `width` fields; 0 if nothing splits.
    lines_above: int  # Titles and blank lines, before the table starts.
    title: str  # The last of those that is not blank.


def choose_layout(options: Namespace) -> Layout:
    top = list(islice(lines_of(options, ",", options.skip_lines), SAMPLE_ROWS))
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


def may_be_aligned(options: Namespace, delimiter: str) -> bool:
    """Whether a run of spaces is one delimiter. After `--delimiter ' '` it marks empty cells."""
    return delimiter == " " and not options.delimiter


def lines_of(options: Namespace, delimiter: str, start: int = 0) -> Iterator[str]:
    squeeze = may_be_aligned(options, delimiter)
    with options.file.open(encoding=options.encoding, newline="") as file:
        for line in islice(file, start, None):
            yield " ".join(line.split()) + "\n" if squeeze and '"' not in line else line


def _lay_out(options: Namespace, delimiter: str) -> Layout:
    """How the top of the file looks when split at `delimiter`."""
    reader = csv.reader(lines_of(options, delimiter, options.skip_lines), delimiter=delimiter)
    sample, first_line = [], options.skip_lines
    for row in reader:
        if "".join(row).strip():
            sample.append((first_line, row))
        first_line = options.skip_lines + reader.line_num
        if len(sample) == SAMPLE_ROWS:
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
    return Layout(delimiter, width, agreeing if width > 1 else 0, sample[top][0], title)
