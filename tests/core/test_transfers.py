"""Large copies, which go in pieces."""

import sys
from contextlib import nullcontext
from threading import get_ident
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpu_unsup._core import transfers
from tests.backends import cuda_backend


class Remote(np.ndarray):
    def set(self, arr):
        self[:] = arr

    def get(self, out):
        out[:] = self
        return out


@pytest.fixture
def cupy(monkeypatch):
    stream = SimpleNamespace(synchronize=lambda: None)
    monkeypatch.setitem(sys.modules, "cupyx", SimpleNamespace(empty_pinned=np.empty))
    monkeypatch.setattr(transfers, "_PIECE_BYTES", 128)
    return SimpleNamespace(empty=Remote, cuda=SimpleNamespace(get_current_stream=lambda: stream))


def test_a_limit_of_one_thread_keeps_a_copy_on_the_callers(cupy, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    threads = []
    transfers.upload(cupy, lambda: nullcontext(threads.append(get_ident())), np.ones(1000))
    assert threads == [get_ident()]


@pytest.mark.parametrize("shape", [(1,), (37, 11), (64, 16)])
def test_every_piece_arrives(cupy, shape):
    host = np.random.default_rng(0).random(shape)
    there = transfers.upload(cupy, nullcontext, host)
    assert_array_equal(there, host)
    assert_array_equal(transfers.download(cupy, nullcontext, there), host)


@pytest.mark.cuda
def test_a_card_reads_what_a_users_stream_has_yet_to_write():
    card, host = cuda_backend().device, np.random.default_rng(0).random((3001, 3001), np.float32)
    import cupy

    with cupy.cuda.Stream(non_blocking=True):
        there = card.put(host)
        for _ in range(200):
            there *= -1
        assert_array_equal(card.read(there + 1), host + 1)
        assert_array_equal(card.read(card.put(host.T).T), host)
