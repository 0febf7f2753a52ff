"""The patch's settings. They live in the environment, where worker processes find them too."""

import json
import os
from typing import NamedTuple

_VARIABLE = "GPU_UNSUP_PATCH"


class Settings(NamedTuple):
    fallback: bool
    owner: int  # The process that made the patch.
    folder: str  # Where other processes leave their part of the report.


def current() -> Settings | None:
    text = os.environ.get(_VARIABLE)
    return Settings(*json.loads(text)) if text else None


def publish(settings: Settings | None) -> None:
    if settings is None:
        os.environ.pop(_VARIABLE, None)
    else:
        os.environ[_VARIABLE] = json.dumps(settings)


def may_fall_back() -> bool:
    settings = current()
    return settings is None or settings.fallback
