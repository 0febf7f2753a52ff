"""Options that several commands share."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path


def whole_number(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) <= most):
            raise ArgumentTypeError(f"{text!r} is not a whole number from {least} to {most}")
        return int(text)

    return parse


def add_device_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--device", help="auto, cpu, cuda or cuda:N (default: GPU_UNSUP_DEVICE, or else auto)"
    )


def add_input_options(parser: ArgumentParser) -> None:
    """The input file, and what `files.read_rows` needs to know of it."""
    parser.add_argument("file", type=Path, help="a .npy, .csv, .tsv, .txt or .parquet file")

    columns = parser.add_argument_group("columns of a table (default: every numeric one)")
    for flag, meaning in ("--columns", "use only these"), ("--exclude", "do not use these"):
        columns.add_argument(
            flag, nargs="+", action="extend", default=[], metavar="NAME", help=meaning
        )

    text = parser.add_argument_group("CSV and TSV")
    for flag, action, meaning in (
        ("--header", "store_true", "the first row holds names"),
        ("--no-header", "store_false", "the first row holds data"),
    ):
        text.add_argument(flag, dest="header", action=action, default=None, help=meaning)
    text.add_argument(
        "--delimiter", type=_delimiter, help="one character, or 'tab' (default: the one that fits)"
    )
    text.add_argument("--decimal-comma", action="store_true", help="read 1,5 as 1.5")
    text.add_argument(
        "--encoding",
        type=_encoding,
        default="utf-8-sig",
        help="such as cp1252 or utf-16 (default: UTF-8)",
    )


def _delimiter(text: str) -> str:
    if text in ("tab", r"\t"):
        return "\t"
    if len(text) != 1 or not text.isascii() or text in '"\r\n':
        raise ArgumentTypeError(f"{text!r} cannot separate fields")
    return text


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ArgumentTypeError(f"{name!r} is not a text encoding") from None
    return name
