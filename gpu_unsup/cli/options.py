"""Options that several commands share."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from gpu_unsup.cli import values

MISSING_POLICIES = ("error", "skip", "median")
_NAME: dict[str, Any] = {"type": values.column_name, "metavar": "NAME"}
_NAMING = {
    "label_column": "the name of the column of labels (default: cluster)",
    "prefix": "the start of the coordinates' names (default: the method, as in pca1, pca2)",
    "color_by": "a column of categories that colours the picture, and is left out of the fit",
}


class UsageError(Exception):
    """Options that are each well formed, but do not go together."""


def flag(option: str) -> str:
    return "--" + option.replace("_", "-")


def refuse(arguments: Namespace, options: tuple[str, ...], reason: str) -> None:
    """Raise if any of `options` was given. `reason` follows its name."""
    for option in options:
        if getattr(arguments, option, None):
            raise UsageError(f"{flag(option)} {reason}")


def add_device_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--device", help="auto, cpu, cuda or cuda:N (default: GPU_UNSUP_DEVICE, or else auto)"
    )


def add_output_options(
    parser: ArgumentParser, result: str, *, naming: tuple[str, ...], saves: bool = True
) -> None:
    group = parser.add_argument_group("outputs")
    group.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="OUT",
        help=f"a .csv, .tsv or .parquet file for the rows and their {result}, "
        f"or .npy for the {result} alone",
    )
    group.add_argument(
        "--plot", type=Path, metavar="PICTURE", help="a .png, .jpg, .svg or .pdf file"
    )
    if saves:
        group.add_argument("--save", type=Path, metavar="MODEL", help="a file for `predict`")
    for option in naming:
        group.add_argument(flag(option), help=_NAMING[option], **_NAME)


def add_preparation_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("before the fit")
    group.add_argument("--scale", action="store_true", help="give every column the same spread")
    group.add_argument(
        "--pca",
        type=values.count_or_share,
        metavar="N",
        help="then keep N principal components, or a share of the variance such as 0.9",
    )


def add_place_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("places, measured along the globe")
    group.add_argument("--lat", help="the column of latitudes, in degrees", **_NAME)
    group.add_argument("--lon", help="the column of longitudes, in degrees", **_NAME)


def add_input_options(parser: ArgumentParser, *, usual_policy: str = "error") -> None:
    """The input file, and what `files.read_rows` needs to know of it."""
    parser.add_argument("file", type=Path, help="a .npy, .csv, .tsv, .txt or .parquet file")

    columns = parser.add_argument_group("columns of a table (default: every numeric one)")
    for name, meaning in ("--columns", "use only these"), ("--exclude", "do not use these"):
        columns.add_argument(name, nargs="+", action="extend", default=[], help=meaning, **_NAME)
    columns.add_argument(
        "--missing",
        choices=MISSING_POLICIES,
        help="for a row with a missing value: stop, leave it out of the fit, or take the column's "
        f"median (default: {usual_policy})",
    )

    text = parser.add_argument_group("CSV and TSV")
    for name, action, meaning in (
        ("--header", "store_true", "the first row holds names"),
        ("--no-header", "store_false", "the first row holds data"),
    ):
        text.add_argument(name, dest="header", action=action, default=None, help=meaning)
    text.add_argument(
        "--skip-lines",
        type=values.whole_number(0),
        default=0,
        metavar="N",
        help="pass over the first N lines, such as a title of several cells",
    )
    text.add_argument(
        "--delimiter",
        type=values.delimiter,
        help="one character, or 'tab' (default: the one that fits)",
    )
    text.add_argument("--decimal-comma", action="store_true", help="read 1,5 as 1.5")
    text.add_argument(
        "--encoding",
        type=values.encoding,
        default="utf-8-sig",
        help="such as cp1252 or utf-16 (default: UTF-8)",
    )
