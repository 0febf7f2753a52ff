"""The `gpu-unsup` command.

A command is a module with `add_arguments(parser)` and `run(arguments, report)`; its docstring is
its help. It imports NumPy and the rest inside `run`, so that `--help` answers at once.
"""

import argparse
import io
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

import gpu_unsup
from gpu_unsup.cli import bench, cluster, demo, doctor, predict, reduce
from gpu_unsup.cli.options import UsageError
from gpu_unsup.cli.process import streamline
from gpu_unsup.cli.report import Report

_COMMANDS = {
    "cluster": cluster,
    "reduce": reduce,
    "predict": predict,
    "bench": bench,
    "demo": demo,
    "doctor": doctor,
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        _say("error", f"{message} (see `{self.prog} --help`)")
        self.exit(2)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Without `argv`, the process is its own."""
    if argv is None:
        streamline()
    arguments = _build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # The summary quotes the user's text.
        sys.stdout.reconfigure(errors="backslashreplace")
    report = Report(as_json=arguments.json)

    def warn(message: object, *_: object) -> None:
        _say("warning", message)
        report.keep_warning(str(message))

    try:
        with warnings.catch_warnings():
            warnings.showwarning = warn  # type: ignore[assignment]
            failure = _COMMANDS[arguments.command].run(arguments, report)
    except KeyboardInterrupt:
        _say("error", "interrupted")
        return 130
    except UsageError as error:
        _say("error", error)
        return 2
    except (ValueError, OSError, MemoryError, gpu_unsup.DeviceError) as error:
        _say("error", str(error) or type(error).__name__)
        return 1
    report.finish()
    if failure:  # The command ran to its end, and what it checked was wrong.
        _say("error", failure)
    return 1 if failure else 0


def _build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="gpu-unsup", description="Cluster and map tables on the CPU or a CUDA GPU."
    )
    parser.add_argument("--version", action="version", version=gpu_unsup.__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in _COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        command.add_argument("--json", action="store_true", help="print the summary as JSON")
        module.add_arguments(command)
    return parser


def _say(level: str, message: object) -> None:
    print(f"gpu-unsup: {level}:", *str(message).splitlines(), file=sys.stderr)
