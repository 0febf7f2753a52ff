"""From a table that was taken in to checked rows on the device that will work on them."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, cast

import numpy as np

from gpu_unsup._core.blocks import row_blocks
from gpu_unsup._core.device import CPU, Device, move
from gpu_unsup._core.errors import DeviceMemoryError
from gpu_unsup._core.intake import Table
from gpu_unsup._core.matrix import Csr, map_arrays, stored_values
from gpu_unsup._core.placement import choose_device
from gpu_unsup.kernels import selfcheck
from gpu_unsup.kernels.dense import densified
from gpu_unsup.kernels.parts import Data, SomeData, fold
from gpu_unsup.kernels.rows import FLOAT32_RANGE, FLOAT64_RANGE, Rows, largest_magnitude


@contextmanager
def placed(
    table: Table,
    option: str | None,
    *,
    operations_per_value: float,
    weights: np.ndarray | None = None,
    centers: np.ndarray | None = None,
    family: str = "kmeans",
    dense_for: str | None = None,
    name: str = "X",
) -> Iterator[Rows]:
    """Choose a device, move the rows there and check their values; the device stays current.

    `centers` are any host centres that the rows will meet and that were not made from them.
    `family` names the kernels that a GPU must have passed its check for.
    `dense_for` names a caller with no sparse path, for which sparse rows are made dense.
    """
    with placed_unchecked(
        table,
        option,
        operations_per_value=operations_per_value,
        weights=weights,
        family=family,
        as_dense=dense_for is not None,
    ) as rows:
        yield checked(rows, centers, dense_for, name)


@contextmanager
def placed_unchecked(
    table: Table,
    option: str | None,
    *,
    operations_per_value: float,
    family: str,
    weights: np.ndarray | None = None,
    as_dense: bool = False,
) -> Iterator[Rows]:
    """As `placed`, for work that notices NaN and infinity in its own pass and takes any magnitude.

    The rows' `magnitude` is infinite. With `as_dense`, sparse rows count as their dense copy.
    """
    device = device_for(table, option, operations_per_value, family, as_dense=as_dense)
    try:
        with device.active():
            values = map_arrays(lambda array: move(array, table.device, device), table.values)
            yield Rows(values, device, math.inf, None if weights is None else device.put(weights))
    except DeviceMemoryError as error:
        size = math.prod(stored_values(table.values).shape) * table.dtype.itemsize / 2**20
        error.add_note(
            f"This needs all its rows on the GPU: {size:,.1f} MiB for their values, and usually as "
            "much again to work in."
        )
        raise


def device_for(
    table: Table,
    option: str | None,
    operations_per_value: float,
    family: str,
    *,
    as_dense: bool = False,
    must_fit: bool = True,
) -> Device:
    stays_sparse = isinstance(table.values, Csr) and not as_dense
    n_values = math.prod(table.values.data.shape if stays_sparse else table.shape)
    dtype = table.dtype
    layout = "csr " * stays_sparse + dtype.type.__name__  # `dtype.name` is far slower.
    return choose_device(
        option,
        table.device,
        operations=n_values * operations_per_value,
        n_bytes=n_values * dtype.itemsize,
        verify=partial(selfcheck.verify, family=family, layout=layout),
        must_fit=must_fit,
    )


def checked(
    rows: SomeData,
    centers: np.ndarray | None = None,
    dense_for: str | None = None,
    name: str = "X",
) -> SomeData:
    """Unchecked rows as `placed` would give them."""
    data: Any = measured(rows, name)
    data = densified(data, dense_for) if dense_for else data
    return within_range(data, centers)


def measured(rows: SomeData, name: str = "X") -> SomeData:
    """`rows` with their own magnitude. NaN and infinity are refused."""
    magnitude = fold(rows, _magnitude, np.maximum)
    if not math.isfinite(magnitude):
        refuse_non_finite(rows, name=name)
    return cast(SomeData, rows.reaching(float(magnitude)))


def _magnitude(rows: Rows) -> float:
    return largest_magnitude(stored_values(rows.values), rows.device)


def within_range(rows: SomeData, centers: np.ndarray | None = None) -> SomeData:
    """Rows fit to meet `centers`: as float64 if float32 could not hold their squares."""
    magnitude = rows.magnitude
    if centers is not None:
        reach = largest_magnitude(centers, CPU)
        if not math.isfinite(reach):
            raise ValueError("The centres (init or cluster_centers_) contain NaN or infinity.")
        magnitude = max(magnitude, reach)
    if magnitude and not FLOAT64_RANGE[0] <= magnitude <= FLOAT64_RANGE[1]:
        raise ValueError(
            f"The largest absolute value in the data or centres is {magnitude:.3g}; it must lie "
            f"between {FLOAT64_RANGE[0]:g} and {FLOAT64_RANGE[1]:g}, or squared distances would "
            "overflow or vanish. Rescale the data."
        )
    data: Any = rows.reaching(float(magnitude))
    # CSR rows are always worked on in float64.
    if magnitude and not rows.is_sparse and not FLOAT32_RANGE[0] <= magnitude <= FLOAT32_RANGE[1]:
        return data.widened()
    return data


def refuse_non_finite(rows: Data, *, allow_nan: bool = False, name: str = "X") -> None:
    """Raise an error that locates the first infinity or NaN, if there is one. It is slow."""
    if message := fold(rows, _first_non_finite, _earlier, allow_nan, name):
        is_later_part = isinstance(rows, Rows) and rows.first > 0  # Others may be yet to run.
        raise ValueError(message.replace(", first in", " in") if is_later_part else message)


def _earlier(first: str, second: str) -> str:
    return first or second


def _first_non_finite(rows: Rows, allow_nan: bool, name: str) -> str:
    values, device = rows.values, rows.device
    flat = device.xp.reshape(stored_values(values), (-1,))
    for start, stop in row_blocks(flat.shape[0], 2**22):
        block = device.read(flat[start:stop])
        if (found := np.flatnonzero(np.isinf(block) if allow_nan else ~np.isfinite(block))).size:
            break
    else:
        return ""
    position = start + int(found[0])
    row, column = divmod(position, values.shape[1])
    if isinstance(values, Csr):
        row = int(np.searchsorted(device.read(values.indptr), position, side="right")) - 1
        column = int(device.read(values.indices[position]))
    if np.isnan(block[found[0]]):
        what, remedy = "NaN (a missing value)", "impute them, for example with SimpleImputer"
    else:
        what, remedy = "infinity", "replace those values"
    return (
        f"{name} contains {what}, first in row {rows.first + row}, column {column}. Drop such rows "
        f"or {remedy}."
    )
