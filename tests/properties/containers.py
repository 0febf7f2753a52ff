"""The ways in which the same numbers can be held."""

import numpy as np
import pandas as pd
import polars as pl


def strided(array, path):
    return np.flip(np.flip(array).repeat(2, axis=-1))[..., ::2]


def read_only(array, path):
    return np.broadcast_to(array, array.shape)


def memory_map(array, path):
    np.save(path, array)
    return np.load(path, mmap_mode="r")


CONTAINERS = {
    "list": lambda array, path: array.tolist(),
    "Fortran order": lambda array, path: np.asfortranarray(array),
    "strided": strided,
    "read-only": read_only,
    "memory map": memory_map,
    "pandas": lambda array, path: (pd.Series, pd.DataFrame)[array.ndim - 1](array),
    "polars": lambda array, path: (pl.Series, pl.DataFrame)[array.ndim - 1](array),
}


def in_each_container(p, folder):
    for kind, put in CONTAINERS.items():
        if kind != "list" or p.X.dtype == np.float64:  # As Python's numbers are.
            held = {k: put(v, folder / f"{kind} {k}.npy") for k, v in p.arrays().items()}
            yield kind, p._replace(**held)
