"""CSV and Parquet files, as Arrow tables."""

from argparse import Namespace
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa

from gpu_unsup.cli.files.columns import choose_features
from gpu_unsup.cli.files.csv_reader import read_csv
from gpu_unsup.cli.files.csv_writer import write_csv
from gpu_unsup.cli.files.parquet import read_parquet, write_parquet
from gpu_unsup.cli.files.rows import Rows


def read_rows(options: Namespace) -> Rows:
    if _is_parquet(options.file):
        table, delimiter, notes = read_parquet(options.file), ",", list[str]()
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
        [(name, uses)] = Counter(rows.table.column_names).most_common(1)
        if uses > 1:
            raise ValueError(
                f"{uses} columns are named {name!r}, and Parquet readers need distinct names. "
                "Rename them, or write .csv."
            )
        return
    for position in sorted(set(range(rows.table.num_columns)) - set(rows.used)):
        try:
            # The values matter too: bytes are text only if they are UTF-8.
            rows.table.column(position).cast(pa.large_string())
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
            field = rows.table.field(position)
            raise ValueError(
                f"Column {field.name!r} is {field.type}, which CSV cannot hold. Write .parquet."
            ) from None


def write_labels(path: Path, rows: Rows, column: str, labels: np.ndarray) -> list[str]:
    if rows.table is None:
        table = pa.table({column: labels})
    else:
        table = rows.table.append_column(column, pa.array(labels))
    if _is_parquet(path):
        write_parquet(path, table, rows)
        return []
    if path.suffix.lower() == ".tsv":
        return write_csv(path, table, "\t", numeric=rows.used)
    delimiter = "," if rows.delimiter.isspace() else rows.delimiter
    return write_csv(path, table, delimiter, numeric=rows.used)


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"
