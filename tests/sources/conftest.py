"""Ways to hand an estimator the same rows so that it reads them in parts."""

from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import numpy as np
import pytest

from gpu_unsup import config_context
from tests import backends

BUDGET = 0.04  # MiB. A part then has some 50 rows.


class Holder(NamedTuple):
    name: str
    wrap: Callable
    device: str = "cpu"


def uneven_chunks(n):
    """With empty partitions first, in the middle and last, and one of a single row."""
    return (0, n // 3, 1, 0, n // 2, n - n // 3 - n // 2 - 1, 0)


def _saved(X, path):
    np.save(path, X)
    return np.load(f"{path}.npy", mmap_mode="r")


def _zarr(X, path):
    return pytest.importorskip("zarr").create_array(path, data=X, chunks=(90, 4))


def _hdf5(X, path):
    h5py = pytest.importorskip("h5py")
    with h5py.File(path, "w") as file:
        file.create_dataset("X", data=X, chunks=(25, 1), compression="gzip")
    return h5py.File(path)["X"]


def _dask(X, path):
    return pytest.importorskip("dask.array").from_array(X, (uneven_chunks(len(X)), 4))


def _frame(X, path):
    frames, pandas = pytest.importorskip("dask.dataframe"), pytest.importorskip("pandas")
    return frames.from_pandas(pandas.DataFrame(X), npartitions=3)


WRAPPERS = {
    "map": _saved,
    "swapped map": lambda X, path: _saved(X.astype(X.dtype.newbyteorder(), order="F"), path),
    "zarr": _zarr,
    "hdf5": _hdf5,
    "dask": _dask,
    "frame": _frame,
}
STREAMS = [
    pytest.param("emulated", marks=pytest.mark.emulated),
    pytest.param("cuda", marks=pytest.mark.cuda),
]


@pytest.fixture
def small_budget():
    with config_context(working_memory=BUDGET):
        yield


@pytest.fixture
def stored(tmp_path, small_budget):
    """From a wrapper's name and rows to the source."""
    paths = (tmp_path / str(number) for number in count())
    return lambda name, X: WRAPPERS[name](X, next(paths))


@pytest.fixture(params=[*WRAPPERS, *STREAMS])
def holder(request, stored, monkeypatch):
    name = request.param
    if name in WRAPPERS:
        return Holder(name, lambda X: stored(name, X))
    backend = backends.cuda_backend() if name == "cuda" else backends.emulated_backend(monkeypatch)
    monkeypatch.setattr(backend.device, "free_bytes", lambda: 35_000)
    return Holder(name, np.asarray, "cuda")
