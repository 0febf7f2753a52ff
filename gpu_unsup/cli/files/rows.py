"""What was read from a file."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Rows:
    features: np.ndarray  # Finite numbers, a row for each of the file's.
    notes: list[str] = field(default_factory=list)  # What was used, left out or assumed.
    table: "pa.Table | None" = None  # Every column as the file has it; None for .npy.
    used: tuple[int, ...] = ()  # Where each column of `features` is in `table`.
    delimiter: str = ","
