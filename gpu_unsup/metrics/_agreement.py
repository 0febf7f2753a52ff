"""Scores of how far two labellings of the same rows agree."""

from typing import Any

import numpy as np
from scipy.sparse import coo_array
from sklearn.utils import check_array

from gpu_unsup._algorithms.scores.contingency import (
    Contingency,
    adjusted_rand_index,
    contingency_of,
)
from gpu_unsup._algorithms.scores.information import (
    adjusted_mutual_information,
    mutual_information,
    normalized_mutual_information,
)
from gpu_unsup._core import parameters as allow
from gpu_unsup._core.device import CPU
from gpu_unsup._core.foreign import usable_gpu
from gpu_unsup._core.intake import to_host
from gpu_unsup._core.labels import take_in_labels
from gpu_unsup._core.placement import choose_device, or_on_the_cpu

_RULES = {"average_method": (allow.one_of("arithmetic", "geometric", "min", "max"),)}


@or_on_the_cpu
def adjusted_rand_score(labels_true: Any, labels_pred: Any, *, device: str | None = None) -> float:
    """The share of pairs of rows on which two labellings agree, corrected for chance.

    It is 1 for the same partition under any names, and about 0 for unrelated ones.

    Parameters
    ----------
    labels_true, labels_pred : array, list or series of shape (n_samples,)
        Any integers or strings.
    device : "auto", "cpu", "cuda", "cuda:N" or None, default=None
        Where the labels are counted. Under "auto" that is where they lie.

    Examples
    --------
    >>> adjusted_rand_score(["a", "a", "b", "b"], [7, 7, -1, -1])
    1.0
    >>> adjusted_rand_score([0, 0, 1, 1], [0, 1, 0, 1])
    -0.5
    """
    return adjusted_rand_index(_counted(labels_true, labels_pred, device))


@or_on_the_cpu
def mutual_info_score(
    labels_true: Any, labels_pred: Any, *, contingency: Any = None, device: str | None = None
) -> float:
    """What one labelling tells of the other, in nats.

    Parameters
    ----------
    labels_true, labels_pred, device
        As in `adjusted_rand_score`.
    contingency : array or sparse matrix of shape (n_true, n_pred), default=None
        The number of rows that each pair of clusters shares. If given, the labels are ignored.
    """
    if contingency is None:
        return mutual_information(_counted(labels_true, labels_pred, device))
    return mutual_information(_given(contingency))


@or_on_the_cpu
def normalized_mutual_info_score(
    labels_true: Any,
    labels_pred: Any,
    *,
    average_method: str = "arithmetic",
    device: str | None = None,
) -> float:
    """Mutual information over the labellings' average entropy: from 0 to 1.

    It rises with the number of clusters by chance alone; `adjusted_mutual_info_score` does not.

    Parameters
    ----------
    labels_true, labels_pred, device
        As in `adjusted_rand_score`.
    average_method : "arithmetic", "geometric", "min" or "max", default="arithmetic"
    """
    allow.check_parameters("normalized_mutual_info_score", locals(), _RULES)
    return normalized_mutual_information(_counted(labels_true, labels_pred, device), average_method)


@or_on_the_cpu
def adjusted_mutual_info_score(
    labels_true: Any,
    labels_pred: Any,
    *,
    average_method: str = "arithmetic",
    device: str | None = None,
) -> float:
    """Normalized mutual information, corrected so that unrelated labellings score about 0.

    Parameters
    ----------
    labels_true, labels_pred, device
        As in `adjusted_rand_score`.
    average_method : "arithmetic", "geometric", "min" or "max", default="arithmetic"
    """
    allow.check_parameters("adjusted_mutual_info_score", locals(), _RULES)
    return adjusted_mutual_information(_counted(labels_true, labels_pred, device), average_method)


def _counted(labels_true: Any, labels_pred: Any, option: str | None) -> Contingency:
    home = usable_gpu(labels_pred) or usable_gpu(labels_true) or CPU
    # Counting never repays a copy to a GPU, and launches none of this library's kernels.
    device = choose_device(option, home, operations=0, n_bytes=0, verify=lambda gpu: None)
    with device.active():
        true = take_in_labels(labels_true, device, name="labels_true")
        pred = take_in_labels(labels_pred, device, n_rows=true.codes.shape[0], name="labels_pred")
        return contingency_of(true, pred, device)


def _given(contingency: Any) -> Contingency:
    checked = check_array(to_host(contingency), accept_sparse="csr", input_name="contingency")
    cells = coo_array(checked, dtype=np.float64, copy=True)
    cells.sum_duplicates()
    cells.eliminate_zeros()
    if (cells.data < 0).any():
        raise ValueError("contingency has negative values. It must hold counts of rows.")
    return Contingency(cells.data, cells.row, cells.col)
