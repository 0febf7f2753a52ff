import json
import shlex
import shutil
import subprocess
import sysconfig
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs

from gpu_unsup.cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def refusal(self):
        """The message of a run that must have failed with one line."""
        assert self.status != 0
        [line] = self.err.splitlines()
        assert line.startswith("gpu-unsup: error: ")
        return line

    @property
    def facts(self):
        """What a successful run with --json printed."""
        assert (self.status, self.err) == (0, "")
        return json.loads(self.out, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GPU_UNSUP_DEVICE", raising=False)


@pytest.fixture
def cli(capsys):
    """Runs the command in this process."""

    def run(*arguments):
        try:
            status = main(arguments)
        except SystemExit as stop:
            status = stop.code
        return Result(status, *capsys.readouterr())

    return run


@pytest.fixture
def run(cli):
    """The same, from a command line."""
    return lambda line: cli(*shlex.split(line))


@pytest.fixture
def shops():
    """Writes shops.csv, whose `kind` tells three clumps apart, and returns its table."""
    X, clumps = make_blobs(90, centers=[[0, 0, 9], [9, 0, 0], [0, 9, 0]], random_state=0)
    table = pd.DataFrame(X.round(3), columns=["a", "b", "c"])
    table.insert(0, "kind", np.array(["inn", "mall", "stall"])[clumps])
    table.to_csv("shops.csv", index=False)
    return table


@pytest.fixture
def installed():
    """Runs the command that pip installed."""
    command = shutil.which("gpu-unsup", path=sysconfig.get_path("scripts"))
    assert command, "Install the package first: pip install -e '.[cli]'"

    def run(*arguments):
        done = subprocess.run([command, *arguments], capture_output=True, text=True, check=False)
        return Result(done.returncode, done.stdout, done.stderr)

    return run
