"""NumPy's .npy files."""

from argparse import Namespace
from pathlib import Path

import numpy as np
from numpy.lib.format import open_memmap

from gpu_unsup.cli.files.rows import Rows


def read_rows(options: Namespace) -> Rows:
    path = options.file
    if options.columns or options.exclude:
        raise ValueError("A .npy file has no column names. Drop --columns and --exclude.")
    try:
        array = open_memmap(path, mode="r")  # Unlike `np.load`, it knows no pickles or archives.
    except ValueError as error:
        raise ValueError(
            f"{path} is not a whole .npy file of numbers ({error}). Write it with numpy.save."
        ) from None
    if array.ndim != 2 or array.size == 0 or array.dtype.kind not in "biuf":
        raise ValueError(
            f"{path} holds {array.dtype} values of shape {array.shape}. "
            "Save real numbers in two dimensions, with a row for each sample."
        )
    return Rows(array)


def write_labels(path: Path, labels: np.ndarray) -> list[str]:
    with path.open("wb") as file:  # Given a name, `np.save` would add ".npy" to ".NPY".
        np.save(file, labels)
    return []
