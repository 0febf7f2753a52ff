"""NumPy's .npy files."""

from argparse import Namespace
from pathlib import Path

import numpy as np
from numpy.lib.format import open_memmap

from gpu_unsup.cli.files.rows import Rows
from gpu_unsup.cli.options import refuse


def read_rows(options: Namespace) -> Rows:
    path = options.file
    naming = "columns", "exclude", "lat", "color_by"
    refuse(options, naming, "does not apply to a .npy file, which has no column names.")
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
    return Rows(array, [f"column{number + 1}" for number in range(array.shape[1])])


def write_results(path: Path, rows: Rows, results: np.ndarray) -> list[str]:
    with path.open("wb") as file:  # Given a name, `np.save` would add ".npy" to ".NPY".
        np.save(file, rows.spread(results))
    if rows.kept is None:
        return []
    return [f"Skipped rows hold {rows.spread(results)[~rows.kept].flat[0]} in {path.name}."]
