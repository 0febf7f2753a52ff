"""The benchmarks' options, and their additions to pytest-benchmark's report and JSON."""

import os
from collections.abc import Callable, Iterator
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from bench.case import Settings
from bench.report import compare, summary
from bench.worker import Field
from gpu_unsup.timing import Outcome, markdown

OUTCOMES = pytest.StashKey[list[Outcome]]()

_OPTIONS = Settings._fields[:-1]
_PEERS = (
    "faiss",
    "scikit-learn-intelex",
    "gmmx",
    "jax",
    "cuml",
    "flash",
    "torch",
    "dbscan",
    "fastcluster",
    "fast_hdbscan",
    "fast-hdbscan",
    "kmedoids",
    "pynndescent",
    "quitefastmst",
    "rinnd",
    "tsne",
    "umap-learn",
)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("gpu_unsup benchmarks")
    group.addoption(
        "--fashion-mnist",
        type=Path,
        default=Path("/usr/share/datasets/fashion-mnist"),
        help="the folder with its idx3-ubyte.gz files (default: where Debian installs them)",
    )
    group.addoption("--max-rows", type=int, help="shrink the data, to try a case quickly")
    group.addoption(
        "--reshape", type=int, default=0, help="the seed of other shapes and data for the grid"
    )
    group.addoption("--device", default="cpu", help="where the grid runs ours (default: cpu)")
    group.addoption("--gpu", action="store_true", help="run the GPU cases instead of the CPU's")
    group.addoption("--rehearse", action="store_true", help="run the GPU cases on the CPU")


def pytest_configure(config: pytest.Config) -> None:
    config.stash[OUTCOMES] = []
    config.option.benchmark_quiet = True  # Its table for each case would bury the ratios.


@pytest.fixture(scope="session")
def settings(pytestconfig: pytest.Config) -> Iterator[Settings]:
    with TemporaryDirectory() as folder:
        yield Settings(*map(pytestconfig.getoption, _OPTIONS), kept_data=Path(folder))


@pytest.fixture(scope="session")
def field() -> Iterator[Field]:
    with Field() as workers:
        yield workers


@pytest.fixture
def announce(pytestconfig: pytest.Config, capsys: pytest.CaptureFixture) -> Callable[[str], None]:
    """Under -v, prints beside the test's name at once, so that a killed run leaves its times."""

    def say(text: str) -> None:
        if pytestconfig.get_verbosity() > 0:
            with capsys.disabled():
                print(text, end=" ", flush=True)

    return say


@pytest.fixture
def outcomes(pytestconfig: pytest.Config) -> list[Outcome]:
    return pytestconfig.stash[OUTCOMES]


def pytest_benchmark_update_machine_info(machine_info: dict) -> None:
    from gpu_unsup import diagnostics

    peers = {d.name: d.version for d in metadata.distributions() if d.name.startswith(_PEERS)}
    machine_info["versions"] = diagnostics.library_versions() | peers
    machine_info["cpu_path"] = diagnostics.describe_cpu()
    machine_info["thread_settings"] = {
        name: value for name, value in os.environ.items() if name.endswith("_NUM_THREADS")
    }


def pytest_benchmark_update_json(config: pytest.Config, output_json: dict) -> None:
    output_json["settings"] = {name: str(config.getoption(name)) for name in _OPTIONS}
    output_json["outcomes"] = [asdict(outcome) for outcome in config.stash[OUTCOMES]]
    output_json["ratios"] = compare(config.stash[OUTCOMES])
    if config.getoption("gpu") and not config.getoption("rehearse"):
        from bench.gpu import describe_card

        output_json["machine_info"]["gpu"] = describe_card()


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    config = terminalreporter.config
    if not config.stash[OUTCOMES]:
        return
    terminalreporter.section("the fastest peer's time over ours")
    for line in *markdown(compare(config.stash[OUTCOMES])), "", summary(config.stash[OUTCOMES]):
        terminalreporter.line(line)
    for outcome in config.stash[OUTCOMES]:
        if outcome.detail:
            terminalreporter.line(f"{outcome.case}, {outcome.contestant}: {outcome.detail}")
    if config.getoption("max_rows") or config.getoption("rehearse"):
        terminalreporter.line("A trial run: these times say nothing about the targets.")
