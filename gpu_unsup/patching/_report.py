"""Counting what ran where."""

import atexit
import json
import os
import shutil
import tempfile
import threading
from collections import Counter
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from gpu_unsup.patching import _settings

_LONGEST_REASON = 200
# Each thread counts apart, since a lock could be held at the moment of a fork.
_counts: Counter[tuple[int, str, str, str]] = Counter()


class Calls(NamedTuple):
    """Calls of one method or function that ran in one place.

    Attributes
    ----------
    name : str
        Such as "KMeans.fit" or "silhouette_score".
    ran_on : str
        "gpu_unsup", followed for a fit by its device; "scikit-learn"; or "umap-learn".
    reason : str
        Why they fell back. Empty if they did not.
    n_calls : int
    """

    name: str
    ran_on: str
    reason: str
    n_calls: int


class Report(tuple[Calls, ...]):
    """A tuple of `Calls`, which prints as a table."""

    def __repr__(self) -> str:
        if not self:
            return (
                "gpu_unsup: nothing that it replaces was called. Names imported before the patch "
                "stay the originals."
            )
        name_width = max(len(calls.name) for calls in self)
        place_width = max(len(calls.ran_on) for calls in self)
        lines = (
            f"{n_calls:>7,} x {name:<{name_width}}  {ran_on:<{place_width}}  {reason}".rstrip()
            for name, ran_on, reason, n_calls in self
        )
        return "\n".join(["gpu_unsup: what ran where", *lines])


def patch_report() -> Report:
    """What has run where since `patch_sklearn`, and why anything fell back.

    Calls in worker processes that started under the patch are included. Calls that raised are not.

    Returns
    -------
    Report
    """
    totals: Counter[tuple[str, ...]] = Counter()
    for key, count in _counts.copy().items():
        totals[key[1:]] += count
    for path in _workers_files():
        whole_lines = path.read_text(encoding="ascii").split("\n")[:-1]
        totals.update(tuple(json.loads(line)) for line in whole_lines)
    return Report(Calls._make((*key, count)) for key, count in totals.items())


def record(name: str, ran_on: str, reason: str = "") -> None:
    key = (name, ran_on, " ".join(reason.split())[:_LONGEST_REASON])
    settings = _settings.current()
    if settings is None or settings.owner == os.getpid():
        _counts[threading.get_ident(), *key] += 1
        return
    # At once, since workers are often killed. One may also outlive its owner and the folder.
    path = Path(settings.folder, f"{os.getpid()}-{threading.get_ident()}")
    with suppress(OSError), path.open("a", encoding="ascii") as file:
        file.write(json.dumps(key) + "\n")


def start_afresh() -> None:
    _counts.clear()
    for path in _workers_files():
        path.unlink()


@cache
def folder_of(owner: int) -> str:
    folder = tempfile.mkdtemp(prefix="gpu_unsup-")
    atexit.register(_remove, folder, owner)
    return folder


def _workers_files() -> list[Path]:
    return sorted(Path(folder_of(os.getpid())).glob("*"))


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # A forked child inherits the exit handlers.
        shutil.rmtree(folder, ignore_errors=True)
