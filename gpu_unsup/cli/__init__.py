"""The `gpu-unsup` command.

A command is a module with `add_arguments(parser)` and `run(arguments)`; its docstring is its help.
It imports NumPy and the rest inside `run`, so that `--help` answers at once.
"""

import argparse
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

import gpu_unsup
from gpu_unsup.cli import cluster, demo, doctor

_COMMANDS = {"cluster": cluster, "demo": demo, "doctor": doctor}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        _say("error", f"{message} (see `{self.prog} --help`)")
        self.exit(2)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    arguments = _build_parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: _say("warning", message)
            _COMMANDS[arguments.command].run(arguments)
    except KeyboardInterrupt:
        _say("error", "interrupted")
        return 130
    except (ValueError, OSError, MemoryError, gpu_unsup.DeviceError) as error:
        _say("error", str(error) or type(error).__name__)
        return 1
    return 0


def _build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="gpu-unsup", description="Cluster data on the CPU or a CUDA GPU.")
    parser.add_argument("--version", action="version", version=gpu_unsup.__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in _COMMANDS.items():
        summary = module.__doc__
        module.add_arguments(commands.add_parser(name, help=summary, description=summary))
    return parser


def _say(level: str, message: object) -> None:
    print(f"gpu-unsup: {level}:", *str(message).splitlines(), file=sys.stderr)
