"""Missing values, ids, unequal scales and places."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.cluster import KMeans

from gpu_unsup.cli.work import summary

GAPPY = "name,x,y\na,1,1.5\nb,,2\nc,9,NA\nd,8,9.5\ne,2,1\nf,9,9\n"
# Two pairs 3.5 km apart, one across the date line; and a place 11 km from the first.
PLACES = "lon,name,lat\n10,a,60\n10.063,b,60\n179.984,c,0\n-179.9845,d,0\n10,e,60.1\n"


def test_skipped_rows_stay_unlabelled(run):
    Path("in.csv").write_text(GAPPY)
    a, d, e, f = KMeans(2, random_state=0).fit_predict([[1, 1.5], [8, 9.5], [2, 1], [9, 9]])
    for ending in "csv", "parquet", "npy":
        result = run(f"cluster in.csv --k 2 --missing skip -o out.{ending}")
        assert "Skipped 2 rows with missing values in x, y." in result.out
    labels = "cluster", a, "", "", d, e, f
    assert Path("out.csv").read_text().split() == [
        f"{line},{label}" for line, label in zip(GAPPY.split(), labels, strict=True)
    ]
    assert np.load("out.npy").tolist() == [a, -3, -3, d, e, f]
    table = pq.read_table("out.parquet")
    assert table["cluster"].to_pylist() == [a, None, None, d, e, f]
    assert table["x"] == pa.chunked_array([[1, None, 9, 8, 2, 9]])
    assert table["y"].to_pylist() == [1.5, 2, None, 9.5, 1, 9]
    run("reduce in.csv --missing skip -o out.npy")
    assert np.isnan(np.load("out.npy")).all(axis=1).tolist() == [0, 1, 1, 0, 0, 0]


@pytest.mark.parametrize("ending", ["csv", "parquet", "npy"])
@pytest.mark.parametrize("seed", range(2))
def test_both_policies_agree_with_pandas(run, ending, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(60, 3)), columns=[*"xyz"]).mask(rng.random((60, 3)) < 0.1)
    frame.to_csv("in.csv"), frame.to_parquet("in.parquet"), np.save("in.npy", frame)
    for policy, clean in ("skip", frame.dropna()), ("median", frame.fillna(frame.median())):
        facts = run(f"cluster in.{ending} --k 3 --missing {policy} --json").facts
        assert facts["inertia"] == pytest.approx(KMeans(3, random_state=0).fit(clean).inertia_)
        assert facts["skipped_rows"] == 60 - len(clean)


def test_medians_never_reach_the_output(run):
    Path("in.csv").write_text(GAPPY)
    run("cluster in.csv --k 2 --missing median -o out.csv")
    assert [line[:-2] for line in Path("out.csv").read_text().split()[1:]] == GAPPY.split()[1:]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (GAPPY.replace("NA", "nine"), "--missing skip", "'nine' in data row 3"),
        (GAPPY.replace("NA", "inf"), "--missing median", "'inf' in data row 3"),
        ("x,y\n1,\n2,\n3,\n", "--missing skip --columns x y", "Every row lacks a value in y"),
        ("x,y\n1,\n2,\n3,\n", "--missing median --columns x y", "'y' has no value at all"),
        (PLACES, "--lat lon --lon lat", "179.984 in data row 3, but a latitude"),
    ],
    ids=["text", "infinity", "none left", "no median", "swapped"],
)
def test_refusals(run, content, options, message):
    Path("in.csv").write_text(content)
    assert message in run(f"cluster in.csv --k 2 {options}").refusal


@pytest.mark.parametrize(
    ("options", "labels"),
    [
        ("--eps 4km --min-samples 2", [0, 0, 1, 1, -1]),
        ("--eps '3400 m' --min-samples 2", [-1] * 5),
        ("--eps 7mi --min-samples 2", [0, 0, 1, 1, 0]),
        ("--distance-threshold 4km", [0, 0, 1, 1, 2]),
        ("--k 2", [0, 0, 1, 1, 0]),
    ],
)
def test_places(run, options, labels):
    Path("in.csv").write_text(PLACES)
    assert run(f"cluster in.csv --lat lat --lon lon {options} -o out.npy").status == 0
    found = np.load("out.npy")
    assert pd.factorize(np.where(found < 0, np.nan, found))[0].tolist() == labels


@pytest.mark.parametrize(
    ("places", "widest"),
    [("-17,179.9\n-17.1,-179.9\n-18,178.4\n", 3), ("50,-70\n50.1,0\n50,20\n", 110)],
    ids=["across the date line", "along a parallel"],
)
def test_the_map_is_no_sliver(run, monkeypatch, places, widest):
    figures = []
    monkeypatch.setattr(
        "matplotlib.figure.Figure.savefig",
        lambda figure, path: (figures.append(figure), path.touch()),
    )
    Path("in.csv").write_text("lat,lon\n" + places)
    run("cluster in.csv --lat lat --lon lon --k 2 --plot map.png")
    [ax] = figures[0].axes
    width, height = np.ptp(ax.get_xlim()), np.ptp(ax.get_ylim()) * ax.get_aspect()
    assert width < widest
    assert 0.49 < width / height < 2.01


def test_ids_and_drowning_scales_are_pointed_out(run):
    rng = np.random.default_rng(0)
    columns = {
        "serial": rng.permutation(200) + 1000,
        "ticket": np.cumsum(rng.integers(1, 3, 200)),
        "shopId": rng.integers(200, size=200),
        "paid": rng.integers(10**6, size=200),
        "age": rng.integers(18, 90, 200),
        "height": rng.normal(170, 20, 200),
    }
    pd.DataFrame(columns).to_csv("in.csv", index=False)
    notes = run("cluster in.csv --k 2").out
    assert "pass --exclude serial ticket shopId." in notes
    assert "the spread of paid drowns" in notes
    assert "Note" not in run("cluster in.csv --k 2 --exclude serial ticket shopId --scale").out
    assert "Note" not in run("cluster in.csv --k 2 --columns serial age height").out


def test_a_large_table_is_described_from_a_sample(run, monkeypatch):
    monkeypatch.setattr(summary, "_MOST_VALUES", 0)
    monkeypatch.setattr(summary, "_SAMPLE_VALUES", 0)
    Path("in.csv").write_text("x,kind\n" + "1,low\n,none\n9,high\n" * 1000)
    facts = run("cluster in.csv --k 2 --missing skip --json").facts
    assert "Medians are from a sample of 1,000 rows." in facts["notes"]
    assert {
        (each["size"], each["medians"]["x"], each["top_categories"]["kind"])
        for each in facts["clusters"]
    } == {(1000, 1, "low"), (1000, 9, "high")}


def test_many_batches_are_written_in_order(run, monkeypatch):
    monkeypatch.setattr("gpu_unsup.cli.files.csv_writer._CELLS_PER_BATCH", 9)
    lines = [f'{row},"a,{row}"' if row % 7 else f"{row},b" for row in range(200)]
    Path("in.csv").write_text("\n".join(["x,text", *lines]))
    run("cluster in.csv --k 1 -o out.csv")
    assert Path("out.csv").read_text().split()[1:] == [f"{line},0" for line in lines]
