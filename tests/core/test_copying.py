"""Rows of any layout, copied in pieces."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.utils import check_array

from gpu_unsup._core import copying
from gpu_unsup._core.intake import take_in

LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "reversed": lambda X: np.asfortranarray(X)[::-1, ::-1],
    "repeated": lambda X: np.broadcast_to(X[0], X.shape),
}


@pytest.mark.parametrize("dtype", ["bool", "int16", "uint64", "float32", ">f8"])
@pytest.mark.parametrize("shape", [(1, 1), (333, 2), (150, 9), (131, 70)], ids=str)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_piece_arrives(monkeypatch, layout, shape, dtype):
    monkeypatch.setattr(copying, "_PIECE_BYTES", 256)
    X = LAYOUTS[layout](np.random.default_rng(0).integers(0, 999, shape).astype(dtype))
    values = take_in(X).values
    assert values.flags.c_contiguous
    assert_array_equal(values, X.astype("float32" if dtype == "float32" else float), strict=True)


@pytest.mark.parametrize("first", ["int16", "uint64", "float32", "float64", "Int64", "bool"])
@pytest.mark.parametrize("second", ["int64", "float32", "Float32"])
def test_a_frames_columns_are_joined_as_scikit_learn_joins_them(first, second):
    frame = pd.DataFrame([[1, 2], [0, 3]]).astype({0: first, 1: second})
    is_single = {first, second.lower()} == {"float32"}
    expected = check_array(frame, dtype=np.float32 if is_single else [np.float64, np.float32])
    assert_array_equal(take_in(frame).values, expected, strict=True)
