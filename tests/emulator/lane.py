"""The twin of `Lane`. It copies as late as a card might, and spoils rows that were released."""

import numpy as np


class EmulatedLane:
    def __init__(self, device, shape, dtype):
        self._device, self._here = device, np.empty(shape, dtype)
        self._there = device.empty(shape, getattr(device.xp, dtype.name))
        self._n_sent, self._is_in_use = None, False

    def send(self, n_rows, fill):
        assert not self._is_in_use, "overwrote rows that were still in use"
        fill(self._here[:n_rows])
        self._n_sent = n_rows

    def receive(self, n_rows):
        assert self._n_sent == n_rows, "received rows that were not sent"
        self._device._contents(self._there)[:n_rows] = self._here[:n_rows]
        self._device.meter.bytes_put += self._here[:n_rows].nbytes
        self._n_sent, self._is_in_use = None, True
        return self._there[:n_rows, :]

    def release(self):
        self._device._contents(self._there)[...] = np.nan
        self._is_in_use = False

    def drain(self):
        pass
