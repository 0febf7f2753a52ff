"""The commands, from file to file, against scripts of pandas and scikit-learn; whole processes."""

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from sklearn.cluster import KMeans

from bench import datasets
from bench.case import OURS, SKLEARN, Case, Contestant, Settings, WrongAnswer
from bench.datasets import Dataset
from bench.grid.data import Data
from bench.targets import NO_SLOWER, faster

_ROOT = Path(__file__).parents[2]
_SCRIPT = """
import pandas, pickle
from sklearn.{module} import {name}
table = pandas.read_{format}("{folder}/in.{format}")
result = {result}
table = table.join(pandas.DataFrame(result).add_prefix("new"))
table.to_{format}("{folder}/out.{format}", index=False)
"""


class Job(NamedTuple):
    X: np.ndarray
    format: str
    folder: TemporaryDirectory  # Holds the files, and is removed with the job.


def _load(dataset: Dataset, format: str, settings: Settings) -> Job:
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    job = Job(dataset(settings).round(6), format, TemporaryDirectory())
    table = pa.table({f"x{number}": column for number, column in enumerate(job.X.T)})
    write = pyarrow.csv.write_csv if format == "csv" else pyarrow.parquet.write_table
    write(table, Path(job.folder.name, f"in.{format}"))
    return job


def _python(*arguments: str) -> None:
    subprocess.run([sys.executable, *arguments], cwd=_ROOT, check=True, capture_output=True)


def _command(words: str, job: Job) -> Callable[[], None]:
    source, output, model = (
        f"{job.folder.name}/{name}" for name in (f"in.{job.format}", f"out.{job.format}", "model")
    )
    command, *options = words.split()
    run = partial(_python, "-c", "from gpu_unsup.cli import main; raise SystemExit(main())")
    if command == "predict":
        run("cluster", source, *options, "--save", model)
        return partial(run, command, model, source, "-o", output, "--device", "cpu")
    return partial(run, command, source, *options, "-o", output, "--device", "cpu")


def _script(call: str, job: Job) -> Callable[[], None]:
    """`call` is such as "cluster.KMeans(3).fit_predict"."""
    module, _, rest = call.partition(".")
    estimator, _, method = rest.rpartition(".")
    fill = partial(_SCRIPT.format, module=module, name=rest.partition("(")[0])
    fill = partial(fill, format=job.format, folder=job.folder.name)
    if method == "predict":
        model = f"'{job.folder.name}/model'"
        fit = f"[0]; pickle.dump({estimator}.fit(table), open({model}, 'wb')); raise SystemExit"
        _python("-c", fill(result=fit))
        estimator = f"pickle.load(open({model}, 'rb'))"
    return partial(_python, "-c", fill(result=f"{estimator}.{method}(table)"))


def _new_columns(job: Job) -> np.ndarray:
    import pyarrow.csv
    import pyarrow.parquet

    read = pyarrow.csv.read_csv if job.format == "csv" else pyarrow.parquet.read_table
    table = np.transpose(
        [column.to_numpy() for column in read(f"{job.folder.name}/out.{job.format}").columns]
    )
    kept, new = np.split(table, [job.X.shape[1]], axis=1)
    if not np.allclose(kept, job.X, rtol=1e-12, atol=0):
        raise WrongAnswer("the output's rows are not the input's")
    return new


def _inertia(job: Job, _: None) -> float:
    labels = _new_columns(job)[:, 0]
    clusters = (job.X[labels == label] for label in np.unique(labels))
    return sum(len(rows) * rows.var(axis=0).sum() for rows in clusters)


def _inverse_variance(job: Job, _: None) -> float:
    return 1 / _new_columns(job).var(axis=0).sum()


def _contestants(words: str, call: str) -> list[Contestant]:
    return [
        Contestant(SKLEARN, "pandas", partial(_script, call)),
        Contestant(OURS, "pyarrow", partial(_command, words)),
    ]


def command(words: str, data: Data, call: str) -> Case:
    """`data.form` names the file's format."""

    def rows(settings: Settings) -> np.ndarray:
        n_rows = datasets.capped(data.n_rows, settings)
        return Data(n_rows, data.n_columns, "float64").rows(settings.reshape)

    return Case(
        f"gpu-unsup {words}: {data}",
        partial(_load, rows, data.form),
        _contestants(words, call),
        _inverse_variance if words.startswith("reduce") else _inertia,
        tolerance=0.05,
        target=NO_SLOWER,
        agrees_with_first="near",
    )


_TEN_MEANS = "cluster.KMeans(10, random_state=0)"

CASES = [
    Case(
        "cli_csv",
        partial(_load, datasets.blobs(1_000_000, 20, 10, np.float64), "csv"),
        _contestants("cluster --k 10", f"{_TEN_MEANS}.fit_predict"),
        _inertia,
        lambda job: KMeans(10, random_state=0).fit(job.X).inertia_,
        target=faster(2),
    ),
    command("cluster --k 10", Data(500, 6, "csv"), f"{_TEN_MEANS}.fit_predict"),
    command(
        "cluster --method gmm --k 6",
        Data(120_000, 7, "csv"),
        "mixture.GaussianMixture(6, random_state=0).fit_predict",
    ),
    command(
        "cluster --min-cluster-size 30",
        Data(20_000, 4, "parquet"),
        "cluster.HDBSCAN(30, copy=True).fit_predict",
    ),
    command("reduce", Data(5_000, 384, "csv"), "decomposition.PCA(2).fit_transform"),
    command("predict --k 10", Data(1_000_000, 8, "parquet"), f"{_TEN_MEANS}.predict"),
]
