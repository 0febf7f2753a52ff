"""Writing CSV that is safe to open in a spreadsheet.

pyarrow's writer quotes every text cell, which here is every cell that came from a CSV file, and
the standard library's takes several times as long.
"""

from codecs import BOM_UTF8
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from gpu_unsup.cli.files import cells
from gpu_unsup.cli.files.threads import in_threads
from gpu_unsup.cli.wording import count

_CELLS_PER_BATCH = 2**19


def write_csv(
    path: Path, table: pa.Table, delimiter: str, numeric: Collection[int], *, with_bom: bool
) -> list[str]:
    """Write `table`, whose columns at `numeric` hold checked numbers; return notes for the user."""
    names, n_defused = _defused(pa.array(table.column_names))
    header = f"{delimiter.join(_quoted_where_needed(names, delimiter).to_pylist())}\n".encode()
    batches = table.to_batches(max(1, _CELLS_PER_BATCH // table.num_columns))
    with path.open("wb") as file:
        file.write(BOM_UTF8 + header if with_bom else header)
        encode = partial(_as_lines, delimiter=delimiter, numeric=numeric)
        for lines, n_formulas in in_threads(encode, [batch.columns for batch in batches]):
            file.write(lines)
            n_defused += n_formulas
    if not n_defused:
        return []
    return [f"Put ' before {count(n_defused, 'cell')} that a spreadsheet would run as a formula."]


def _as_lines(
    columns: Sequence[pa.Array], delimiter: str, numeric: Collection[int]
) -> tuple[bytes, int]:
    """The rows as CSV, and how many formulas were turned into text."""
    fields, n_defused = [], 0
    for position, column in enumerate(columns):
        text = column.cast(pa.string()).fill_null("")
        if position not in numeric:
            text, n_formulas = _defused(text)
            n_defused += n_formulas
        fields.append(_quoted_where_needed(text, delimiter))
    fields[-1] = _joined(fields[-1], "\n")
    return cells.raw_bytes(pc.binary_join_element_wise(*fields, delimiter)), n_defused


def _defused(text: pa.Array) -> tuple[pa.Array, int]:
    is_formula = pc.and_not(
        pc.match_substring_regex(text, r"(?s)^\s*[-+=@]."), cells.looks_like_number(text)
    )
    return pc.if_else(is_formula, _joined("'", text), text), is_formula.true_count


def _quoted_where_needed(text: pa.Array, delimiter: str) -> pa.Array:
    raw = cells.raw_bytes(text)
    if not any(mark in raw for mark in f'"\r\n{delimiter}'.encode()):
        return text
    needed = pc.match_substring_regex(text, rf'["\r\n\x{ord(delimiter):02x}]')
    return pc.if_else(needed, _joined('"', pc.replace_substring(text, '"', '""'), '"'), text)


def _joined(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")
