"""CSV and Parquet files, as Arrow tables."""

import shlex
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_unsup.cli.files.columns import choose_features, names_of, special_type
from gpu_unsup.cli.files.csv_reader import read_csv
from gpu_unsup.cli.files.csv_writer import write_csv
from gpu_unsup.cli.files.doubts import warn_of_doubts
from gpu_unsup.cli.files.lists import holds_vectors
from gpu_unsup.cli.files.parquet import read_parquet, write_parquet
from gpu_unsup.cli.files.rows import Dialect, NewColumns, Rows


def read_rows(options: Namespace, wanted: Sequence[str] | None) -> Rows:
    if _is_parquet(options.file):
        table, notes = read_parquet(options.file), list[str]()
        dialect = Dialect(decimal_comma=options.decimal_comma)
    else:
        table, dialect, notes = read_csv(options)
    if table.num_rows == 0:
        raise ValueError(f"{options.file} has no rows of data.")
    values, used, column_notes = choose_features(table, options, wanted)
    headings, names = names_of(table), []
    for at, width in Counter(used).items():
        is_list = holds_vectors(table.column(at))
        names += [f"{headings[at]}[{i}]" for i in range(width)] if is_list else [headings[at]]
    sources = [headings[at] for at in used]
    rows = Rows(values, names, notes + column_notes, table, used, dialect, sources=sources)
    warn_of_doubts(rows)
    return rows


def check_writable(path: Path, rows: Rows, new: NewColumns) -> None:
    if rows.table is None:
        return
    for name in filter(new.could_be, names_of(rows.table)):
        option = "--label-column" if new.are_labels else "--prefix"
        raise ValueError(
            f"The input already has a column {name!r}. Choose another name with {option}, and "
            f"keep old results out of a fit with --exclude {shlex.quote(name)}."
        )
    if _is_parquet(path):
        [(name, uses)] = Counter(rows.table.column_names).most_common(1)
        if uses > 1:
            raise ValueError(
                f"{uses} columns are named {name!r}, and Parquet readers need distinct names. "
                "Rename them, or write .csv."
            )
        return
    with_lists = [at for at in dict.fromkeys(rows.used) if holds_vectors(rows.table.column(at))]
    for position in *with_lists, *rows.unused():
        field = rows.table.field(position)
        if not _can_be_text(field, rows.table.column(position)):
            raise ValueError(
                f"Column {field.name!r} is {special_type(field) or field.type}, which CSV cannot "
                "hold. Write .parquet."
            )


def _can_be_text(field: pa.Field, column: pa.ChunkedArray) -> bool:
    try:
        column.cast(pa.large_string())  # Bytes are text only if they are UTF-8.
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        return False
    return not (special_type(field) and pa.types.is_integer(field.type))  # 2020-01 would be 600.


def write_rows(path: Path, rows: Rows, new: NewColumns, results: np.ndarray) -> list[str]:
    skipped = None if rows.kept is None else ~rows.kept
    matrix = rows.spread(results).reshape(len(rows.values), -1)
    columns = [pa.array(column, mask=skipped) for column in matrix.T]
    if rows.dialect.decimal_comma and not _is_parquet(path):
        columns = [pc.replace_substring(column.cast(pa.string()), ".", ",") for column in columns]

    table = rows.table
    for name, column in zip(new.names(len(columns)), columns, strict=True):
        table = pa.table({name: column}) if table is None else table.append_column(name, column)
    assert table is not None
    if _is_parquet(path):
        write_parquet(path, table, rows)
        return []
    numeric = {*rows.used, *range(table.num_columns - len(columns), table.num_columns)}
    delimiter = "," if rows.dialect.delimiter.isspace() else rows.dialect.delimiter
    delimiter = "\t" if path.suffix.lower() == ".tsv" else delimiter
    return write_csv(path, table, delimiter, numeric, with_bom=rows.dialect.needs_bom)


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"
