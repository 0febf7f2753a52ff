import warnings
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
import pytest
from sklearn import preprocessing
from sklearn.utils import check_array

from gpu_unsup import StandardScaler
from gpu_unsup._core import estimator, intake

X = np.random.default_rng(0).uniform(0, 100, (6, 2))
DTYPES = ["bool", "int8", "uint16", "int32", "int64", "uint64", "float32", "float64"]


@pytest.fixture(params=["pandas", "polars"])
def frame(request):
    return pytest.importorskip(request.param).DataFrame


def test_every_pair_of_column_types_gives_scikit_learns_values(frame):
    for first, second in combinations_with_replacement(DTYPES, 2):
        given = frame({"a": X[:, 0].astype(first), "b": X[:, 1].astype(second)})
        is_single = first == second == "float32"
        expected = check_array(given, dtype=np.float32 if is_single else (np.float64, np.float32))
        np.testing.assert_array_equal(intake.take_in(given).values, expected, strict=True)


def test_a_plain_frame_is_not_read_column_by_column(frame, monkeypatch):
    monkeypatch.delattr(intake, "_host_dense")
    monkeypatch.delattr(estimator, "validate_data")
    given = frame({"a": X[:, 0].astype(np.float32), "b": X[:, 1]})
    scaled = StandardScaler().fit(given).transform(given)
    np.testing.assert_allclose(scaled, preprocessing.scale(given.to_numpy()))


@pytest.mark.parametrize("kind", ["Int8", "UInt16", "Int64", "Int128", "UInt128"])
@pytest.mark.parametrize("beside", [None, "Boolean", "Float32"])
def test_polars_integers_of_any_length_with_nulls_become_float64(kind, beside):
    pl = pytest.importorskip("polars")
    given = pl.DataFrame({"a": [3, None], "b": [1, 0]})
    given = given.cast({"a": getattr(pl, kind), "b": getattr(pl, beside or kind)})
    expected = np.array([[3, 1], [np.nan, 0]])
    np.testing.assert_array_equal(intake.take_in(given).values, expected, strict=True)


NAMES = [None, ["a", "b"], ["b", "a"], ["a", "a"], ["a", 1], [5, 7], [("a", "b"), ("a", "c")]]


def outcome(scaler, fitted, later):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            scaler.fit(pd.DataFrame(X, columns=fitted)).transform(pd.DataFrame(X, columns=later))
        except Exception as error:
            return type(error), str(error)
    return scaler.n_features_in_, repr(getattr(scaler, "feature_names_in_", None))


@pytest.mark.parametrize("fitted", NAMES, ids=str)
def test_column_names_are_kept_and_checked_as_by_scikit_learn(fitted):
    for later in NAMES:
        expected = outcome(preprocessing.StandardScaler(), fitted, later)
        assert outcome(StandardScaler(), fitted, later) == expected
