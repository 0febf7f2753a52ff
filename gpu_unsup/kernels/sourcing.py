"""Placing a table for work that can take it in parts."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np

from gpu_unsup._core.blocks import working_memory
from gpu_unsup._core.cuda import CudaDevice
from gpu_unsup._core.device import CPU, Device
from gpu_unsup._core.intake import Table, is_partitioned, loaded, take_in
from gpu_unsup._core.sources import WORK_BYTES_PER_ROW, Source, part_bytes
from gpu_unsup.kernels.host_parts import HostParts, StreamedParts
from gpu_unsup.kernels.parts import Data, Parts
from gpu_unsup.kernels.placing import device_for, placed_unchecked
from gpu_unsup.kernels.rows import Rows


def placed_in_parts(
    table: Table,
    option: str | None,
    *,
    operations_per_value: float,
    family: str,
    weights: Any = None,
    as_dense: bool = False,
    repeated: bool = False,
    result_width: int = 0,
    is_whole: bool = False,
) -> AbstractContextManager[Data]:
    """As `placed_unchecked`, but rows that do not fit where they are worked on come as `Parts`.

    `repeated` says that several passes follow. `result_width` counts the columns of any result
    that has a row for each of these. With `is_whole` the rows are loaded, or refused, after all.
    """
    table = loaded(table) if is_whole else table
    if isinstance(table.values, np.ndarray) and not table.values.flags.c_contiguous:
        if device_for(table, option, operations_per_value, family, must_fit=False) is CPU:
            return nullcontext(Rows(table.values, CPU, math.inf, weights))
        table = take_in(table.values)
    source = table.values
    if is_partitioned(source):
        from gpu_unsup.kernels.dask_parts import DaskParts

        keeper = DaskParts(source, weights, option, family, repeated=repeated)
        return nullcontext(Parts(keeper, source, source.dtype, math.inf, weights))

    if table.device is CPU and isinstance(source, np.ndarray) and not is_whole:
        row_bytes = max(source.shape[1], result_width) * source.itemsize + WORK_BYTES_PER_ROW
        source = Source(source) if len(source) * row_bytes > part_bytes() else source
    if not isinstance(source, Source):
        return placed_unchecked(
            table,
            option,
            operations_per_value=operations_per_value,
            family=family,
            weights=weights,
            as_dense=as_dense,
        )

    device = device_for(table, option, operations_per_value, family, must_fit=False)
    return _placed_source(
        source, source is not table.values, device, weights, repeated, result_width
    )


@contextmanager
def _placed_source(
    source: Source,
    is_in_memory: bool,
    device: Device,
    weights: Any,
    repeated: bool,
    result_width: int,
) -> Iterator[Data]:
    with device.active():
        if isinstance(device, CudaDevice):
            is_whole = source.is_plain_array and (repeated or is_in_memory)
            is_whole = is_whole and _bytes_needed(source, result_width) <= device.free_bytes()
        else:
            is_whole = is_in_memory
        if is_whole:
            weights = None if weights is None else device.put(weights)
            yield Rows(device.put(source.load()), device, math.inf, weights)
            return
        spans = source.spans(result_width)
        keeper = (
            StreamedParts(source, spans, weights, device, repeated=repeated)
            if isinstance(device, CudaDevice)
            else HostParts(source, spans, weights)
        )
        yield Parts(keeper, source, source.dtype, math.inf, weights)


def _bytes_needed(source: Source, result_width: int) -> int:
    """What work on all the rows at once takes, at most."""
    per_row = WORK_BYTES_PER_ROW + result_width * source.dtype.itemsize
    return source.n_bytes + source.shape[0] * per_row + min(working_memory(), source.n_bytes)
