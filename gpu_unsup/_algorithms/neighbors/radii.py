"""A radius for each query."""

import numpy as np

from gpu_unsup._algorithms.neighbors.lists import chosen_entries, joined
from gpu_unsup._algorithms.neighbors.scan import Search
from gpu_unsup._core.matrix import Csr
from gpu_unsup.kernels.lists import Lists, line_of_each_entry
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.take import take_rows

_CLASSES_PER_DOUBLING = 4


def classes_of(radii: np.ndarray) -> list[np.ndarray]:
    """The queries in sets of like radius, so that a few large radii cost only their share."""
    with np.errstate(divide="ignore"):
        classes = np.ceil(_CLASSES_PER_DOUBLING * np.log2(radii))
    order = np.argsort(classes, kind="stable")
    return np.split(order, np.unique(classes[order], return_index=True)[1][1:])


def list_within_each(search: Search, queries: Rows, radii: np.ndarray) -> Lists:
    device, xp, classes, parts = search.device, search.device.xp, classes_of(radii), []
    for members in classes:
        own = radii[members]
        lists = search.list_within(take_rows(queries, device.put(members)), float(own.max()))
        limits = xp.take(device.put(own), line_of_each_entry(lists.offsets, device))
        parts.append(chosen_entries(lists, lists.distances <= limits, device))
    lines = Rows(Csr(*joined(parts, device), (len(radii), search.rows.shape[0])), device, 0.0)
    return Lists(*take_rows(lines, device.put(np.argsort(np.concatenate(classes)))).values[:3])
