""".npy and Parquet files, and the care taken over the output."""

import datetime
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gpu_unsup

X = np.random.default_rng(0).normal(size=(50, 3))


@pytest.fixture
def cluster(cli):
    return lambda source, output, *more: cli("cluster", source, "--k", "3", "-o", output, *more)


def labels_of(rows, seed=0):
    return gpu_unsup.KMeans(3, random_state=seed).fit(rows).labels_


def files():
    return sorted(path.name for path in Path().iterdir())


@pytest.mark.parametrize(
    "rows", [X, X.astype("f4"), np.asfortranarray(X), X.astype(">f8"), (X * 9).astype("i2")]
)
def test_npy(cluster, rows):
    np.save("in.npy", rows)
    assert cluster("in.npy", "out.npy", "--seed", "5").status == 0
    np.testing.assert_array_equal(np.load("out.npy"), labels_of(rows, seed=5))
    assert files() == ["in.npy", "out.npy"]


def test_npy_reaches_the_estimator_mapped_and_in_float32(cluster, monkeypatch):
    seen, fit = [], gpu_unsup.KMeans.fit
    monkeypatch.setattr(
        gpu_unsup.KMeans, "fit", lambda self, X, **_: seen.append(X) or fit(self, X)
    )
    np.save("in.npy", X.astype("f4"))
    cluster("in.npy", "out.csv")
    assert [(type(rows), rows.dtype) for rows in seen] == [(np.memmap, np.float32)]
    assert pd.read_csv("out.csv").to_dict("list") == {"cluster": list(labels_of(X.astype("f4")))}


class LeavesAFile:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([[LeavesAFile()]]), "numpy.save"),
        (X[:, 0], "two dimensions"),
        (X.astype(complex), "real numbers"),
        (X.astype(str), "real numbers"),
        (X[:0], "(0, 3)"),
        (np.where(X > 1, np.nan, X), "'column1' has no value in data row 3"),
        (np.where(X > 1, np.inf, X), "'column1' is infinite in data row 3"),
    ],
)
def test_npy_refusals(cluster, array, message):
    np.save("in.npy", array)
    assert message in cluster("in.npy", "out.npy").refusal
    assert files() == ["in.npy"]


@pytest.mark.parametrize("kept", [0, 5, 200])
@pytest.mark.parametrize("name", ["in.npy", "in.parquet"])
def test_a_truncated_file(cluster, name, kept):
    np.save("in.npy", X)
    pd.DataFrame(X, columns=list("abc")).to_parquet("in.parquet")
    Path(name).write_bytes(Path(name).read_bytes()[:kept])
    assert name in cluster(name, "out.npy").refusal


def test_parquet_keeps_every_type(cluster):
    table = pa.table(
        {
            "id": [f"{row:03}" for row in range(50)],
            "a": X[:, 0].astype("f4"),
            "b": X[:, 1].astype("f4"),
            "when": pa.array([datetime.datetime(2024, 1, 2)] * 50, pa.timestamp("ns", "UTC")),
            "kind": pa.array(["=p", "q"] * 25).dictionary_encode(),
            "flag": [True, None] * 25,
            "tags": [[1, 2]] * 50,
        }
    )
    pq.write_table(table, "in.parquet")
    result = cluster("in.parquet", "out.parquet")
    assert "Columns used: a, b.\n" in result.out
    assert "2 columns as float32" in result.out
    labels = pa.array(labels_of(X[:, :2].astype("f4")))
    assert pq.read_table("out.parquet") == table.append_column("cluster", labels)
    assert "'tags'" in cluster("in.parquet", "out.csv").refusal


def test_parquet_to_csv(cluster):
    prices = [Decimal("1.10"), Decimal("-2.25"), Decimal("90.00")]
    pq.write_table(pa.table({"price": prices, "note": ["=A1", None, "x"]}), "in.parquet")
    assert "Columns used: price.\n" in cluster("in.parquet", "out.csv").out
    lines = [line.rpartition(",")[0] for line in Path("out.csv").read_text().splitlines()]
    assert lines == ["price,note", "1.10,'=A1", "-2.25,", "90.00,x"]


def test_csv_to_parquet_stores_the_features_as_numbers(cluster):
    Path("in.csv").write_text("id,x\n007,1.5\n008,2\n009,7\n")
    cluster("in.csv", "out.parquet")
    columns = pq.read_table("out.parquet", columns=["id", "x"]).to_pydict()
    assert columns == {"id": ["007", "008", "009"], "x": [1.5, 2.0, 7.0]}


@pytest.mark.parametrize(
    ("cells", "stored"),
    [
        (["9007199254740993", " +2", "-7"], [9007199254740993, 2, -7]),
        (["1e20", "2.0", "7"], [1e20, 2.0, 7.0]),
        (["9007199254740993", "2.5", "7"], ["9007199254740993", "2.5", "7"]),
        (["123456789012345678901", "2", "7"], ["123456789012345678901", "2", "7"]),
    ],
)
def test_whole_numbers_reach_parquet_unchanged(cli, cells, stored):
    Path("in.csv").write_text("\n".join(["id", *cells]))
    cli("cluster", "in.csv", "--k", "1", "-o", "out.parquet")
    assert pq.read_table("out.parquet")["id"] == pa.chunked_array([stored])


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.string_view()])
def test_every_kind_of_clustered_text_is_stored_as_numbers(cluster, kind):
    frame = pd.DataFrame({"x": ["1.5", "2", "7"]}, dtype="string")
    table = pa.Table.from_pandas(frame)
    pq.write_table(table.set_column(0, "x", table["x"].cast(kind)), "in.parquet")
    cluster("in.parquet", "out.parquet")
    assert pd.read_parquet("out.parquet")["x"].tolist() == [1.5, 2.0, 7.0]


@pytest.mark.parametrize(
    "labels",
    [
        pd.RangeIndex(3),
        pd.Index([0.5, 1.5, 2.5]),
        pd.date_range("2020", periods=3),
        pd.MultiIndex.from_tuples([("a", "x"), ("a", "y"), ("b", "x")]),
    ],
)
def test_pandas_reads_the_output_whatever_its_labels_were(cluster, labels):
    frame = pd.DataFrame(X, columns=labels, index=np.arange(50) ** 2)
    frame.to_parquet("in.parquet")
    cluster("in.parquet", "out.parquet")
    expected = frame.set_axis(pq.read_schema("in.parquet").names[:3], axis=1)
    pd.testing.assert_frame_equal(
        pd.read_parquet("out.parquet"),
        expected.assign(cluster=labels_of(X)),
        check_column_type=False,
    )


def test_what_the_output_cannot_hold_stops_before_the_fit(cluster):
    pq.write_table(pa.table({"x": [1, 2, 3], "raw": [b"a", b"b", b"\xff"]}), "in.parquet")
    Path("in.csv").write_text("a,a\n1,2\n3,4\n5,9\n")
    binary, repeated = cluster("in.parquet", "out.csv"), cluster("in.csv", "out.parquet")
    assert "'raw' is binary" in binary.refusal
    assert "named 'a'" in repeated.refusal
    assert binary.out == repeated.out == ""


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_replaced_output_keeps_its_permissions(cluster, mode):
    np.save("in.npy", X)
    output = Path("out.npy")
    output.touch()
    output.chmod(mode)
    before = output.stat().st_mode
    assert cluster("in.npy", "out.npy").status == 0
    assert output.stat().st_mode == before


def test_a_pandas_index_is_kept_but_not_used(cluster):
    frame = pd.DataFrame(X, columns=list("abc"), index=np.arange(50) ** 2)
    frame.to_parquet("in.parquet")
    cluster("in.parquet", "out.parquet")
    pd.testing.assert_frame_equal(
        pd.read_parquet("out.parquet"), frame.assign(cluster=labels_of(X))
    )


def test_a_null_in_parquet_is_named(cluster):
    pq.write_table(pa.table({"n": [1, 2, None, 4]}), "in.parquet")
    assert "'n' has no value in data row 3" in cluster("in.parquet", "out.npy").refusal


def test_an_empty_parquet_column_is_not_used_and_a_nested_one_cannot_be(run):
    table = {"x": [1.0, 2, 9], "none": pa.nulls(3, pa.float64()), "list": [["a"], ["b"], ["c"]]}
    pq.write_table(pa.table(table), "in.parquet")
    assert "not used: none (empty), list" in run("cluster in.parquet --k 2").out
    assert "'list' is list<" in run("cluster in.parquet --k 2 --columns list").refusal


@pytest.mark.parametrize("other", ["out.csv", "OUT.csv", "folder/../out.csv"])
def test_two_outputs_cannot_be_one_file(run, shops, other):
    Path("folder").mkdir()
    assert "both name" in run(f"cluster shops.csv --k 2 -o out.csv --save {other}").refusal


def test_a_path_is_only_a_path(cluster):
    Path("part=1").mkdir()
    pq.write_table(pa.table({"x": [1, 2, 3]}), "part=1/a[1].parquet")
    pq.write_table(pa.table({"other": [1, 2, 3]}), "part=1/a1.parquet")
    cluster("part=1/a[1].parquet", "out.parquet")
    assert pq.read_schema("out.parquet").names == ["x", "cluster"]


@pytest.mark.parametrize(
    ("source", "output", "message"),
    [
        ("in.npy", "in.npy", "never overwritten"),
        ("in.npy", "folder.npy/../in.npy", "never overwritten"),
        ("in.npy", "linked.npy", "never overwritten"),
        ("in.npy", "folder.npy", "not a file"),
        ("in.npy", "absent/out.npy", "no folder"),
        ("in.npy", "out.xlsx", "must end in"),
        ("in.xlsx", "out.npy", "must end in"),
        ("absent.npy", "out.npy", "no file absent.npy"),
    ],
)
def test_bad_paths_stop_before_any_work(cluster, source, output, message):
    np.save("in.npy", X)
    Path("folder.npy").mkdir()
    Path("linked.npy").hardlink_to("in.npy")
    result = cluster(source, output)
    assert message in result.refusal
    assert result.out == ""
    np.testing.assert_array_equal(np.load("in.npy"), X)


@pytest.mark.parametrize(
    ("error", "message"), [(OSError("disk full"), "disk full"), (KeyboardInterrupt, "interrupted")]
)
def test_a_failed_write_leaves_the_old_output(cluster, monkeypatch, error, message):
    def save_half(file, array):
        file.write(b"half")
        raise error

    np.save("in.npy", X)
    Path("out.npy").write_text("old")
    monkeypatch.setattr(np, "save", save_half)
    assert message in cluster("in.npy", "out.npy").refusal
    assert Path("out.npy").read_text() == "old"
    assert files() == ["in.npy", "out.npy"]


def test_without_pyarrow(cluster, monkeypatch):
    np.save("in.npy", X)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "'.[cli]'" in cluster("in.npy", "out.csv").refusal
