"""Numbers written as text."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_SPREADSHEET_ERROR = r"#(n/a|div/0!|value!|num!|ref!|null!|name\?)"
_MISSING = (
    rf"(?i)^(|n[./]?a\.?|<na>|nan|null|none|\\N|[-.?\x{{2013}}\x{{2014}}]+|{_SPREADSHEET_ERROR})$"
)
_GROUPED_WITH_COMMA = r"^[-+]?[1-9]\d{0,2}(\.\d{3})+,\d+$"
_PLAIN_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
# Also what people mean as a number, though it takes a guess to read: 1,5  $1,200  (12)  5%.
_SIGNS = r"[-+\x{2212}\p{Sc}\p{Zs}]*"
_DIGITS = r"(\d{1,3}([,.'\x{2019}\p{Zs}]\d{2,3})*[,.'\x{2019}\p{Zs}]\d{3}|\d+)"
_LIKE_NUMBER = (
    rf"(?i)^['(]?{_SIGNS}({_DIGITS}([.,]\d*)?|[.,]\d+|inf|infinity)(e[-+]?\d+)?{_SIGNS}%?\)?$"
)


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """`column` in a type that the functions here take, or None if it is not text."""
    if column.type == pa.string_view():
        return column.cast(pa.large_string())
    return column if column.type in (pa.string(), pa.large_string()) else None


def raw_bytes(text: pa.StringArray) -> bytes:
    """The cells end to end. Searching that is far faster than searching each cell."""
    _, offsets, data = text.buffers()
    start, stop = np.frombuffer(offsets, np.int32)[[text.offset, text.offset + len(text)]].tolist()
    return data[start:stop].to_pybytes()


def is_missing(text: pa.ChunkedArray) -> pa.ChunkedArray:
    return _matches(text, _MISSING).fill_null(True)


def looks_like_number(text: pa.ChunkedArray) -> pa.ChunkedArray:
    return _matches(text, _LIKE_NUMBER).fill_null(False)


def is_whole(text: pa.ChunkedArray) -> pa.ChunkedArray:
    return _matches(text, r"^[-+]?\d+$")


def is_mostly_numbers(text: pa.ChunkedArray) -> bool:
    """Whether at least half of the cells that are not missing look like numbers."""
    # Compiling a pattern takes longer than parsing a sample, which tells in a wide table.
    with suppress(pa.ArrowInvalid):
        if len(text) and np.isfinite(text.cast(pa.float64()).to_numpy()).all():
            return True
    numbers = count_matches(text, _LIKE_NUMBER)
    return numbers > 0 and 2 * numbers >= len(text) - pc.sum(is_missing(text)).as_py()


def is_code(text: pa.ChunkedArray) -> bool:
    """Whether the cells are digits alone, some with a leading zero, as ids and postcodes are."""
    for part in text[:100], text:  # The top alone rules out most columns.
        is_digits = pc.ascii_is_decimal(pc.utf8_trim_whitespace(part)).fill_null(False)
        if not pc.all(is_missing(part.filter(pc.invert(is_digits))), min_count=0).as_py():
            return False
    digits = pc.utf8_trim_whitespace(text.filter(is_digits))
    return count_matches(digits.filter(pc.starts_with(digits, "0")), r"^0\d") > 0


def count_matches(text: pa.ChunkedArray, pattern: str) -> int:
    return pc.sum(_matches(text, pattern), min_count=0).as_py()


def parse_numbers(text: pa.ChunkedArray, *, decimal_comma: bool) -> pa.ChunkedArray:
    """`text` as float64, with null for each cell that is not plainly a number."""
    if decimal_comma:
        # The point in 1.200,5 groups thousands. That in 1.200 may not, so it must not parse.
        if pc.any(pc.match_substring(text, ".")).as_py():
            is_grouped = _matches(text, _GROUPED_WITH_COMMA)
            text = pc.if_else(is_grouped, pc.replace_substring(text, ".", ""), text)
        text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
    try:
        return text.cast(pa.float64())  # Several times faster than matching each cell first.
    except pa.ArrowInvalid:
        plain = pc.if_else(_matches(text, _PLAIN_NUMBER), pc.utf8_trim_whitespace(text), None)
        return plain.cast(pa.float64())


def _matches(text: pa.ChunkedArray, pattern: str) -> pa.ChunkedArray:
    return pc.match_substring_regex(pc.utf8_trim_whitespace(text), pattern)
