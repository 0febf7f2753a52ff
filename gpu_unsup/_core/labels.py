"""The one intake of cluster labels."""

import math
import numbers
from collections import defaultdict
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from gpu_unsup._core import cuda
from gpu_unsup._core.blocks import row_blocks
from gpu_unsup._core.device import CPU, Array, Device, move
from gpu_unsup._core.errors import warn
from gpu_unsup._core.foreign import unwrapped

_BLOCK = 2**16  # Labels at a time, so that temporaries stay in cache.
_MISSING = (
    "{} has a missing or infinite label in row {}. Drop each row that contains NaN, None or "
    "infinity, or give it a label."
)


class Labels(NamedTuple):
    codes: Array  # int32 of shape (n,), which number the distinct labels in ascending order
    n_distinct: int


def take_in_labels(
    labels: Any, device: Device, *, n_rows: int | None = None, name: str = "labels"
) -> Labels:
    """Number any integers or strings, on `device`, which must be current.

    A GPU array is numbered where it lies, and the host waits.
    """
    home = cuda.gpu_holding(labels := unwrapped(labels)) or CPU
    with home.active():
        values = _host_array(labels, name) if home is CPU else home.adopt(labels)
        shape = tuple(values.shape)
        if not shape or shape[1:] not in ((), (1,)):
            raise ValueError(f"{name} must be 1D: shape is {shape}. Give one label for each row.")
        if n_rows not in (None, shape[0]):
            raise ValueError(
                f"Found input variables with inconsistent numbers of samples: {[n_rows, shape[0]]}."
                f" {name} has {shape[0]:,} labels for {n_rows:,} rows. Give one label for each row."
            )
        values = home.xp.reshape(values, shape[:1])
        if shape[0] == 0:
            return Labels(device.empty(0, device.xp.int32), 0)
        if home is CPU and values.dtype.kind not in "biufc":
            numbered = _by_hashing(values, name)
        else:
            numbered = _from_numbers(values, home, name)
    return numbered._replace(codes=move(numbered.codes, home, device))


def distinct_labels(labels: Any, numbered: Labels) -> np.ndarray:
    """The label that each code stands for. Both arguments are on the host."""
    members = np.empty(numbered.n_distinct, np.intp)
    members[numbered.codes] = np.arange(len(numbered.codes))
    return _host_array(labels, "labels").ravel()[members]


def check_scorable(labels: Labels) -> None:
    """Scores that compare distances within clusters and between them need some of each."""
    if not 1 < labels.n_distinct < labels.codes.shape[0]:
        raise ValueError(
            f"Number of labels is {labels.n_distinct}. Valid values are 2 to n_samples - 1 "
            "(inclusive): the score needs two clusters, and a cluster with two rows."
        )


def tally(codes: Array, n_possible: int, device: Device) -> tuple[np.ndarray, np.ndarray]:
    """The integers in [0, n_possible) that occur in `codes`, and how often; both on the host."""
    if device is not CPU or n_possible > len(codes):
        present, counts = device.xp.unique_counts(codes)
        return device.read(present), device.read(counts)
    counts = np.zeros(n_possible, np.int64)
    for start, stop in row_blocks(len(codes), max(_BLOCK, 16 * n_possible)):
        counts += np.bincount(codes[start:stop], minlength=n_possible)
    present = np.flatnonzero(counts)
    return present, counts[present]


def _host_array(labels: Any, name: str) -> np.ndarray:
    if np.ma.is_masked(labels):
        raise ValueError(_MISSING.format(name, np.argmax(labels.mask)))
    if isinstance(labels, list | tuple) and labels and isinstance(labels[0], str):
        return np.asarray(labels, dtype=object)
    values = np.asarray(labels)
    if isinstance(labels, list | tuple) and values.dtype.kind not in "biu":
        # NumPy has made text of numbers that stand among text, and floats of huge integers.
        return np.asarray(labels, dtype=object)
    return values


def _from_numbers(values: Array, device: Device, name: str) -> Labels:
    xp = device.xp
    if xp.isdtype(values.dtype, "complex floating"):
        raise ValueError(f"{name} is complex. Labels must be integers or strings.")
    if xp.isdtype(values.dtype, "real floating"):
        is_finite = xp.isfinite(values)
        if not device.read(xp.all(is_finite)):
            raise ValueError(_MISSING.format(name, np.argmin(device.read(is_finite))))
        if device.read(xp.any(values != xp.round(values))):
            _warn_of_fractions(name)
            return _by_sorting(values, device)
    if device is CPU:
        low, high = int(values.min()), int(values.max())
        if high - low < 4 * len(values) and abs(low) < 2**62:
            return _by_lookup(values, low, high)
    return _by_sorting(values, device)


def _by_sorting(values: Array, device: Device) -> Labels:
    distinct, codes = device.xp.unique_inverse(values)
    return Labels(device.xp.astype(codes, device.xp.int32), distinct.shape[0])


def _by_lookup(values: np.ndarray, low: int, high: int) -> Labels:
    """Whole numbers within a short range need no sort."""
    blocks = [slice(*block) for block in row_blocks(len(values), _BLOCK)]
    occurs, codes = np.zeros(high - low + 1, bool), np.empty(len(values), np.int32)
    for block in blocks:
        codes[block] = offsets = values[block].astype(np.int64, copy=False) - low
        occurs[offsets] = True
    if occurs.all():
        return Labels(codes, len(occurs))
    ranks = np.cumsum(occurs, dtype=np.int32) - 1
    for block in blocks:
        codes[block] = ranks.take(values[block].astype(np.int64, copy=False) - low)
    return Labels(codes, int(ranks[-1]) + 1)


def _by_hashing(values: np.ndarray, name: str) -> Labels:
    """Comparing strings is slow, so only the distinct ones are sorted."""
    arrivals: dict[Any, int] = defaultdict(count().__next__)
    codes = np.empty(len(values), np.int32)
    try:
        for start, stop in row_blocks(len(values), _BLOCK):
            codes[start:stop] = list(map(arrivals.__getitem__, values[start:stop].tolist()))
        distinct = list(arrivals)
        for arrival, label in enumerate(distinct):
            if _is_missing(label):
                raise ValueError(_MISSING.format(name, np.argmax(codes == arrival)))
        order = sorted(range(len(distinct)), key=distinct.__getitem__)
    except TypeError as error:
        types = " and ".join(sorted({type(label).__name__ for label in values}))
        raise ValueError(
            f"{name} holds values of type {types}. Labels must be all numbers or all strings."
        ) from error
    if any(isinstance(label, float) and not label.is_integer() for label in distinct):
        _warn_of_fractions(name)
    return Labels(np.argsort(order).astype(np.int32).take(codes), len(distinct))


def _is_missing(label: Any) -> bool:
    if isinstance(label, str | numbers.Integral):
        return False
    if isinstance(label, numbers.Real):
        return not math.isfinite(label)
    return label is None or str(label) in ("<NA>", "NaT")


def _warn_of_fractions(name: str) -> None:
    warn(
        f"{name} has continuous values where discrete labels are expected. Each distinct value "
        "counts as a cluster.",
        UserWarning,
    )
