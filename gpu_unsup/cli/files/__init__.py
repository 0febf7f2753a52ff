"""Rows in from a file, and the same rows out to another, with new columns.

Tables need pyarrow, from the `cli` extra. Going from .npy to .npy does not.
"""

from argparse import Namespace
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from gpu_unsup.cli.files import npy
from gpu_unsup.cli.files.rows import NewColumns, Rows

_ENDINGS = (".npy", ".csv", ".tsv", ".txt", ".parquet")


def read_rows(options: Namespace, wanted: Sequence[str] | None = None) -> Rows:
    """Read the file that `add_input_options` describes, or raise `ValueError` with the remedy.

    `wanted` names the columns to use, in their order, in place of the options' choice.
    """
    path = options.file
    check_format(path)
    if not path.is_file():
        raise ValueError(f"There is no file {path}.")
    if is_npy(path):
        return npy.read_rows(options)

    from gpu_unsup.cli.files import tables

    return tables.read_rows(options, wanted)


def check_writable(path: Path, rows: Rows, new: NewColumns) -> None:
    """Raise now, before the fit, whatever would stop `write_rows`."""
    if not is_npy(path):
        from gpu_unsup.cli.files import tables

        tables.check_writable(path, rows, new)


def write_rows(path: Path, rows: Rows, new: NewColumns, results: np.ndarray) -> list[str]:
    """Write `rows` with `results`, which has a row for each kept one; return notes for the user."""
    if is_npy(path):
        return npy.write_results(path, rows, results)

    from gpu_unsup.cli.files import tables

    return tables.write_rows(path, rows, new, results)


def is_npy(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def check_format(path: Path) -> None:
    check_ending(path, _ENDINGS)
    if not is_npy(path):
        require("pyarrow", f"A {path.suffix} file")


def check_ending(path: Path, endings: tuple[str, ...]) -> None:
    if path.suffix.lower() not in endings:
        raise ValueError(f"{path} must end in {' or '.join(endings)}.")


def require(module: str, user: str) -> None:
    if find_spec(module) is None:
        raise ValueError(f"{user} needs {module}: in the clone, run `pip install '.[cli]'`.")
