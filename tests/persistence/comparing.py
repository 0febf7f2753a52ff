"""Models and answers as plain values, found without the code under test."""

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.base import BaseEstimator

from gpu_unsup._algorithms.neighbors.fitted import FittedRows


def leaves(value, path=""):
    """Each array and plain value inside `value`, by a path that names the types on the way."""
    if isinstance(value, BaseEstimator):
        parts = {key: x for key, x in value.__getstate__().items() if key != "device"}
    elif isinstance(value, FittedRows):
        parts = {"values": value.table.values, "metric": value.metric}
    elif isinstance(value, np.random.RandomState):
        parts = value.get_state(legacy=False)
    elif isinstance(value, pd.DataFrame):
        parts = {"columns": value.columns.to_list(), "values": value.to_numpy()}
    elif scipy.sparse.issparse(value):
        parts = {name: getattr(value, name) for name in ("data", "indices", "indptr", "shape")}
    elif isinstance(value, dict) or hasattr(value, "_asdict"):
        parts = value if isinstance(value, dict) else value._asdict()
    elif isinstance(value, list | tuple) or getattr(value, "dtype", None) == np.dtype(object):
        parts = dict(enumerate(value))
    else:
        return {path: value}
    found = {path: type(value).__name__}
    for key, part in parts.items():
        found |= leaves(part, f"{path}/{key}")
    return found


def bits(value):
    """Equal only for values of the same types and shapes, and the same bytes."""
    return {
        path: (x.dtype, x.shape, x.tobytes()) if isinstance(x, np.ndarray) else (type(x), repr(x))
        for path, x in leaves(value).items()
    }


def structure(value):
    """The names, types and numbers of axes, which do not depend on how a fit went."""
    return {
        (path.rstrip("0123456789"), type(x), getattr(x, "dtype", None), np.ndim(x))
        for path, x in leaves(value).items()
    }
