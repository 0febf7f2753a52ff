"""The one intake of cluster labels."""

from typing import Any, NamedTuple

import numpy as np

from gpu_unsup._core.device import Array, Device
from gpu_unsup._core.intake import to_host


class Labels(NamedTuple):
    codes: Array  # int32 of shape (n,), which number the distinct labels in ascending order
    n_distinct: int


def take_in_labels(
    labels: Any, device: Device, *, n_rows: int | None = None, name: str = "labels"
) -> Labels:
    """Number any integers or strings, on `device`, which must be current."""
    distinct, codes = np.unique(np.asarray(to_host(labels)), return_inverse=True)
    if codes.ndim != 1 or n_rows not in (None, len(codes)):
        raise ValueError(f"{name} has shape {codes.shape}; give one label for each row.")
    return Labels(device.put(codes.astype(np.int32)), len(distinct))
