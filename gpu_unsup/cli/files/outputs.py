"""The files that a command writes."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from os.path import realpath
from pathlib import Path

from gpu_unsup.cli import files
from gpu_unsup.cli.options import UsageError, flag
from gpu_unsup.cli.report import Report
from gpu_unsup.persistence import replacing

_PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


class Outputs(ExitStack):
    """Checks every path at the start. Each file then appears when it is whole, whatever follows."""

    def __init__(self, arguments: Namespace) -> None:
        super().__init__()
        self._paths = _given(arguments, "output", "plot", "save")
        self._drafts: dict[str, tuple[ExitStack, Path]] = {}
        if arguments.output:
            files.check_format(arguments.output)
        if arguments.plot:
            files.check_ending(arguments.plot, _PICTURES)
            files.require("matplotlib", "--plot")
        _check_distinct(self._paths, _given(arguments, "file", "model"))
        with ExitStack() as opened:
            for option, path in self._paths.items():
                own = opened.enter_context(ExitStack())
                self._drafts[option] = own, own.enter_context(replacing(path))
            self.push(opened.pop_all())

    @contextmanager
    def writing(self, option: str) -> Iterator[Path]:
        own, draft = self._drafts[option]
        with own:
            yield draft

    def announce(self, report: Report) -> None:
        written = {option: str(path) for option, path in self._paths.items()}
        line = f"Wrote {', '.join(written.values())}." if written else "To keep the rows, pass -o."
        report.say(line, **written)


def _given(arguments: Namespace, *options: str) -> dict[str, Path]:
    return {option: path for option in options if (path := vars(arguments).get(option))}


def _check_distinct(outputs: dict[str, Path], inputs: dict[str, Path]) -> None:
    for option, path in outputs.items():
        if any(_is_same(path, source) for source in inputs.values()):
            raise ValueError(
                f"{path} is an input, which is never overwritten. Change {flag(option)}."
            )
        for other in outputs.keys() - {option}:
            if _is_same(path, outputs[other]):
                raise UsageError(f"{flag(option)} and {flag(other)} both name {path}.")


def _is_same(one: Path, other: Path) -> bool:
    if one.exists() and other.exists():
        return one.samefile(other)
    if one.exists() or other.exists():
        return False
    # Before either exists, nothing tells whether the file system heeds case.
    return realpath(one).casefold() == realpath(other).casefold()
