"""What algorithms know of the place where they run."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias

import numpy as np

# The Array API has no static type that NumPy and CuPy both satisfy.
Array: TypeAlias = Any


class Device:
    """An Array API namespace and a place in it. This base class is the CPU.

    Every copy between host and device goes through `put` and `read`, so tests can count them.
    """

    name = "cpu"
    kind = "cpu"  # The package under `kernels` that holds this device's bodies.
    xp: Any = np
    handle: Any = "cpu"  # The Array API's `device=` argument.

    def put(self, host: np.ndarray) -> Array:
        """A C-contiguous array on this device. It may share memory with `host`."""
        return np.ascontiguousarray(host)

    def read(self, array: Array) -> np.ndarray:
        """`array` on the host, after waiting for it. It may share memory with `array`."""
        return np.asarray(array)

    def adopt(self, foreign: Any) -> Array:
        """Another library's array on this device as a C-contiguous `xp` array, a view if it can."""
        return np.ascontiguousarray(foreign)

    def active(self) -> AbstractContextManager[None]:
        """Make this device current; running out of its memory raises `DeviceMemoryError`."""
        return nullcontext()

    def empty(self, shape: int | tuple[int, ...], dtype: Any) -> Array:
        """An uninitialised array; `dtype` is one of `xp`'s."""
        return self.xp.empty(shape, dtype=dtype, device=self.handle)

    def full(self, shape: int | tuple[int, ...], value: float, dtype: Any) -> Array:
        return self.xp.full(shape, value, dtype=dtype, device=self.handle)


CPU = Device()


def move(array: Array, source: Device, target: Device) -> Array:
    """`array`, which lies on `source`, on `target`."""
    return array if source is target else target.put(source.read(array))
