"""What was read from a file, and what is added to it."""

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    import pyarrow as pa

_NO_LABEL = -3  # As HDBSCAN labels a row with NaN; -1 is noise.


class Dialect(NamedTuple):
    """What a CSV output takes over from the input, so that the same program opens both."""

    delimiter: str = ","
    decimal_comma: bool = False
    needs_bom: bool = False  # Without one, Excel takes UTF-8 for the machine's own encoding.


@dataclass(frozen=True)
class Rows:
    values: np.ndarray  # A row for each of the file's, with NaN for a missing value.
    names: list[str]  # Of its columns.
    notes: list[str] = field(default_factory=list)  # What was used, left out or assumed.
    table: "pa.Table | None" = None  # Every column as the file has it; None for .npy.
    used: tuple[int, ...] = ()  # Where each column of `values` is in `table`.
    dialect: Dialect = field(default_factory=Dialect)
    kept: np.ndarray | None = None  # Whether each row reaches the model, if some do not.
    sources: list[str] | None = None  # The names at `used`. A column of lists gives several values.

    def source_of(self, feature: int) -> str:
        """What options and models call the column that a column of `values` is from."""
        return (self.sources or self.names)[feature]

    def unused(self) -> list[int]:
        """Where the other columns are in `table`."""
        assert self.table is not None
        return sorted(set(range(self.table.num_columns)) - set(self.used))

    def spread(self, results: np.ndarray) -> np.ndarray:
        """The kept rows' `results`, with a placeholder for each of the others."""
        if self.kept is None:
            return results
        blank = _NO_LABEL if results.ndim == 1 else np.nan
        every = np.full((len(self.kept), *results.shape[1:]), blank, results.dtype)
        every[self.kept] = results
        return every


class NewColumns(NamedTuple):
    """One column of labels, or numbered columns of coordinates."""

    stem: str
    are_labels: bool

    def names(self, width: int) -> list[str]:
        return [self.stem] if self.are_labels else [f"{self.stem}{i + 1}" for i in range(width)]

    def could_be(self, name: str) -> bool:
        pattern = re.escape(self.stem) + ("" if self.are_labels else r"\d+")
        return re.fullmatch(pattern, name) is not None
