"""Each command through the installed entry point, and what they share."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import make_blobs
from sklearn.decomposition import PCA

import gpu_unsup
from gpu_unsup._core import cuda
from gpu_unsup._core.errors import NoGpuError


def test_cluster(installed):
    Path("in.csv").write_text("name,x\na,1.0\nb,9\nc,1.50\n")
    result = installed("cluster", "in.csv", "--k", "2", "--seed", "3", "-o", "out.csv")
    assert (result.status, result.err) == (0, "")
    a, b, c = gpu_unsup.KMeans(2, random_state=3).fit([[1.0], [9], [1.5]]).labels_
    assert a == c != b
    assert Path("out.csv").read_text() == f"name,x,cluster\na,1.0,{a}\nb,9,{b}\nc,1.50,{c}\n"


def test_reduce_and_predict(installed):
    X = np.random.default_rng(0).normal(size=(30, 3))
    np.save("in.npy", X)
    assert installed("reduce", "in.npy", "--save", "pca.model").status == 0
    result = installed("predict", "pca.model", "in.npy", "-o", "out.npy")
    assert (result.status, result.err) == (0, "")
    np.testing.assert_allclose(np.load("out.npy"), PCA(2).fit_transform(X), atol=1e-10)


def test_bench(installed):
    np.save("in.npy", make_blobs(200, centers=3, cluster_std=0.1, random_state=1)[0])
    result = installed("bench", "in.npy", "--k", "3", "--peers", "sklearn", "--json")
    assert (result.status, result.err) == (0, "")
    outcomes = {each["contestant"]: each for each in json.loads(result.out)["contestants"]}
    assert list(outcomes) == ["gpu_unsup cpu", "gpu_unsup cuda", "sklearn"]
    for outcome in outcomes["gpu_unsup cpu"], outcomes["sklearn"]:
        assert (outcome["status"], outcome["agreement"]) == ("ok", 1)
        assert min(outcome["seconds"], outcome["cold_seconds"]) > 0
        assert outcome["peak_bytes"] > 50e6
        assert outcome["quality"] > 0.9


def test_demo_reaches_scikit_learns_inertia_and_ends_in_a_picture(installed):
    result = installed("demo", "--device", "cpu")
    assert (result.status, result.err) == (0, "")
    rows = {line.split()[0]: line.split() for line in result.out.splitlines() if line}
    assert rows["gpu_unsup"][1] == "cpu"
    assert float(rows["gpu_unsup"][-1]) == pytest.approx(float(rows["scikit-learn"][-1]), rel=0.01)
    picture = np.asarray(Image.open("gpu-unsup-demo.png"))
    last_panel = picture[-420:-10, -630:-10].reshape(-1, 3)
    assert len(np.unique(last_panel, axis=0)) == 4


@pytest.mark.skipif(sys.platform == "win32", reason="Windows reports it as EINVAL")
def test_a_closed_pipe_does_not_lose_the_output(cli, monkeypatch):
    np.save("in.npy", np.arange(20.0).reshape(10, 2))
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as stdout:
        monkeypatch.setattr(sys, "stdout", stdout)
        assert cli("cluster", "in.npy", "--k", "2", "-o", "out.npy").status == 0
    assert np.load("out.npy").shape == (10,)


def test_doctor(installed):
    result = installed("doctor")
    assert (result.status, result.err) == (0, "")
    assert ["numpy", np.__version__] in [line.split() for line in result.out.splitlines()]
    assert "  cpu: " in result.out
    assert "  cuda" in result.out


def test_help_imports_nothing_heavy(installed, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    result = installed("cluster", "--help")
    assert "--exclude" in result.out
    imported = {line.split("|")[-1].strip() for line in result.err.splitlines()}
    assert "argparse" in imported
    assert not imported & {"numpy", "numba", "sklearn", "pyarrow", "cupy", "matplotlib"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "required"),
        ("cluster in.csv -o out.csv", "--k"),
        ("cluster in.csv -o out.csv --k 0", "whole number"),
        ("cluster in.csv -o out.csv --k 2 --seed -1", "whole number"),
        ("cluster in.csv -o out.csv --k 2 --encoding klingon", "not a text encoding"),
        ("cluster in.csv -o out.csv --k 2 --delimiter ;;", "cannot separate"),
        ("cluster in.csv -o out.csv --k 2 --device gpu", "'cuda:N'"),
        ("demo --device tpu", "'cuda:N'"),
    ],
)
def test_bad_arguments(cli, arguments, message):
    assert message in cli(*arguments.split()).refusal


def test_a_missing_gpu_is_reported_before_the_file_is_read(cli, monkeypatch):
    def open_gpu(index=None):
        raise NoGpuError("No driver.")

    monkeypatch.setattr(cuda, "open_gpu", open_gpu)
    result = cli("cluster", "absent.npy", "--k", "2", "--device", "cuda", "-o", "out.npy")
    assert result.refusal.endswith("No driver.")
    assert "cuda: No driver." in cli("doctor").out


@pytest.mark.parametrize("on_terminal", [False, True])
def test_progress_shows_on_a_terminal_only(cli, monkeypatch, on_terminal):
    np.save("in.npy", np.arange(20.0).reshape(10, 2))
    monkeypatch.setattr(sys.stderr, "isatty", lambda: on_terminal)
    result = cli("cluster", "in.npy", "--k", "2", "-o", "out.npy")
    assert ("100%" in result.err) == on_terminal
    assert "Iteration" not in result.out


@pytest.mark.filterwarnings("default")
def test_a_warning_is_one_line(cli):
    np.save("in.npy", np.ones((5, 2)))
    result = cli("cluster", "in.npy", "--k", "2", "-o", "out.npy")
    assert result.status == 0
    [line] = result.err.splitlines()
    assert line.startswith("gpu-unsup: warning: ")
