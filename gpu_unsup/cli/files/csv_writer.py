"""Writing CSV that is safe to open in a spreadsheet.

pyarrow's writer quotes every text cell, which here is every cell that came from a CSV file, and
the standard library's takes several times as long.
"""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from gpu_unsup.cli.files import cells
from gpu_unsup.cli.wording import count

_CELLS_PER_BATCH = 2**21


def write_csv(path: Path, table: pa.Table, delimiter: str, numeric: Collection[int]) -> list[str]:
    """Write `table`, whose columns at `numeric` hold checked numbers; return notes for the user."""
    with path.open("wb") as file:
        header = [pa.array([name]) for name in table.column_names]
        n_defused = _write_rows(file, header, delimiter, numeric=())
        for batch in table.to_batches(max(1, _CELLS_PER_BATCH // table.num_columns)):
            n_defused += _write_rows(file, batch.columns, delimiter, set(numeric))
    if not n_defused:
        return []
    return [f"Put ' before {count(n_defused, 'cell')} that a spreadsheet would run as a formula."]


def _write_rows(
    file: BinaryIO, columns: Sequence[pa.Array], delimiter: str, numeric: Collection[int]
) -> int:
    """Append the rows, and return how many formulas were turned into text."""
    fields, n_defused = [], 0
    for position, column in enumerate(columns):
        text = column.cast(pa.string()).fill_null("")
        if position not in numeric:
            is_formula = pc.and_not(
                pc.match_substring_regex(text, r"(?s)^\s*[-+=@]."), cells.looks_like_number(text)
            )
            n_defused += is_formula.true_count
            text = pc.if_else(is_formula, _joined("'", text), text)
        fields.append(_quoted_where_needed(text, delimiter))
    lines = _joined(pc.binary_join_element_wise(*fields, delimiter), "\n")
    file.write("".join(lines.to_pylist()).encode())
    return n_defused


def _quoted_where_needed(text: pa.Array, delimiter: str) -> pa.Array:
    needed = pc.match_substring_regex(text, rf'["\r\n\x{ord(delimiter):02x}]')
    if not needed.true_count:
        return text
    return pc.if_else(needed, _joined('"', pc.replace_substring(text, '"', '""'), '"'), text)


def _joined(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")
