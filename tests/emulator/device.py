"""A `CudaDevice` whose arrays are array-api-strict's and whose launches run on the host."""

from contextlib import nullcontext

import array_api_strict as xp
import numpy as np

from gpu_unsup._core import cuda
from gpu_unsup._core.device import Device
from gpu_unsup._core.errors import DeviceError
from tests.emulator.build import host_kernel, scheduler
from tests.emulator.lane import EmulatedLane
from tests.emulator.meter import Array, Meter

ORDERS = ("forward", "reversed", "shuffled", "concurrent")


class OutOfMemoryError(MemoryError):
    """Stands for CuPy's."""


class EmulatedDevice(cuda.CudaDevice):
    """Replaces only the calls into CuPy: the launcher's checks and all host code are the real ones.

    Attributes that a test may set, until the next `reset`
    ------------------------------------------------------
    order : one of ORDERS
        The order of blocks, of warps in a block and of lanes in a warp; see scheduler.cpp.
    capacity : int
        What `free_bytes` reports. Any one `put` or `empty` above it runs out of memory.
    edit_source : callable
        Applied to each kernel's source before it is built.
    """

    name = "cuda:0"
    xp = xp
    handle = xp.Device("device1")
    description = "host emulator, no compute capability"
    fingerprint = "host emulator"
    multiprocessors = 1  # So that small inputs make grids stride.
    _out_of_memory = OutOfMemoryError

    def __init__(self):
        self.meter = Meter(self.handle)

    def reset(self):
        self.order, self.capacity, self.edit_source = "shuffled", 2**33, lambda source: source
        self.meter.restart()
        scheduler().restart_shuffling()

    def install(self, monkeypatch):
        """Become the only GPU, and the home of array-api-strict's `device1` arrays."""
        monkeypatch.setattr(cuda, "open_gpu", self._open)
        monkeypatch.setattr(
            cuda, "gpu_holding", lambda a: None if self._resident(a) is None else self
        )
        self.meter.install(monkeypatch)

    def _open(self, index=None):
        if index not in (None, 0):
            raise DeviceError(f"There is no cuda:{index}: the emulator is cuda:0.")
        return self

    def put(self, host):
        with self.active():
            self._claim(host.nbytes)
            self.meter.bytes_put += host.nbytes
            return xp.asarray(np.array(host, order="C"), device=self.handle)

    def read(self, array):
        self.meter.host_reads += 1
        self.meter.bytes_read += self._contents(array).nbytes
        return np.array(self._contents(array), order="C")

    def adopt(self, foreign):
        return xp.asarray(np.asarray(self._contents(foreign), order="C"), device=self.handle)

    def empty(self, shape, dtype):
        """Filled with NaN, or an integer far out of any range, so that a missed write shows."""
        array = Device.empty(self, shape, dtype)
        values = self._contents(array)
        self._claim(values.nbytes)
        values[...] = (
            np.nan if values.dtype.kind == "f" else np.array(0x7F7F7F7F).astype(values.dtype)
        )
        return array

    full = Device.full

    def free_bytes(self):
        return self.capacity

    def lane(self, shape, dtype):
        return EmulatedLane(self, shape, dtype)

    def synchronize(self):
        self.meter.host_reads += 1

    def _current(self):
        return nullcontext()

    def _claim(self, n_bytes):
        if n_bytes > self.capacity:
            raise OutOfMemoryError(f"Out of memory allocating {n_bytes:,} bytes.")

    def _contents(self, array):
        values = self._resident(array)
        if values is None:
            raise TypeError(f"Expected an array on the emulated GPU, got {type(array)}.")
        return values

    def _resident(self, argument):
        here = isinstance(argument, Array) and argument.device == self.handle
        return argument._array if here else None

    def _run(self, kernel, blocks, arguments, shared_bytes):
        function = host_kernel(self.edit_source(kernel.source), kernel.name)
        if function.signature != [(p.dtype, p.is_pointer) for p in kernel.parameters]:
            raise TypeError(f"The launcher misread {kernel}: g++ says {function.signature}.")
        self.meter.launches[kernel.function] += 1
        function(blocks, kernel.threads, arguments, shared_bytes, ORDERS.index(self.order))
