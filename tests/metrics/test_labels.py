"""The intake of labels."""

import numpy as np
import pandas as pd
import pytest

from gpu_unsup._core.device import CPU
from gpu_unsup._core.labels import take_in_labels

CODES = [2, 0, 1, 1, 2, 0, 2]


def spelled(*names):
    return [names[code] for code in CODES]


WORDS = spelled("ant", "bee", "cow")
ARRAYS = {
    "consecutive": np.array(spelled(-1, 0, 1), np.int32),
    "with gaps": np.array(spelled(3, 5, 20), np.uint8),
    "all of int8": np.array(spelled(-128, 0, 127), np.int8),
    "all of int64": np.array(spelled(-(2**63), 0, 2**63 - 1)),
    "top of uint64": np.array(spelled(2**64 - 3, 2**64 - 2, 2**64 - 1), np.uint64),
    "whole floats": np.array(spelled(-1, 0, 4), np.float32),
    "huge floats": np.array(spelled(-1e300, 0, 1e300)),
    "column": np.array(CODES)[:, None],
    "strided": np.repeat(CODES, 2)[::2],
}
OTHERS = {
    "list": CODES,
    "no dtype holds them": spelled(-1, 2**63, 2**63 + 1),
    "words": WORDS,
    "column of words": [[word] for word in WORDS],
    "unicode": np.array(WORDS),
    "bytes": np.array(WORDS, "S"),
    "variable width": np.array(WORDS, "T"),
    "dates": np.array(CODES, "M8[D]"),
    "big-endian": np.array(CODES, ">i4"),
    "pandas": pd.Series(WORDS, index=range(7, 0, -1)),
    "pandas nullable": pd.Series(CODES, dtype="Int64"),
    "pandas categories": pd.Series(pd.Categorical(WORDS, ["cow", "unused", "bee", "ant"])),
    "pandas frame": pd.DataFrame({"label": WORDS}),
}


@pytest.mark.parametrize("kind", ARRAYS | OTHERS)
def test_labels_are_numbered_in_ascending_order(kind):
    codes, n_distinct = take_in_labels((ARRAYS | OTHERS)[kind], CPU, n_rows=7)
    assert (codes.tolist(), codes.dtype, n_distinct) == (CODES, np.int32, 3)


@pytest.mark.parametrize(
    ("values", "dtype"), [(WORDS, "String"), (CODES, "Int64"), (WORDS, "Categorical")]
)
def test_a_polars_series(values, dtype):
    pl = pytest.importorskip("polars")
    labels = pl.Series(values, dtype=getattr(pl, dtype))
    assert take_in_labels(labels, CPU).codes.tolist() == CODES
    with pytest.raises(ValueError, match="y has a missing or infinite label in row 1"):
        take_in_labels(pl.Series([values[0], None], dtype=labels.dtype), CPU, name="y")


def test_labels_are_numbered_between_any_two_devices(gpu_backend):
    gpu = gpu_backend.device
    for labels in ARRAYS.values():
        for given, device in ((gpu.put(labels), gpu), (gpu.put(labels), CPU), (labels, gpu)):
            assert device.read(take_in_labels(given, device).codes).tolist() == CODES


def test_booleans(backend):
    codes, _ = take_in_labels(backend.device.put(np.array([True, False, True])), backend.device)
    assert backend.device.read(codes).tolist() == [1, 0, 1]


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.float16, str])
def test_more_labels_than_one_block(dtype):
    labels = np.random.default_rng(0).choice([-128, -3, 5, 127], 70_000).astype(dtype)
    labels[-1] = 9
    expected = np.unique(labels, return_inverse=True)[1]
    np.testing.assert_array_equal(take_in_labels(labels, CPU).codes, expected)


@pytest.mark.parametrize(
    "labels",
    [
        [0, None, 1],
        ["a", np.nan, "b"],
        [0, np.inf, 1],
        np.array([0, np.nan, 1]),
        np.ma.array([0, 1, 1], mask=[0, 1, 0]),
        np.array(["2020-01-01", "NaT", "2020-01-02"], "M8[D]"),
        pd.Series([0, None, 1], dtype="Int64"),
        pd.Series(["a", None, "b"], dtype="string"),
        pd.Series(["a", None, "b"], dtype="category"),
    ],
)
def test_a_missing_label_is_named(labels):
    with pytest.raises(ValueError, match="y has a missing or infinite label in row 1"):
        take_in_labels(labels, CPU, name="y")


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([1, "1", 2], "type int and str"),
        (["1", 1, 2], "type int and str"),
        ([{}, {}, {}], "type dict"),
        (np.ones(3, complex), "complex"),
        (np.ones((3, 2)), r"1D.*\(3, 2\)"),
        (None, "1D"),
        ([0, 1], "2 labels for 3 rows"),
    ],
)
def test_what_cannot_be_labels(labels, message):
    with pytest.raises(ValueError, match=message):
        take_in_labels(labels, CPU, n_rows=3)


@pytest.mark.parametrize("kind", [list, np.array])
def test_fractions_are_labels_but_suspect(kind):
    with pytest.warns(UserWarning, match="continuous"):
        assert take_in_labels(kind(spelled(0.1, 0.2, 0.7)), CPU).codes.tolist() == CODES
