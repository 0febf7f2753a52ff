"""Columns that would probably spoil a fit. They are pointed out, and never dropped."""

import re
import shlex
from argparse import Namespace

import numpy as np

from gpu_unsup.cli.wording import listing
from gpu_unsup.cli.work.inputs import Input
from gpu_unsup.cli.work.scores import sample_of

_ID_NAME = r"(?i:(^|[\W_])(id|key|code|zip|zipcode|postcode|phone))$|[a-z](Id|ID)$"
_FEWEST_TO_JUDGE = 20  # Fewer measurements can well be distinct and in order by chance.
_SAMPLE_VALUES = 2**20
_DROWNING = 10


def notice_columns(arguments: Namespace, data: Input) -> list[str]:
    if data.recipe.units:
        return []
    names, X, notes = data.rows.names, data.X, []
    if data.rows.sources == names and not arguments.columns:  # A table, and no list in use.
        ids = [name for name, column in zip(names, X.T, strict=True) if _is_like_id(name, column)]
        if ids:
            notes.append(
                f"Note: the numbers in {listing(ids)} look like ids. "
                f"If they measure nothing, pass --exclude {shlex.join(ids[:12])}."
            )
    if not arguments.scale:
        notes += _drowning(names, X[sample_of(len(X), max(100, _SAMPLE_VALUES // X.shape[1]))])
    return notes


def _is_like_id(name: str, column: np.ndarray) -> bool:
    if not all((part == np.trunc(part)).all() for part in (column[:100], column)):
        return False
    if re.search(_ID_NAME, name):
        return True
    if len(column) < _FEWEST_TO_JUDGE:
        return False
    if (np.diff(column) > 0).all():
        return True
    # Shuffled serial numbers: too close together for measurements never to repeat.
    span = np.ptp(column) + 1
    return len(column) <= span <= len(column) ** 2 / 20 and len(np.unique(column)) == len(column)


def _drowning(names: list[str], X: np.ndarray) -> list[str]:
    with np.errstate(over="ignore", invalid="ignore"):
        spreads = X.std(axis=0, dtype=np.float64)
        varying = spreads[(np.ptp(X.astype(np.float64), axis=0) > 0) & np.isfinite(spreads)]
    if len(varying) < 2:
        return []
    # Not the least: among many columns, such as pixels, a few nearly constant ones are harmless.
    narrow = np.quantile(varying, 1 / 3, method="lower")
    wide = [
        name for name, spread in zip(names, spreads, strict=True) if spread > _DROWNING * narrow
    ]
    if not wide or not narrow:
        return []
    return [
        f"Note: the spread of {listing(wide)} drowns other columns, at up to "
        f"{varying.max() / narrow:,.0f} times theirs. Pass --scale to weigh all alike."
    ]
