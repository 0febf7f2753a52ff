"""Reading and writing Parquet."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gpu_unsup.cli.files import cells
from gpu_unsup.cli.files.rows import Rows


def read_parquet(path: Path) -> pa.Table:
    with pa.OSFile(str(path)) as file:  # Given a name, pyarrow might take it for a URL.
        try:
            return pq.ParquetFile(file).read()
        except pa.ArrowException as error:
            raise ValueError(f"{path} cannot be read as Parquet: {error}") from None


def write_parquet(path: Path, table: pa.Table, rows: Rows) -> None:
    """Write `table`, with numbers in place of the text that `rows.values` was read from."""
    parsed = {}
    for feature, position in enumerate(rows.used):
        text = cells.as_text(table.column(position))
        numbers = None if text is None else _exact_numbers(text, rows.values[:, feature])
        if numbers is not None:
            name = table.field(position).name
            table = table.set_column(position, name, numbers)
            parsed[name] = "int64" if numbers.type == pa.int64() else "float64"
    with pa.OSFile(str(path), "w") as file:
        pq.write_table(_with_true_pandas_metadata(table, parsed), file)


def _exact_numbers(text: pa.ChunkedArray, floats: np.ndarray) -> pa.Array | pa.ChunkedArray | None:
    """`text` as int64, or else as `floats`; None if either would change a whole number."""
    is_missing = np.isnan(floats)
    if is_missing.any():
        text = pc.if_else(is_missing, None, text)
    if (is_missing | (floats == np.trunc(floats))).all() and pc.all(cells.is_whole(text)).as_py():
        try:
            return pc.utf8_ltrim(pc.utf8_trim_whitespace(text), "+").cast(pa.int64())
        except pa.ArrowInvalid:
            return None
    beyond_float64 = text.filter(np.abs(floats) >= 2**53)
    if pc.any(cells.is_whole(beyond_float64)).as_py():
        return None
    return pa.array(floats, mask=is_missing)


def _with_true_pandas_metadata(table: pa.Table, parsed: dict[str, str]) -> pa.Table:
    """pandas casts labels and columns to the types noted there, so those must be kept true."""
    pandas = table.schema.pandas_metadata
    if not pandas:
        return table
    if [level.get("pandas_type") for level in pandas.get("column_indexes", [])] != ["unicode"]:
        pandas["column_indexes"] = []  # The new column's label is no number, date or tuple.
    for column in pandas["columns"]:
        if dtype := parsed.get(column.get("field_name", column["name"])):
            column.update(pandas_type=dtype, numpy_type=dtype, metadata=None)
    return table.replace_schema_metadata({**table.schema.metadata, b"pandas": json.dumps(pandas)})
