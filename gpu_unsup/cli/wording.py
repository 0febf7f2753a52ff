"""Pieces of messages."""

from collections.abc import Sequence

_LONGEST_LIST = 24


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listing(items: Sequence[str]) -> str:
    """`items` between commas, without the middle of a long list."""
    if len(items) > _LONGEST_LIST:
        items = [*items[:12], f"... {len(items) - 14:,} more ...", *items[-2:]]
    return ", ".join(items)


def excerpt(text: str) -> str:
    """The start of `text` in quotes, with control characters spelled out."""
    return repr(text if len(text) <= 60 else f"{text[:57]}...")
