"""Running a script or a module under the patch, as Python itself would run it."""

import argparse
import atexit
import builtins
import os
import pkgutil
import sys
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec, module_from_spec
from itertools import takewhile
from pathlib import Path
from types import CodeType, ModuleType, TracebackType
from typing import Any, NoReturn

from gpu_unsup.patching import patch_report, patch_sklearn

_PROGRAM = "python -m gpu_unsup"


def main() -> None:
    parser = argparse.ArgumentParser(
        prog=_PROGRAM,
        usage="%(prog)s [--no-fallback] [--quiet] (SCRIPT | -m MODULE) [ARGUMENT ...]",
        description="Run a scikit-learn or umap-learn script on gpu_unsup, without editing it.",
        epilog="To work on files without a script, see `gpu-unsup --help`.",
    )
    parser.add_argument(
        "--no-fallback", action="store_true", help="raise where the original would be used"
    )
    parser.add_argument("--quiet", action="store_true", help="print no report at exit")
    # Split by hand: argparse would read or drop some of the script's arguments, such as "--".
    own = list(takewhile(lambda word: word.startswith("-") and word != "-m", sys.argv[1:]))
    options, command = parser.parse_args(own), sys.argv[1 + len(own) :]
    if command in ([], ["-m"]):
        parser.error("name a script, or a module after -m")

    patch_sklearn(fallback=not options.no_fallback)
    if not options.quiet:
        atexit.register(_print_report, os.getpid())  # First in, so after the script's own.
    try:
        module, code = _load_module(*command[1:]) if command[0] == "-m" else _load_path(*command)
        vars(module).update(__name__="__main__", __builtins__=builtins)
        # For good, unlike runpy, as threads may outlast the code. The second name is the one that
        # spawned workers pickle under, and importing multiprocessing gave it to our own module.
        sys.modules["__main__"] = sys.modules["__mp_main__"] = module
        exec(code, vars(module))
    except BaseException as error:
        _hide_our_frames(error.__traceback__)
        raise


def _load_module(name: str, *arguments: str) -> tuple[ModuleType, CodeType]:
    sys.argv[:] = ["-m", *arguments]
    spec = find_spec(name)
    if spec and spec.submodule_search_locations is not None:
        spec = find_spec(name := f"{name}.__main__")
    if spec is None:
        _stop(f"No module named {name}", 1)
    sys.argv[0] = str(spec.origin)
    return _load(spec)


def _load_path(path: str, *arguments: str) -> tuple[ModuleType, CodeType]:
    sys.argv[:] = [path, *arguments]
    whole = os.path.join(os.getcwd(), path)
    if not sys.flags.safe_path:
        del sys.path[0]  # The working folder, which `-m` put there.
    if importer := pkgutil.get_importer(whole):  # A folder or a ZIP file.
        sys.path.insert(0, whole)
        spec = importer.find_spec("__main__")
        return _load(spec or _stop(f"can't find '__main__' module in {whole!r}", 1))
    try:
        source = Path(whole).read_bytes()
    except OSError as error:
        _stop(f"can't open file {whole!r}: {error.strerror}. See `{_PROGRAM} --help`.", 2)
    if not sys.flags.safe_path:
        sys.path.insert(0, os.path.dirname(os.path.realpath(whole)))
    module = ModuleType("__main__")
    loader = SourceFileLoader("__main__", whole)
    vars(module).update(__file__=whole, __cached__=None, __loader__=loader)
    return module, compile(source, whole, "exec", dont_inherit=True)


def _load(spec: Any) -> tuple[ModuleType, CodeType]:
    return module_from_spec(spec), spec.loader.get_code(spec.name)


def _stop(message: str, status: int) -> NoReturn:
    atexit.unregister(_print_report)
    print(f"{_PROGRAM}: {message}", file=sys.stderr)
    sys.exit(status)


def _hide_our_frames(trace: TracebackType | None) -> None:
    """Shorten the traceback, but leave the error and the exit status to the interpreter."""
    while trace and trace.tb_frame.f_globals is globals():
        trace = trace.tb_next
    show = sys.excepthook

    def show_shortened(kind: Any, error: BaseException, _: object) -> None:
        sys.excepthook = show
        show(kind, error.with_traceback(trace), trace)

    sys.excepthook = show_shortened


def _print_report(owner: int) -> None:
    if os.getpid() == owner and sys.__stderr__ and not sys.__stderr__.closed:
        print(patch_report(), file=sys.__stderr__)
