"""What was read as it stands, though it probably means something else."""

import warnings

import numpy as np

from gpu_unsup.cli.files import cells
from gpu_unsup.cli.files.rows import Rows
from gpu_unsup.cli.wording import listing

_SAMPLE_ROWS = 1000
_FEWEST_TERMS = 4  # Fewer often add up to the next value by chance.


def warn_of_doubts(rows: Rows) -> None:
    if _ends_in_totals(rows.values):
        warnings.warn("The last row looks like totals. If it is, delete it.", stacklevel=1)
    if names := _with_grouped_digits(rows):
        warnings.warn(
            f"In {listing(names)}, a number such as 1.200 was read as 1.2. If the point groups "
            "thousands, save the file without such separators.",
            stacklevel=1,
        )


def _ends_in_totals(values: np.ndarray) -> bool:
    """Whether the last row sums the others. Some of its columns may hold averages or nothing."""
    above, last = values[:-1], values[-1]
    with np.errstate(all="ignore"):
        sums = above.sum(axis=0, dtype=np.float64, where=~np.isnan(above))
        is_sum = np.isclose(sums, last, rtol=1e-3, atol=0) & (last != 0)  # Cells may be rounded.
    n_terms = np.count_nonzero(np.nan_to_num(above[:, is_sum]), axis=0)
    n_unlikely = np.count_nonzero(n_terms >= _FEWEST_TERMS)
    return len(above) > 2 and bool(is_sum.mean() > 0.5 or 10 * n_unlikely >= len(last))


def _with_grouped_digits(rows: Rows) -> list[str]:
    """Columns such as 950 and 1.200. Between semicolons, 3.400 and 1.200 are doubtful too."""
    assert rows.table is not None
    names, top = [], rows.table.slice(0, _SAMPLE_ROWS)
    columns = rows.values[:_SAMPLE_ROWS].T
    for name, position, numbers in zip(rows.names, rows.used, columns, strict=True):
        text, present = cells.as_text(top.column(position)), numbers[~np.isnan(numbers)]
        if text is None or (abs(present) >= 1000).any() or (present.round(3) != present).any():
            continue
        n_grouped = cells.count_matches(text, r"^-?[1-9]\d*\.\d{3}$")
        n_whole = n_grouped and cells.count_matches(text, r"^-?\d+$")
        is_all = n_grouped and n_grouped + n_whole == len(present)
        if is_all and (n_whole or rows.dialect.delimiter == ";"):
            names.append(name)
    return names
