"""CSV and Parquet files, as Arrow tables."""

from argparse import Namespace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gpu_unsup.cli.files.columns import choose_features
from gpu_unsup.cli.files.csv_reader import read_csv
from gpu_unsup.cli.files.csv_writer import write_csv
from gpu_unsup.cli.files.rows import Rows


def read_rows(options: Namespace) -> Rows:
    if _is_parquet(options.file):
        table, delimiter, notes = _read_parquet(options.file), ",", list[str]()
    else:
        table, delimiter, notes = read_csv(options)
    if table.num_rows == 0:
        raise ValueError(f"{options.file} has no rows of data.")
    features, used, column_notes = choose_features(table, options)
    return Rows(features, notes + column_notes, table, used, delimiter)


def check_writable(path: Path, rows: Rows, column: str) -> None:
    if rows.table is None:
        return
    if column in rows.table.column_names:
        raise ValueError(
            f"The input already has a column {column!r}. Name the new one with --label-column, "
            f"and keep old labels out of the fit with --exclude {column}."
        )
    if _is_parquet(path):
        return
    for field in rows.table.schema:
        try:
            pa.nulls(0, field.type).cast(pa.string())
        except pa.ArrowNotImplementedError:
            raise ValueError(
                f"Column {field.name!r} is {field.type}, which CSV cannot hold. Write .parquet."
            ) from None


def write_labels(path: Path, rows: Rows, column: str, labels: np.ndarray) -> list[str]:
    if rows.table is None:
        table = pa.table({column: labels})
    else:
        table = rows.table.append_column(column, pa.array(labels))
    if _is_parquet(path):
        with pa.OSFile(str(path), "w") as file:
            pq.write_table(_with_parsed_features(table, rows), file)
        return []
    if path.suffix.lower() == ".tsv":
        return write_csv(path, table, "\t", numeric=rows.used)
    return write_csv(path, table, rows.delimiter.replace("\t", ","), numeric=rows.used)


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


def _read_parquet(path: Path) -> pa.Table:
    with pa.OSFile(str(path)) as file:  # Given a name, pyarrow might take it for a URL.
        try:
            return pq.ParquetFile(file).read()
        except pa.ArrowException as error:
            raise ValueError(f"{path} cannot be read as Parquet: {error}") from None


def _with_parsed_features(table: pa.Table, rows: Rows) -> pa.Table:
    """`table` with numbers in place of the text that they were read from."""
    for feature, position in enumerate(rows.used):
        if table.field(position).type == pa.string():
            numbers = pa.array(rows.features[:, feature])
            table = table.set_column(position, table.field(position).name, numbers)
    return table
