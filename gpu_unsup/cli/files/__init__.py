"""Rows in from a file, and labelled rows out to another.

Tables need pyarrow, from the `cli` extra. Going from .npy to .npy does not.
"""

import os
import shutil
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from gpu_unsup.cli.files import npy
from gpu_unsup.cli.files.rows import Rows

_SUFFIXES = (".npy", ".csv", ".tsv", ".txt", ".parquet")


def read_rows(options: Namespace) -> Rows:
    """Read the file that `add_input_options` describes, or raise `ValueError` with the remedy."""
    path = options.file
    _check_kind(path)
    if not path.is_file():
        raise ValueError(f"There is no file {path}.")
    if path.suffix.lower() == ".npy":
        return npy.read_rows(options)

    from gpu_unsup.cli.files import tables

    return tables.read_rows(options)


def label_writer(path: Path, rows: Rows, column: str) -> Callable[[np.ndarray], list[str]]:
    """A function that writes `rows` with their labels to `path`, and returns notes for the user.

    Whatever would stop it raises now, before the labels are computed.
    """
    if path.suffix.lower() == ".npy":
        return partial(npy.write_labels, path)

    from gpu_unsup.cli.files import tables

    tables.check_writable(path, rows, column)
    return partial(tables.write_labels, path, rows, column)


@contextmanager
def replacing(output: Path, *, source: Path) -> Iterator[Path]:
    """A path to write to, which becomes `output` in one step if the block finishes."""
    _check_kind(output)
    target = output.resolve()
    if not target.parent.is_dir():
        raise ValueError(f"There is no folder {target.parent}. Create it, or change -o.")
    if target.exists():
        if not target.is_file() or not os.access(target, os.W_OK):
            raise ValueError(f"{output} is not a file that can be written. Change -o.")
        if source.exists() and target.samefile(source):
            raise ValueError(f"{output} is the input, which is never overwritten. Change -o.")
    # Beside the target, because a rename is atomic only within one file system.
    with TemporaryDirectory(prefix=".gpu-unsup-", dir=target.parent) as folder:
        draft = Path(folder, output.name)
        yield draft
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


def _check_kind(path: Path) -> None:
    suffix = path.suffix.lower()
    if suffix not in _SUFFIXES:
        raise ValueError(f"{path} must end in one of {', '.join(_SUFFIXES)}.")
    if suffix != ".npy" and find_spec("pyarrow") is None:
        raise ValueError(f"{suffix} files need pyarrow: in the clone, run `pip install '.[cli]'`.")
