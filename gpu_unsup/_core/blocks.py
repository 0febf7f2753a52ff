"""Row blocks and the memory budget that sizes them.

Blocks depend on shape and budget alone, never on threads or free memory, so results repeat.
"""

from sklearn import get_config


def working_memory() -> int:
    """Bytes that a call may hold beyond its input, its result and a few numbers per row.

    It is scikit-learn's `working_memory` setting, so one `config_context` governs a pipeline.
    """
    return int(get_config()["working_memory"] * 2**20)


def ceil_div(count: float, size: int) -> int:
    return int(-(-count // size))


def round_up(count: float, multiple: int) -> int:
    return ceil_div(count, multiple) * multiple


def row_blocks(n_rows: int, rows_per_block: int) -> list[tuple[int, int]]:
    """Consecutive (start, stop) pairs that cover `n_rows`."""
    step = max(1, rows_per_block)
    return [(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


def blocks_within_budget(n_rows: int, bytes_per_row: int, most_bytes: int) -> list[tuple[int, int]]:
    """Blocks whose temporaries take at most the budget, and at most `most_bytes`."""
    return row_blocks(n_rows, min(working_memory(), most_bytes) // bytes_per_row)
