"""Run by test_widths.py in a new process: check some results, then retarget their kernels."""

import gc
import json
import os
import sys

import numpy as np
from llvmlite import binding
from numba import njit
from numba.core.dispatcher import Dispatcher
from numpy.testing import assert_allclose
from scipy.cluster import hierarchy

import gpu_unsup
from gpu_unsup.kernels.cpu.emitter import PANEL_BYTES
from gpu_unsup.kernels.cpu.vectors import load
from tests.samples import blobs

VECTORS = f"<{PANEL_BYTES // 4} x float>", f"<{PANEL_BYTES // 8} x double>"


def check_ward():
    """It takes in the distance tiling, and lines that end at every place within a vector."""
    for n in range(90, 106):
        X = blobs(n, 19, seed=n)[0]
        assert_allclose(gpu_unsup.linkage(X, "ward"), hierarchy.linkage(X, "ward"))


def use_every_estimator():
    from tests.persistence.cases import CASES, answers

    for case in CASES.values():
        answers(case.fitted(), case)


def refuses_a_load_past_the_end():
    @njit
    def reach(values):
        load(values, 1, values)

    try:
        reach(np.zeros(PANEL_BYTES, np.uint8).view(np.float32))
    except IndexError:
        return True
    return False


def assembly_for(triple, processor):
    """Of every kernel that has been compiled here and has vectors of its own."""
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple(triple).create_target_machine(processor, opt=1)
    for kernel in [found for found in gc.get_objects() if type(found).__base__ is Dispatcher]:
        for source in kernel.inspect_llvm().values():
            if any(vector in source for vector in VECTORS):
                module = binding.parse_assembly(source)
                module.triple, module.data_layout = triple, str(machine.target_data)
                yield machine.emit_assembly(module)


if __name__ == "__main__":
    check_ward()
    if os.environ.get("GPU_UNSUP_COMPILE_ALL") == "1":
        use_every_estimator()
    assembly = list(assembly_for(*sys.argv[1:]))
    report = {"bytes": PANEL_BYTES, "is_checked": refuses_a_load_past_the_end()}
    print(json.dumps(report | {"assembly": assembly}))
