"""What a command tells the user: lines as it goes, or one JSON object at the end."""

import json
import math
import os
import sys
from typing import Any


class Report:
    def __init__(self, *, as_json: bool) -> None:
        self.as_json = as_json
        self._facts: dict[str, Any] = {"notes": [], "warnings": []}

    def say(self, *lines: str, **facts: Any) -> None:
        """`facts` are what `lines` say, for programs."""
        self._facts |= facts
        if lines and not self.as_json:
            _print("\n".join(lines))

    def note(self, *lines: str) -> None:
        """What was assumed, passed over or noticed, which JSON carries as text."""
        self._facts["notes"] += lines
        self.say(*lines)

    def keep_warning(self, message: str) -> None:
        self._facts["warnings"].append(message)

    def finish(self) -> None:
        if self.as_json:
            _print(json.dumps(_plain(self._facts), indent=2))


def _print(text: str) -> None:
    try:
        print(text, flush=True)
    except BrokenPipeError:  # The reader, such as `head`, has left. The files are still wanted.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _plain(value: Any) -> Any:
    """`value` in JSON's types, which have no NaN."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
