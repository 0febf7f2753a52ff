"""The garbage collector rests while a kernel compiles, and is then left as it was."""

import gc

import pytest
from numba import njit
from numba.core.errors import TypingError
from numba.extending import overload

from gpu_unsup.kernels.cpu import compiling


def collects_while_compiling(module, result):
    seen = []

    def probe():
        raise NotImplementedError

    @overload(probe)
    def _typed():
        seen.append(gc.isenabled())
        return lambda: result

    def function():
        return probe() + 1

    function.__module__ = module
    njit(function)()
    return any(seen)


def test_only_this_packages_kernels_pause_it():
    assert not collects_while_compiling(compiling.__name__, 1)
    assert gc.isenabled()
    assert collects_while_compiling(__name__, 1)


def test_it_resumes_after_a_failure():
    with pytest.raises(TypingError):
        collects_while_compiling(compiling.__name__, None)
    assert gc.isenabled()


def test_a_user_who_turned_it_off_finds_it_off():
    gc.disable()
    try:
        collects_while_compiling(compiling.__name__, 1)
        assert not gc.isenabled()
    finally:
        gc.enable()
