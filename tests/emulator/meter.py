"""Counting what costs time or memory on a real card."""

import sys
import weakref
from collections import Counter
from functools import wraps

import array_api_strict as xp
import numpy as np

Array = type(xp.asarray(0))

# CuPy waits for the device in each of these: they yield a Python value, or a shape that depends
# on the data.
_WAITING_METHODS = ("__bool__", "__complex__", "__float__", "__index__", "__int__")
_WAITING_FUNCTIONS = ("nonzero", "unique_all", "unique_counts", "unique_inverse", "unique_values")


class Meter:
    """Launches by kernel, host reads, bytes copied, and peak bytes allocated since `restart`."""

    def __init__(self, handle):
        self._handle = handle
        self._owners, self._period = {}, 0
        self.restart()

    def restart(self):
        self.launches = Counter()
        self.host_reads = self.peak_bytes = self._live_bytes = 0
        self.bytes_put = self.bytes_read = 0
        self._period += 1

    def install(self, monkeypatch):
        """Watch array-api-strict for allocations, and for reads that bypass `Device.read`."""
        new = Array._new

        def tracked(cls, values, /, device):
            array = new(values, device)
            if device == self._handle:
                self._track(array._array)
            return array

        monkeypatch.setattr(Array, "_new", classmethod(tracked))
        for name in _WAITING_METHODS:
            self._watch(monkeypatch, Array, name, self._is_here)
        for name in _WAITING_FUNCTIONS:
            self._watch(monkeypatch, xp, name, self._is_here)
        # The Array API's wrapper around CuPy clips through masks.
        self._watch(monkeypatch, xp, "clip", lambda values, *_, **kw: self._is_here(values))
        self._watch(monkeypatch, xp, "repeat", lambda _, repeats, **kw: self._is_here(repeats))
        self._watch(monkeypatch, Array, "__getitem__", lambda _, key: self._is_mask(key))

    def _watch(self, monkeypatch, owner, name, waits):
        original = getattr(owner, name)

        @wraps(original)
        def counted(*args, **kwargs):
            caller = sys._getframe(1).f_globals.get("__name__", "")
            if not caller.startswith("array_api_strict") and waits(*args, **kwargs):
                self.host_reads += 1
            return original(*args, **kwargs)

        monkeypatch.setattr(owner, name, counted)

    def _is_here(self, value):
        return isinstance(value, Array) and value.device == self._handle

    def _is_mask(self, key):
        return self._is_here(key) and key.dtype == xp.bool

    def _track(self, values):
        owner = values.base if isinstance(values.base, np.ndarray) else values
        key, size, period = id(owner), owner.nbytes, self._period
        if key in self._owners:  # A view allocates nothing.
            return

        def release(_):
            del self._owners[key]
            if period == self._period:
                self._live_bytes -= size

        self._owners[key] = weakref.ref(owner, release)
        self._live_bytes += size
        self.peak_bytes = max(self.peak_bytes, self._live_bytes)
