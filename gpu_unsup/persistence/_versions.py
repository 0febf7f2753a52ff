"""The format's version, and the steps that bring older files up to it."""

from collections.abc import Callable
from typing import Any

# Step i edits, in place, one estimator's entry of version i + 1 into that of version i + 2.
# The entry is as in model.json, with the arrays read in. Released steps never change.
MIGRATIONS: list[Callable[[dict[str, Any]], None]] = []


def current_version() -> int:
    return len(MIGRATIONS) + 1


def migrate(entry: dict[str, Any], version: int) -> None:
    for step in MIGRATIONS[version - 1 :]:
        step(entry)
