"""From a CSV file to a labelled one, in whole processes."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from sklearn.cluster import KMeans

from bench import datasets
from bench.case import OURS, Case, Contestant, Settings, WrongAnswer
from bench.targets import faster

_K = 10
_ROWS = datasets.blobs(1_000_000, 20, _K, np.float64)

# Each program takes the input and the output as its arguments.
_COMMAND = f"""
import sys
from gpu_unsup.cli import main
sys.exit(main(["cluster", sys.argv[1], "--k", "{_K}", "-o", sys.argv[2], "--device", "cpu"]))
"""
_SCRIPT = f"""
import sys, pandas
from sklearn.cluster import KMeans
table = pandas.read_csv(sys.argv[1])
table["cluster"] = KMeans({_K}, random_state=0).fit_predict(table)
table.to_csv(sys.argv[2], index=False)
"""


class Job(NamedTuple):
    X: np.ndarray
    folder: TemporaryDirectory  # Holds in.csv, and is removed with the job.


def _load(settings: Settings) -> Job:
    import pyarrow as pa
    import pyarrow.csv

    job = Job(_ROWS(settings).round(6), TemporaryDirectory())
    table = pa.table({f"x{number}": column for number, column in enumerate(job.X.T)})
    pyarrow.csv.write_csv(table, Path(job.folder.name, "in.csv"))
    return job


def _run(program: str, job: Job) -> Path:
    source, output = (Path(job.folder.name, name) for name in ("in.csv", "out.csv"))
    subprocess.check_output(
        [sys.executable, "-c", program, source, output], cwd=Path(__file__).parents[2]
    )
    return output


def _inertia(job: Job, output: Path) -> float:
    import pyarrow.csv

    *columns, labels = (column.to_numpy() for column in pyarrow.csv.read_csv(output).columns)
    if not np.allclose(np.transpose(columns), job.X, rtol=1e-12, atol=0):
        raise WrongAnswer("the output's rows are not the input's")
    clusters = (job.X[labels == label] for label in range(_K))
    return sum(len(rows) * rows.var(axis=0).sum() for rows in clusters)


CASES = [
    Case(
        "cli_csv",
        _load,
        [
            Contestant(OURS, "pyarrow", lambda job: partial(_run, _COMMAND, job)),
            Contestant("pandas_sklearn", "pandas", lambda job: partial(_run, _SCRIPT, job)),
        ],
        _inertia,
        lambda job: KMeans(_K, random_state=0).fit(job.X).inertia_,
        target=faster(2),
        rounds=2,
    )
]
