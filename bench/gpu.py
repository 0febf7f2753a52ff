"""Test and time a real GPU within a deadline, and write a results file that names the card.

Runs from a checkout with plain `python bench/gpu.py`, on Linux. It installs nothing and uses no
network.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from typing import Any, NamedTuple
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[1]

_PROBES = "tests/kernels/cuda/test_probes.py"
_MODULES = (
    "array_api_compat",
    "numba",
    "pytest",
    "pytest_benchmark",
    "xdist",
    "sklearn",
    "tqdm",
    "platformdirs",
)
_GRACE_SECONDS = 10  # For pytest to write its reports after an interrupt.


class Step(NamedTuple):
    name: str
    pytest_arguments: list[str]
    share: float  # Of the time that is left when it starts.
    wrapper: tuple[str, ...] = ()


def main(argv: list[str] | None = None) -> int:
    started = monotonic()
    options = parse(argv)
    if problem := _missing_tool(options):
        sys.exit(problem)

    from gpu_unsup import DeviceError, diagnostics

    try:
        card = "none (a rehearsal)" if options.rehearse else describe_card()
    except DeviceError as error:
        sys.exit(f"This script needs a CUDA GPU. {error}")

    options.out.mkdir(parents=True, exist_ok=True)
    path = options.out / ("sanitizer.json" if options.sanitize else "gpu.json")
    steps = sanitizer_steps(options) if options.sanitize else timed_steps(options)
    results: dict[str, Any] = {
        "card": card,
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": diagnostics.library_versions(),
        "steps": {step.name: {"status": "not run"} for step in steps},
    }
    print(f"Card: {card}", flush=True)
    for step in steps:
        path.write_text(json.dumps(results, indent=2))  # It must outlive a killed run.
        seconds = step.share * (started + options.seconds - monotonic()) - _GRACE_SECONDS
        if seconds > 0:
            results["steps"][step.name] = run_step(step, seconds, options.out)
    path.write_text(json.dumps(results, indent=2))

    statuses = {name: result["status"] for name, result in results["steps"].items()}
    print(*(f"{name}: {status}" for name, status in statuses.items()), f"Wrote {path}", sep="\n")
    return int(set(statuses.values()) != {"passed"})


def describe_card() -> str:
    from gpu_unsup._core.cuda import open_gpu

    return open_gpu().description


def run_step(step: Step, seconds: float, out: Path) -> dict[str, Any]:
    """Run pytest for at most `seconds`, logging to `out`, and say what it got done."""
    print(f"Running {step.name}, for at most {seconds:.0f} s", flush=True)
    # A shell starts background jobs with interrupts ignored, and pytest would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    started, log = monotonic(), out / f"{step.name}.log"
    with TemporaryDirectory() as scratch, log.open("w") as output:
        report = Path(scratch, "report.xml")
        command = [*step.wrapper, sys.executable, "-u", "-m", "pytest", "-v", "-rP", "--tb=short"]
        with subprocess.Popen(
            [*command, f"--junitxml={report}", *step.pytest_arguments],
            cwd=ROOT,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # So that one signal reaches its workers too.
        ) as process:
            try:
                status = "failed" if process.wait(seconds) else "passed"
            except subprocess.TimeoutExpired:
                status = "out of time"
            finally:
                _stop(process)
        tests = _read_report(report)
    if status == "passed" and not tests["passed"]:
        status = "ran nothing"
    print(*log.read_text(errors="replace").splitlines()[-15:], sep="\n", flush=True)
    return {"status": status, "seconds": round(monotonic() - started, 1), **tests}


def _stop(process: subprocess.Popen) -> None:
    """Interrupt what is still running, which lets pytest report, and then kill it."""
    for stop, patience in (signal.SIGINT, _GRACE_SECONDS), (signal.SIGKILL, 0):
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, stop)
            process.wait(patience)


def _read_report(path: Path) -> dict[str, Any]:
    tests: dict[str, Any] = {"passed": 0, "skipped": 0, "failed": []}
    with suppress(FileNotFoundError, ElementTree.ParseError):  # Killed first; the log remains.
        for test in ElementTree.parse(path).iterfind(".//testcase[@name]"):
            if test.find("failure") is not None or test.find("error") is not None:
                tests["failed"].append(f"{test.get('classname')}.{test.get('name')}")
            else:
                tests["passed" if test.find("skipped") is None else "skipped"] += 1
    return tests


def timed_steps(options: argparse.Namespace) -> list[Step]:
    bench = ["bench", "--gpu", f"--benchmark-json={options.out / 'benchmarks.json'}"]
    if options.rehearse:
        bench += ["--rehearse", "--max-rows=2000"]
    # Compiling takes most of the suite's time, and is the host's work.
    workers = ["-n", str(min(12, os.cpu_count() or 1)), "-p", "no:benchmark"]
    suite = ["tests", f"--ignore={_PROBES}", *_selection(options), *workers]
    return [
        Step("probes", [_PROBES, *_selection(options)], 0.2),
        Step("suite", suite, 0.3),
        Step("benchmarks", [*bench, "-k", options.k], 1),
    ]


def sanitizer_steps(options: argparse.Namespace) -> list[Step]:
    tests = ["tests/kernels", "-p", "bench.unpooled", *_selection(options)]

    def step(tool: str, share: float) -> Step:
        # Tests provoke API errors on purpose, by asking for more memory than the card has.
        flags = f"--tool={tool}", "--error-exitcode=1", "--report-api-errors=no"
        return Step(tool, tests, share, ("compute-sanitizer", *flags))

    return [step("memcheck", 0.4), step("racecheck", 1)]


def _selection(options: argparse.Namespace) -> list[str]:
    # A test file that cannot be imported here fails the step, but does not stop the others.
    marker = "emulated" if options.rehearse else "cuda"
    return ["-m", marker, "-k", options.k, "--continue-on-collection-errors"]


def _missing_tool(options: argparse.Namespace) -> str | None:
    if missing := [name for name in _MODULES if find_spec(name) is None]:
        return f"This script needs Python modules that are not installed: {', '.join(missing)}."
    if options.sanitize and shutil.which("compute-sanitizer") is None:
        return "compute-sanitizer is not on the PATH. It comes with the CUDA toolkit."
    return None


def parse(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--out",
        type=lambda folder: Path(folder).resolve(),
        default=ROOT / "bench" / "results",
        help="the folder for results and logs (default: bench/results)",
    )
    parser.add_argument("--seconds", type=float, default=900, help="the deadline (default: 900)")
    parser.add_argument("-k", default="", help="narrow every step, as with pytest's -k")
    parser.add_argument(
        "--sanitize", action="store_true", help="run compute-sanitizer's memcheck and racecheck"
    )
    parser.add_argument(
        "--rehearse", action="store_true", help="try the script without a card, in the emulator"
    )
    return parser.parse_args(argv)


if __name__ == "__main__":
    sys.path[0] = str(ROOT)
    sys.exit(main())
