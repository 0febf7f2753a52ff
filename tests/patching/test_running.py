"""`python -m gpu_unsup`, with Python itself as the oracle."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

SCRIPTS = Path(__file__).parent / "scripts"
TEXTBOOK = """\
six numbers: 3.0000 11.0000 4.0000
covariance: 1.00 2.00 3.00 2.00 4.00 6.00 3.00 6.00 9.00
singular values: 14.0000 1.0000
first axis: 3.00 2.00 -9.00 -4.00 6.00 7.00
ratios: 14.0000 1.0000
components: 1 2
iris ratios: 0.9246 0.7296
iris: 0.4599 0.8336 0.6201
free parameters: 44.0000
digits: 0.139 0.534
digits in 2-D: 0.378 0.326
"""
LOOKING_AROUND = """
import atexit, pickle, sys
class Own:
    pass
print(sys.argv, sys.path, __name__, __file__, __package__, __spec__ and __spec__.name)
print(type(__builtins__), {"numpy", "sklearn", "umap"} & set(sys.modules))
atexit.register(lambda: print(type(pickle.loads(pickle.dumps(Own())))))
sys.exit(7)
"""


def python(*arguments, cwd=None):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=600)
    return done.returncode, done.stdout, done.stderr


def test_the_textbook_script_prints_the_same_figures(capsys):
    runpy.run_path(SCRIPTS / "textbook.py")
    status, printed, report = python("-m", "gpu_unsup", SCRIPTS / "textbook.py")
    assert status == 0, report
    assert printed == capsys.readouterr().out
    assert printed.startswith(TEXTBOOK)
    assert printed.endswith("k-means parts the moons: False\n")
    ran_here = set(re.findall(r" x (\w+)\S* +gpu_unsup", report))
    assert ran_here == {
        *("DBSCAN", "GaussianMixture", "KMeans", "PCA", "StandardScaler"),
        *("adjusted_rand_score", "davies_bouldin_score", "silhouette_score"),
    }
    assert "scikit-learn" not in report


def test_workers_run_here_and_are_counted():
    status, printed, report = python("-m", "gpu_unsup", SCRIPTS / "workers.py")
    assert status == 0, report
    totals = [np.random.default_rng(seed).normal(size=(20, 2)).sum() / 20 for seed in (0, 1)]
    assert printed.split() == ["True", f"{totals[0]:.6f}", "True", f"{totals[1]:.6f}"]
    assert re.findall(r"(\d+) x (\S+) +(\S+)", report) == [("2", "StandardScaler.fit", "gpu_unsup")]


@pytest.mark.parametrize(
    "target", [["job/__main__.py"], ["job"], ["-m", "job"]], ids=["script", "folder", "module"]
)
def test_a_program_sees_what_it_would_under_python(tmp_path, target):
    (tmp_path / "job").mkdir()
    (tmp_path / "job" / "__main__.py").write_text(LOOKING_AROUND)
    command = [*target, "--quiet", "-m", "--", "-h", "two words"]
    expected = python(*command, cwd=tmp_path)
    assert expected[0] == 7
    assert python("-m", "gpu_unsup", "--quiet", *command, cwd=tmp_path) == expected


@pytest.mark.parametrize(
    "source",
    [
        b"def f():\n    1 / 0\nf()",
        b"def f(:",
        b"raise KeyboardInterrupt",
        b"# coding: latin-1\r\nraise SystemExit(ascii('\xe9'))",
    ],
    ids=["error", "syntax", "interrupt", "encoding"],
)
def test_a_failure_looks_as_it_would_under_python(tmp_path, source):
    (script := tmp_path / "job.py").write_bytes(source)
    expected = python(script)
    assert expected[0] != 0
    assert python("-m", "gpu_unsup", "--quiet", script) == expected


@pytest.mark.parametrize(
    ("command", "status", "words"),
    [([], 2, "name a script"), (["no.py"], 2, "can't open"), (["-m", "no"], 1, "No module named")],
)
def test_nothing_to_run(tmp_path, command, status, words):
    result = python("-m", "gpu_unsup", *command, cwd=tmp_path)
    assert result[0] == status
    assert words in result[2].splitlines()[-1]


def test_libraries_imported_under_the_patch_keep_the_originals(tmp_path):
    # Like umap-learn, this package imports from scikit-learn only when it needs to.
    (tmp_path / "umap").mkdir()
    (tmp_path / "umap" / "__init__.py").write_text("from .umap_ import UMAP")
    (tmp_path / "umap" / "umap_.py").write_text(
        "from sklearn.base import BaseEstimator\n"
        "class UMAP(BaseEstimator):\n"
        "    pass\n"
        "def distances():\n"
        "    from sklearn.metrics import pairwise_distances\n"
        "    return pairwise_distances\n"
    )
    (tmp_path / "job.py").write_text(
        "import sys\n"
        "from sklearn.cluster import AgglomerativeClustering, Birch\n"
        "Birch(n_clusters=2).fit([[0], [5], [9]])\n"
        "print('umap' in sys.modules)\n"
        "import umap.umap_\n"
        "print(umap.UMAP is umap.umap_.UMAP, umap.UMAP.__module__)\n"
        "print(umap.umap_.distances().__module__)\n"
        "AgglomerativeClustering(connectivity=[[0, 1], [1, 0]]).fit([[0], [1]])\n"
    )
    status, printed, errors = python("-m", "gpu_unsup", "--no-fallback", tmp_path / "job.py")
    assert printed == "False\nTrue gpu_unsup.patching.stand_ins\nsklearn.metrics.pairwise\n", errors
    assert status == 1
    assert "connectivity" in errors.splitlines()[-2]
    assert "nothing that it replaces was called" in errors
