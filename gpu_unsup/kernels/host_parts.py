"""Parts of a source on this machine: worked on by the CPU, or streamed through a GPU."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from gpu_unsup._core.copying import read_rows
from gpu_unsup._core.cuda import CudaDevice
from gpu_unsup._core.device import CPU, Array, Device
from gpu_unsup._core.output import Recipient
from gpu_unsup._core.sources import Source, part_bytes, running_shares
from gpu_unsup.kernels.parts import Merge, Shelf, Visit
from gpu_unsup.kernels.rows import Rows

Spans = list[tuple[int, int]]

_N_LANES = 3  # One is being filled, one copied and one worked on.
_PARTS_OF_SCRATCH = 8  # What a pass may allocate on the GPU, in parts. A mixture's takes six.


class HostParts:
    """One part at a time is converted. A map that needs no conversion is used in place."""

    device: Device = CPU

    def __init__(self, source: Source, spans: Spans, weights: np.ndarray | None) -> None:
        self._source, self._spans, self._weights = source, spans, weights
        self._shelves = [Shelf() for _ in spans]
        self.name = self.device.name

    def fold(self, visit: Visit, merge: Merge) -> Any:
        visit = visit.on(self.device)
        with closing(self._rows(visit)) as parts:
            return reduce(merge, map(visit.statistic, parts, self._shelves))

    def per_row(self, visit: Visit, width: int | None, dtype: np.dtype, to: Recipient) -> Any:
        n_rows = self._source.shape[0]
        out = np.empty(n_rows if width is None else (n_rows, width), dtype)
        with closing(self._rows(visit)) as parts:
            for rows, shelf in zip(parts, self._shelves, strict=True):
                out[rows.first : rows.first + rows.shape[0]] = visit.statistic(rows, shelf)
        return to.deliver(out, CPU)

    def take(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        return self._source.take(indices), None if self._weights is None else self._weights[indices]

    def locate(self, fractions: np.ndarray) -> np.ndarray:
        return self._running_shares.searchsorted(fractions, side="right")

    @cached_property
    def _running_shares(self) -> np.ndarray:
        assert self._weights is not None
        return running_shares(self._weights)

    def _rows(self, visit: Visit) -> Any:
        with closing(self._values()) as blocks:
            for values, (start, stop) in zip(blocks, self._spans, strict=True):
                weights = None
                if visit.is_weighted and self._weights is not None:
                    weights = self.device.put(self._weights[start:stop])
                yield Rows(values, self.device, visit.magnitude, weights, start)

    def _values(self) -> Any:
        """A generator of each part's values, which last until the next are asked for."""
        source = self._source
        if source.needs_no_copy:
            yield from (np.asarray(source.array[start:stop]) for start, stop in self._spans)
            return
        buffer = np.empty((self._spans[0][1], source.shape[1]), source.dtype)
        for start, stop in self._spans:
            read_rows(source.array, start, buffer[: stop - start])
            yield buffer[: stop - start]


class StreamedParts(HostParts):
    """Parts pass through pinned buffers. With `repeated`, as many as fit stay on the GPU.

    A part is worked on in the same way wherever it came from, so free memory changes no bit.
    """

    device: CudaDevice

    def __init__(
        self,
        source: Source,
        spans: Spans,
        weights: np.ndarray | None,
        gpu: CudaDevice,
        *,
        repeated: bool,
    ) -> None:
        self.device = gpu
        super().__init__(source, spans, weights)
        shape = (spans[0][1], source.shape[1])
        each = shape[0] * shape[1] * source.dtype.itemsize
        room = gpu.free_bytes() - _N_LANES * each - _PARTS_OF_SCRATCH * max(each, part_bytes())
        n, n_staying = len(spans), min(len(spans), max(0, room // each) if repeated else 0)
        # Spread out, so that copies go on while these are worked on.
        self._staying = {i * n // n_staying for i in range(n_staying)}
        self._resident: dict[int, Array] = {}
        self._lanes = [gpu.lane(shape, source.dtype) for _ in range(min(_N_LANES, n))]

    def _values(self) -> Iterator[Array]:
        waiting = deque(i for i in range(len(self._spans)) if i not in self._resident)
        sent: deque[tuple[Any, Future]] = deque()
        loader = ThreadPoolExecutor(1, thread_name_prefix="gpu_unsup_loader")

        def send_next(lane: Any) -> None:
            if waiting:
                start, stop = self._spans[waiting.popleft()]
                fill = partial(read_rows, self._source.array, start)
                sent.append((lane, loader.submit(lane.send, stop - start, fill)))

        try:
            for lane in self._lanes:
                send_next(lane)
            for index, (start, stop) in enumerate(self._spans):
                if index in self._resident:
                    yield self._resident[index]
                    continue
                lane, sending = sent.popleft()
                sending.result()
                try:
                    values = lane.receive(stop - start)
                    if index in self._staying:
                        self._resident[index] = self.device.xp.asarray(values, copy=True)
                    yield values
                finally:
                    lane.release()
                send_next(lane)
        finally:
            loader.shutdown(cancel_futures=True)
            for lane in self._lanes:
                lane.drain()
