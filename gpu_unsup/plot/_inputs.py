"""Results from any library and device, checked and brought to the host."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.colors import to_rgb
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from gpu_unsup._core.device import CPU
from gpu_unsup._core.errors import ParameterError
from gpu_unsup._core.intake import to_host
from gpu_unsup._core.labels import distinct_labels, take_in_labels
from gpu_unsup.plot._style import NOISE, colours, shortened


class Groups(NamedTuple):
    """Clusters in the order of their labels."""

    codes: np.ndarray  # Each row's cluster
    labels: np.ndarray
    is_noise: np.ndarray
    colours: np.ndarray

    def name(self, code: int) -> str:
        label = self.labels[code]
        if self.is_noise[code]:
            return "noise"
        return shortened(int(label) if isinstance(label, float) and label.is_integer() else label)


def groups_of(labels: Any, n_rows: int) -> Groups:
    labels = to_host(labels)
    codes, n_distinct = numbered = take_in_labels(labels, CPU, n_rows=n_rows)
    distinct = distinct_labels(labels, numbered)
    distinct = distinct.astype(str if distinct.dtype.kind in "mM" else object).astype(object)
    is_noise = distinct == -1
    # Cluster 3 has one colour in every plot, even where cluster 2 is absent.
    is_numbered = set(distinct[~is_noise]) <= set(range(n_distinct + 20))
    indices = distinct[~is_noise].astype(int) if is_numbered else np.arange((~is_noise).sum())
    rgb = np.tile(to_rgb(NOISE), (n_distinct, 1))
    rgb[~is_noise] = colours(indices)
    return Groups(codes, distinct, is_noise, rgb)


def host_floats(array: Any) -> np.ndarray:
    return np.asarray(to_host(array), np.float64)


def value_per_row(values: Any, name: str, source: str) -> np.ndarray:
    """The vector that the call `source` returns."""
    shape = np.shape(to_host(values))
    if len(shape) != 1 or shape == (0,):
        raise ValueError(
            f"{name} must hold one number for each row, as {source} returns; got shape {shape}."
        )
    return host_floats(values)


def refuse_rows(is_bad: np.ndarray, name: str, fault: str, remedy: str) -> None:
    if is_bad.any():
        raise ValueError(f"{name} has {fault} in row {is_bad.argmax()}. {remedy}")


def fitted(model: Any, attribute: str, kind: str) -> np.ndarray:
    """An array of a fitted model, which should be a `kind`."""
    if hasattr(model, "fit") and not isinstance(model, Pipeline):
        check_is_fitted(model)
    if not hasattr(model, attribute):
        hint = " Give that step alone, as in pipeline[-1]." if isinstance(model, Pipeline) else ""
        raise ParameterError(
            f"This plot needs a fitted {kind}, but {type(model).__name__} has no {attribute}.{hint}"
        )
    return host_floats(getattr(model, attribute))
