"""The benchmarks' checks, their table and the GPU script, at sizes that need no card."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.cluster import KMeans
from sklearn.mixture import GaussianMixture

from bench import gpu, publish, worker
from bench.case import Settings, WrongAnswer
from bench.cases import kmeans_checks as checks
from bench.cases import mixture_checks
from bench.report import Outcome, compare
from gpu_unsup.timing import duration

X = np.random.default_rng(0).normal(size=(200, 4))
JOB = checks.Job(X, 5, X[:5], n_iter=3)

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="the GPU script is for Linux")


@pytest.mark.parametrize("rows", [X, csr_array(X)], ids=["dense", "csr"])
def test_the_reference_is_lloyds_algorithm(rows):
    expected = KMeans(5, init=X[:5], n_init=1, max_iter=3, tol=0).fit(X).inertia_
    assert checks.lloyd_inertia(JOB._replace(X=rows)) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("covariance_type", ["full", "diag"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_mixture_reference_is_em(covariance_type):
    job = mixture_checks.Job(X, mixture_checks.even_start(X, 3, covariance_type), n_iter=4)
    expected = np.exp(-GaussianMixture(**job.parameters).fit(X).score(X) / X.shape[1])
    assert mixture_checks.em_perplexity(job) == pytest.approx(expected, rel=1e-10)
    assert mixture_checks.perplexity(job, job.start) > 1.01 * expected


def test_a_contestant_that_never_answers_is_stopped(monkeypatch):
    monkeypatch.setattr(worker, "_LONGEST_CALL", 0)
    with worker.Worker() as contestant, pytest.raises(TimeoutError, match="no answer"):
        contestant.measure("startup_import", "sklearn", Settings(Path(), None, False))


@pytest.mark.parametrize("shift", [1, 5, -5])
def test_one_wrong_label_is_caught(shift):
    fit = checks.plain_lloyd(JOB, np.float64)
    fit.labels[7] += shift
    with pytest.raises(WrongAnswer, match="rows do not have"):
        checks.inertia(JOB, fit)


@pytest.mark.parametrize("factor", [1.001, np.nan])
def test_one_wrong_distance_is_caught(factor):
    distances = np.linalg.norm(X[:, None] - JOB.start, axis=2)
    assert checks.distance_error(JOB, distances) < 1e-6
    distances[7, 2] *= factor
    with pytest.raises(WrongAnswer):
        checks.distance_error(JOB, distances)


@pytest.mark.parametrize(
    ("ours", "ratio", "verdict"), [(1, "5.00x", "met"), (2, "2.50x", "MISSED")]
)
def test_the_ratio_is_to_the_fastest_peer_that_is_right(ours, ratio, verdict):
    [row] = compare(
        [
            Outcome("lloyd_pixels", "gpu_unsup", "ok", seconds=ours),
            Outcome("lloyd_pixels", "slow", "ok", seconds=9),
            Outcome("lloyd_pixels", "absent", "missing"),
            Outcome("lloyd_pixels", "fast", "ok", seconds=5),
            Outcome("lloyd_pixels", "hasty", "wrong answer", seconds=0.5),
        ]
    )
    assert (row["Ratio"], row["Target"], row["Verdict"]) == (ratio, "4x", verdict)
    assert row["Peers"] == "hasty 0.5 s (wrong answer), fast 5 s, slow 9 s, absent missing"


def test_the_published_page_takes_each_case_whole_from_its_last_run():
    def run(*entries):
        machine = {"system": "Linux", "cpu": {"brand_raw": "Chip"}, "cpu_path": "2 threads"}
        outcomes = [vars(Outcome(case, who, "ok", seconds=took)) for case, who, took in entries]
        return {"outcomes": outcomes, "machine_info": machine | {"versions": {"numpy": "2"}}}

    first = run(
        ("lloyd_noise", "gpu_unsup", 1),
        ("lloyd_noise", "faiss", 3),
        ("lloyd_pixels", "gpu_unsup", 1),
        ("lloyd_pixels", "faiss", 1),
    )
    page = publish.page(
        [first, run(("lloyd_pixels", "gpu_unsup", 2), ("lloyd_pixels", "sklearn", 4))]
    )
    assert [line for line in page.splitlines() if line.startswith("| lloyd")] == [
        "| lloyd_pixels | 2 s | 2.00x | 2.00x | 4x | MISSED | sklearn 4 s |",
        "| lloyd_noise | 1 s | 3.00x |  | 1.3x | met | faiss 3 s |",
    ]
    assert "Chip: 2 threads" in page


def script(*arguments):
    return subprocess.run(
        [sys.executable, gpu.__file__, *arguments],
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
        check=False,
    )


@on_linux
def test_the_script_stops_without_a_gpu(tmp_path):
    done = script("--out", tmp_path / "results")
    assert done.returncode == 1
    assert done.stderr.startswith("This script needs a CUDA GPU.")
    assert not (tmp_path / "results").exists()


@on_linux
def test_the_script_records_steps_that_it_had_no_time_for(tmp_path):
    assert script("--rehearse", "--seconds=0", "--out", tmp_path).returncode == 1
    results = json.loads((tmp_path / "gpu.json").read_text())
    assert results["card"] == "none (a rehearsal)"
    assert results["steps"] == {
        name: {"status": "not run"} for name in ("probes", "suite", "benchmarks")
    }


@on_linux
def test_the_gpu_benchmarks_rehearse_on_the_cpu(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)  # It turns benchmarks off.
    options = gpu.parse(["--rehearse", f"--out={tmp_path}", "-k", "1m-gpu_unsup or 1m-sklearn"])
    result = gpu.run_step(gpu.timed_steps(options)[-1], 600, tmp_path)
    assert (result["status"], result["passed"]) == ("passed", 2)
    saved = json.loads((tmp_path / "benchmarks.json").read_text())
    ours, theirs = saved["outcomes"]
    assert ours["loss"] == pytest.approx(theirs["loss"], rel=1e-3)
    assert saved["ratios"][0]["Ratio"] == f"{theirs['seconds'] / ours['seconds']:.2f}x"
    assert saved["machine_info"]["versions"]["numpy"] == np.__version__
    log = (tmp_path / "benchmarks.log").read_text()
    assert "| gpu_lloyd_1m |" in log
    assert f"[gpu_lloyd_1m-gpu_unsup] {duration(ours['seconds'])} " in log


@on_linux
def test_an_interrupted_benchmark_leaves_the_earlier_ones_reported(tmp_path, monkeypatch):
    (tmp_path / "interrupter.py").write_text(
        "from bench import worker\n"
        "def stop(*_): raise KeyboardInterrupt\n"
        "def pytest_runtest_setup(item):\n"
        "    if 'sklearn' in item.name: worker.Worker.measure = stop\n"
    )
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}{os.pathsep}{gpu.ROOT}")
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)  # It would turn the timing off.
    report, chosen = tmp_path / "report.json", "gpu_lloyd_1m and (gpu_unsup or sklearn)"
    options = ["--gpu", "--rehearse", "--max-rows=200", f"--benchmark-json={report}", "-k", chosen]
    gpu.run_step(gpu.Step("cut", ["bench", "-p", "interrupter", *options], 1), 600, tmp_path)
    outcomes = json.loads(report.read_text())["outcomes"]
    assert [outcome["status"] for outcome in outcomes] == ["ok", "unfinished"]


@on_linux
def test_a_step_keeps_what_it_did_before_its_deadline(tmp_path, monkeypatch):
    stuck = tmp_path / "stuck"
    (tmp_path / "test_three.py").write_text(
        "import pathlib, time\n"
        "def test_passes(): pass\n"
        "def test_fails(): assert False\n"
        f"def test_hangs(): pathlib.Path({str(stuck)!r}).touch(); time.sleep(600)\n"
    )
    wait = subprocess.Popen.wait

    def wait_until_stuck(process, timeout=None):
        """The deadline falls when the third test has begun, however slow the machine is."""
        while timeout == 123:
            try:
                return wait(process, 0.05)
            except subprocess.TimeoutExpired:
                if stuck.exists():
                    raise
        return wait(process, timeout)

    monkeypatch.setattr(subprocess.Popen, "wait", wait_until_stuck)
    result = gpu.run_step(gpu.Step("three", [str(tmp_path / "test_three.py")], 1), 123, tmp_path)
    assert (result["status"], result["passed"]) == ("out of time", 1)
    assert [Path(name).suffix for name in result["failed"]] == [".test_fails"]


@on_linux
def test_a_sanitizer_finding_fails_the_run(tmp_path, monkeypatch):
    sanitizer = tmp_path / "compute-sanitizer"
    sanitizer.write_text('#!/bin/sh\necho "$@"\ntest "$1" != --tool=racecheck\n')
    sanitizer.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    assert gpu.main(["--rehearse", "--sanitize", f"--out={tmp_path}"]) == 1
    steps = json.loads((tmp_path / "sanitizer.json").read_text())["steps"]
    assert {name: step["status"] for name, step in steps.items()} == {
        "memcheck": "ran nothing",
        "racecheck": "failed",
    }
    log = (tmp_path / "memcheck.log").read_text()
    assert log.startswith("--tool=memcheck --error-exitcode=1 ")
    assert f" {sys.executable} " in log
