"""The checks can fail: each fault planted in the real sources is caught."""

import re
from functools import partial
from importlib import import_module
from pkgutil import iter_modules

import pytest

from gpu_unsup.kernels.cuda.catalog import KERNELS
from tests.kernels.cuda import faults

TABLES = [import_module(f"{faults.__name__}.{m.name}") for m in iter_modules(faults.__path__)]
BARRIERS = {comment: run for table in TABLES for comment, run in table.BARRIERS.items()}
MASKED_BARRIERS = [comment for table in TABLES for comment in table.MASKED_BARRIERS]
FAULTS = {name: fault for table in TABLES for name, fault in table.FAULTS.items()}
SOURCES = "".join(path.read_text() for path in KERNELS["settle", "float"].path.parent.glob("*.cu*"))
BARRIER = r"__sync(?:threads|warp)\(\);"


def assert_caught(device, edit, run):
    from tests.emulator import ORDERS, EmulationError

    def passes(order):
        device.order = order
        try:
            run(device)
        except (AssertionError, EmulationError, IndexError):  # A wild label is an IndexError.
            return False
        return True

    assert passes("shuffled"), "The check fails without the fault."
    device.edit_source = edit
    assert not all(map(passes, ORDERS))


def test_every_barrier_is_listed():
    comments = re.findall(rf"{BARRIER}(?:  // (.*))?", SOURCES)
    assert sorted(comments) == sorted([*BARRIERS, *MASKED_BARRIERS])


@pytest.mark.parametrize("comment", BARRIERS)
def test_a_removed_barrier_is_caught(emulated, comment):
    remove = partial(re.sub, rf"{BARRIER}  // {re.escape(comment)}", "")
    assert_caught(emulated.device, remove, BARRIERS[comment])


@pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning")  # Faults make NaNs.
@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught(emulated, fault):
    old, new, run = FAULTS[fault]
    assert old in SOURCES
    assert_caught(emulated.device, lambda source: source.replace(old, new), run)
