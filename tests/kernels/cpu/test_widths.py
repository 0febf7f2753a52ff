"""Kernels stay inside their arrays at each vector width, and compile for its processors.

GPU_UNSUP_COMPILE_ALL=1 takes in every estimator, and not only a few kernels.
"""

import json
import re
import subprocess
import sys

import pytest

from tests.kernels.cpu.widths import ROOT, environment

# For each width: LLVM's names of a machine that uses it, and that machine's packed multiplication.
TARGETS = {
    32: ("x86_64-unknown-linux-gnu", "x86-64", r"\smulp[sd]\s.*xmm"),
    64: ("arm64-apple-macosx", "apple-m1", r"\sfmla\.(4s|2d)\s"),
    128: ("x86_64-pc-windows-msvc", "skylake-avx512", r"\svfn?madd\d+p[sd]\s.*zmm"),
}


@pytest.mark.parametrize("width", TARGETS, ids=["sse2", "neon", "avx512"])
def test_kernels_at_a_width(width, tmp_path):
    if (variables := environment(width, tmp_path)) is None:
        pytest.skip(f"needs a processor that can run vectors of {width} bytes")
    *machine, multiplication = TARGETS[width]
    command = [sys.executable, "-m", "tests.kernels.cpu.width_probe", *machine]
    variables["GPU_UNSUP_DEVICE"] = "cpu"
    done = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert (report["bytes"], report["is_checked"]) == (width, True)
    assert any(re.search(multiplication, assembly) for assembly in report["assembly"])
