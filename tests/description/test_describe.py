import datetime
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from gpu_unsup import describe_clusters

LIBRARIES = pytest.mark.parametrize(
    "make",
    [pd.DataFrame, lambda columns: pytest.importorskip("polars").DataFrame(columns), pa.table],
    ids=["pandas", "polars", "arrow"],
)


@LIBRARIES
@pytest.mark.parametrize("seed", range(4))
def test_agrees_with_a_pandas_groupby(make, seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(-1, 3 + 20 * seed, 300)
    columns = {
        "real": np.where(rng.random(300) < 0.3, None, rng.normal(size=300)).tolist(),
        "whole": rng.integers(5, size=300).tolist(),
        "kind": rng.choice(np.array(["b", "a", "c", None]), 300).tolist(),
        "flag": (rng.random(300) < 0.5).tolist(),
    }
    found = describe_clusters(make(columns), labels)

    frame = pd.DataFrame(columns)
    groups = frame.groupby(labels)
    assert_array_equal(found.labels, groups.size().index)
    assert_array_equal(found.sizes, groups.size())
    for name in "real", "whole":
        values, medians = frame[name].dropna().to_numpy(), groups[name].median().to_numpy()
        assert_allclose(found.medians[name], medians)
        assert found.overall_medians[name] == pytest.approx(np.median(values))
        sides = np.nan_to_num(np.sign(medians[:, None] - values))
        assert_allclose(found.contrasts[name], sides.mean(axis=1), atol=1e-12)
    for name in "kind", "flag":
        tops = [min(group.mode(), default=None) for _, group in groups[name]]
        assert found.top_categories[name].tolist() == tops
        shares = [(group == top).mean() for (_, group), top in zip(groups[name], tops, strict=True)]
        assert_allclose(found.top_shares[name], shares)


@LIBRARIES
def test_other_types_of_column(make):
    columns = {
        "price": [Decimal("1.50"), Decimal("2.50"), Decimal("9.00")],
        "day": [datetime.datetime(2024, 1, 2)] * 3,
        "tags": [[1], [2], [3]],
        "code": ["x", "x", "y"],
    }
    found = describe_clusters(make(columns), ["q", "q", "p"])
    assert found.to_dict() == {
        "cluster": ["p", "q"],
        "size": [1, 2],
        "median price": [9, 2],
        "top code": ["y", "x"],
        "share of top code": [1, 1],
    }


def test_pandas_own_types_and_index():
    frame = pd.DataFrame(
        {
            0: pd.array([1, None, 5, 7], "Int64"),
            "kind": pd.Categorical([None, "b", "a", "a"], ["b", "a", "unused"]),
            "gone": pd.array([None] * 4, "string"),
            "mixed": [7, 7, "a", None],
        },
        index=[9, 3, 3, 0],
    )
    found = describe_clusters(frame, pd.Series([0, 0, 1, 1]))
    assert found.medians["0"].tolist() == [1, 6]
    assert found.top_categories["kind"].tolist() == ["b", "a"]
    assert found.top_categories["mixed"].tolist() == ["7", "a"]
    assert found.top_categories["gone"].tolist() == [None, None]


def test_arrow_chunks_with_their_own_dictionaries():
    chunks = [pa.array(part).dictionary_encode() for part in (["a", "a"], ["b", "b", "a"])]
    found = describe_clusters(pa.table({"kind": pa.chunked_array(chunks)}), [0, 0, 1, 1, 1])
    assert found.top_categories["kind"].tolist() == ["a", "b"]


def test_an_array_is_described_and_left_alone(backend):
    X = np.array([[3.0, 1], [1, 1], [2, 1], [9, 1]])
    before = X.copy()
    found = describe_clusters(*map(backend.device.put, (X, np.array([0, 0, 0, 1]))))
    assert found.to_dict()["median x0"] == [2, 9]
    assert_array_equal(X, before)
    assert describe_clusters(np.ma.masked_equal(X, 3), [0, 0, 0, 1]).medians["x0"][0] == 1.5


def test_names():
    assert list(describe_clusters(np.ones((2, 2)), [0, 1], names=["u", "v"]).medians) == ["u", "v"]
    with pytest.raises(ValueError, match="as many different names"):
        describe_clusters(np.ones((2, 2)), [0, 1], names=["u", "u"])


def test_marks_are_what_differs():
    rng, labels = np.random.default_rng(0), np.repeat([0, 1, 2], [800, 198, 2])
    frame = pd.DataFrame(
        {
            "noise": rng.normal(size=1000) * 1e6 * (labels < 2),
            "year": np.where(labels == 1, 2024, 2021),
            "city": np.where(labels == 1, "Oslo\x1b", "Rome"),
            "name": [f"shop {row}" for row in range(1000)],
        }
    )
    found = describe_clusters(frame, labels)
    assert sorted(map(str, found.marks(1))) == [
        r"city 'Oslo\x1b' (100%)",
        "high year (2,024 against 2,021)",
    ]
    assert found.marks(0) == found.marks(2) == []
    with pytest.raises(ValueError, match="No cluster has the label 7"):
        found.marks(7)


def test_many_clusters_print_briefly():
    lines = repr(describe_clusters(np.zeros((1001, 1)), [*range(1000), 999])).splitlines()
    assert [lines[-2].split()[:2], lines[-1]] == [["999", "2"], "... and 980 smaller"]


@pytest.mark.parametrize(
    ("frame", "labels", "message"),
    [
        (np.ones((3, 2)), [0, 1], "2 labels for 3 rows"),
        (np.ones((2, 2)), [0, np.nan], "missing"),
        (np.ones((0, 2)), [], "no rows"),
        (np.ones(2), [0, 1], "two dimensions"),
        (csr_array(np.ones((2, 2))), [0, 1], r"no sparse rows.*toarray\(\)"),
    ],
)
def test_refusals(frame, labels, message):
    with pytest.raises(ValueError, match=message):
        describe_clusters(frame, labels)


def test_it_needs_no_pyarrow():
    pytest.importorskip("polars")
    program = """
import sys
sys.modules["pyarrow"] = None
import pandas, polars, gpu_unsup
for make in pandas.DataFrame, polars.DataFrame:
    print(gpu_unsup.describe_clusters(make({"x": [1, 3], "k": ["a", "a"]}), [0, 0]).to_dict())
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.count("'median x': [2.0], 'top k': ['a']") == 2
