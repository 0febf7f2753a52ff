"""The values that options take, from their text."""

import math
import re
from argparse import ArgumentTypeError
from collections.abc import Callable
from typing import Any, NamedTuple

AUTO = "auto"
METRES = {"m": 1.0, "km": 1000.0, "mi": 1609.344}


class Distance(NamedTuple):
    amount: float
    unit: str  # One of `METRES`, or "" for the columns' own.


def whole_number(least: int, most: int = 2**31 - 1) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) <= most):
            raise ArgumentTypeError(f"{text!r} is not a whole number from {least} to {most}")
        return int(text)

    return parse


def or_auto(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    return lambda text: AUTO if text == AUTO else parse(text)


def not_negative(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise ArgumentTypeError(f"{text!r} is not a number from 0 up")
    return number


def positive(text: str) -> float:
    if not (number := not_negative(text)):
        raise ArgumentTypeError(f"{text!r} is not above 0")
    return number


def count_or_share(text: str) -> float:
    if text.isdecimal():
        return whole_number(1)(text)
    if positive(text) >= 1:
        raise ArgumentTypeError(f"{text!r} is neither a whole number nor a share below 1")
    return float(text)


def distance(text: str) -> Distance:
    parts = re.fullmatch(r"(.*[\d.])\s*([a-z]*)", text.lower())
    if not parts or parts[2] not in ("", *METRES):
        raise ArgumentTypeError(f"{text!r} is not a distance such as 0.3, 250m, 5km or 2mi")
    return Distance(positive(parts[1]), parts[2])


def column_name(text: str) -> str:
    """As it is typed and shown: on one line, though a spreadsheet's header may wrap."""
    return " ".join(text.split())


def delimiter(text: str) -> str:
    if text in ("tab", r"\t"):
        return "\t"
    if len(text) != 1 or not text.isascii() or text in '"\r\n':
        raise ArgumentTypeError(f"{text!r} cannot separate fields")
    return text


def encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ArgumentTypeError(f"{name!r} is not a text encoding") from None
    return name
