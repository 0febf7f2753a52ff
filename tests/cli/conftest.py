import shutil
import subprocess
import sysconfig
from typing import NamedTuple

import pytest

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
def installed():
    """Runs the command that pip installed."""
    command = shutil.which("gpu-unsup", path=sysconfig.get_path("scripts"))
    assert command, "Install the package first: pip install -e '.[cli]'"

    def run(*arguments):
        done = subprocess.run([command, *arguments], capture_output=True, text=True, check=False)
        return Result(done.returncode, done.stdout, done.stderr)

    return run
