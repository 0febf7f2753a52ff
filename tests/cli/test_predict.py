"""A saved model prepares new rows as it did those of the fit."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import gpu_unsup


@pytest.mark.parametrize(
    "fit",
    [
        "cluster shops.csv --k 4 --scale --pca 2",
        "cluster shops.csv --k auto --max-k 4 --method gmm",
        "cluster shops.csv --min-cluster-size 8 --exclude b",
        "cluster shops.csv --eps 100km --lat c --lon a",
        "reduce shops.csv --scale --method kernel-pca",
    ],
)
def test_columns_are_matched_by_name(run, shops, fit):
    assert run(f"{fit} -o fitted.npy --save model").status == 0
    shops.assign(extra=7.5).iloc[::-2, ::-1].to_parquet("new.parquet")
    assert run("predict model new.parquet -o new.npy --device cpu").status == 0
    np.testing.assert_allclose(np.load("new.npy"), np.load("fitted.npy")[::-2], atol=1e-8)


def test_missing_values_follow_the_fit(run):
    Path("in.csv").write_text("x,y\n0,0\n1,0\n9,0\n10,0\n11,0\n")
    Path("new.csv").write_text("y,x\n0,\n0,0\n0,1\n")
    run("cluster in.csv --k 2 --missing median --save filling -o fitted.npy")
    run("cluster in.csv --k 2 --save strict")
    low, *_, high = np.load("fitted.npy")

    assert "'x' has no value in data row 1" in run("predict strict new.csv").refusal
    for options, first in (
        ("filling", high),  # The fit's median is 9, though the new rows' is 0.5.
        ("strict --missing median", high),
        ("filling --missing skip", -3),
    ):
        assert run(f"predict {options} new.csv -o out.npy").status == 0
        assert np.load("out.npy").tolist() == [first, low, low]


def test_one_new_row_with_a_picture(run, shops):
    run("cluster shops.csv --k 3 --save model -o out.csv")
    shops[:1].to_csv("new.csv", index=False)
    result = run("predict model new.csv -o new.tsv --label-column group --plot new.svg")
    assert (result.status, result.err) == (0, "")
    assert pd.read_csv("new.tsv", sep="\t")["group"][0] == pd.read_csv("out.csv")["cluster"][0]


@pytest.mark.parametrize("has_names", [False, True])
def test_a_model_saved_from_python(run, shops, has_names):
    X = shops[["c", "a"]] if has_names else shops[["c", "a"]].to_numpy()
    model = make_pipeline(gpu_unsup.StandardScaler(), gpu_unsup.KMeans(3, random_state=0)).fit(X)
    gpu_unsup.save(model, "model")
    result = run("predict model shops.csv -o out.npy" + ("" if has_names else " --columns c a"))
    assert (result.status, result.err) == (0, "")
    assert ("by position" in result.out) != has_names
    assert np.load("out.npy").tolist() == model.predict(X).tolist()
    assert "no medians" in run("predict model shops.csv --missing median").refusal


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model narrow.csv", "no column 'c'"),
        ("model twice.csv", "2 columns are named 'a'"),
        ("model narrow.npy", "takes 3 columns, but the file gives 2"),
        ("model shops.csv --exclude a", "the model names its columns"),
        ("model shops.csv --prefix z", "--prefix does not apply"),
        ("model.npy shops.csv -o model.npy", "never overwritten"),
        ("absent shops.csv", "no file absent"),
        ("shops.csv model", "shops.csv"),
        ("newer shops.csv", "newer release"),
        ("tree shops.csv", "takes no new rows"),
    ],
)
def test_refusals(run, shops, arguments, message):
    X = shops[["a", "b", "c"]]
    model = gpu_unsup.KMeans(3).fit(X)
    gpu_unsup.save(model, "model"), gpu_unsup.save(model, "model.npy")
    gpu_unsup.save(model, "newer", metadata={"command_line": {"units": "furlongs"}})
    gpu_unsup.save(gpu_unsup.AgglomerativeClustering().fit(X), "tree")
    X[["a", "b"]].to_csv("narrow.csv"), np.save("narrow.npy", X[["a", "b"]])
    X[["a", "b", "c", "a"]].to_csv("twice.csv")
    assert message in run(f"predict {arguments}").refusal
