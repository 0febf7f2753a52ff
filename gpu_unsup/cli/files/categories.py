"""The columns of a table that hold categories, which describe clusters and colour pictures."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_unsup.cli.files import cells
from gpu_unsup.cli.files.columns import names_of
from gpu_unsup.cli.files.rows import Rows

_SAMPLE_ROWS = 1000
_MOST_COLOURS = 1000


def with_categories(rows: Rows, picked: np.ndarray | None, values: np.ndarray) -> pa.Table:
    """`values`, the used columns of the rows `picked`, beside the same rows' categories."""
    assert rows.table is not None
    named = list(zip(rows.names, map(pa.array, values.T), strict=True))
    names = names_of(rows.table)
    for position in rows.unused():
        if (column := _as_categories(rows.table.column(position))) is not None:
            named.append((names[position], column if picked is None else column.take(picked)))
    columns: dict[str, pa.Array] = {}
    for name, column in named:
        while name in columns:
            name += "'"
        columns[name] = column
    return pa.table(columns)


def colours(rows: Rows, name: str) -> np.ndarray:
    """The kept rows' cells in the column `name`: whole numbers if all are, or else text."""
    assert rows.table is not None
    column = rows.table.column(names_of(rows.table).index(name))
    try:
        text = column.cast(pa.large_string()).fill_null("")
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        raise ValueError(f"--color-by needs categories, but {name!r} is {column.type}.") from None
    if (n_distinct := pc.count_distinct(text).as_py()) > _MOST_COLOURS:
        raise ValueError(f"--color-by needs categories, but {name!r} has {n_distinct:,} values.")
    text = text if rows.kept is None else text.filter(rows.kept)
    if pc.all(pc.match_substring_regex(text, r"^(0|-?[1-9]\d{0,17})$")).as_py():
        return text.cast(pa.int64()).to_numpy()
    return pc.if_else(pc.equal(text, ""), "(none)", text).to_numpy()


def _as_categories(column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    if (text := cells.as_text(column)) is None:
        is_category = pa.types.is_dictionary(column.type) or pa.types.is_boolean(column.type)
        return column if is_category else None
    sample = text[:: max(1, len(text) // _SAMPLE_ROWS)]
    # Names and ids are slow to count, and say nothing about a cluster.
    is_varied = pc.count_distinct(sample).as_py() > 0.9 * len(sample)
    if is_varied or (cells.is_mostly_numbers(sample) and not cells.is_code(sample)):
        return None
    return pc.if_else(pc.equal(text, ""), None, text)
