"""Compiling a kernel with CuPy's NVRTC and reading its machine code, with no GPU."""

import re
import shutil
import subprocess
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from gpu_unsup._core.cuda import COMPILE_OPTIONS
from tests.backends import require


class Compiled(NamedTuple):
    cubin: bytes
    registers: int
    local_bytes: int  # Stack and spills.
    shared_bytes: int


@cache
def require_cupy():
    """The real CuPy, even while a test has put a stand-in in its place."""
    require(find_spec("cupy"), "CuPy")
    import cupy

    return cupy


def require_nvrtc():
    nvrtc = require_cupy().cuda.nvrtc
    try:
        version = nvrtc.getVersion()
    except (OSError, RuntimeError, ImportError):
        version = None
    require(version, "NVRTC")
    return nvrtc


@cache
def compile_for(kernel, architecture):
    """What `RawModule` does before it loads, with the two options that CuPy adds to ours."""
    nvrtc = require_nvrtc()
    added = ["-ftz=true", "--device-as-default-execution-space"]
    # 177 is "never referenced": each instantiation uses only part of its file.
    reporting = ["--ptxas-options=-v", "--diag-suppress=177"]
    options = [*COMPILE_OPTIONS, *added, *reporting, f"-arch=sm_{architecture}"]
    program = nvrtc.createProgram(kernel.source, kernel.path.name, [], [])
    try:
        nvrtc.addNameExpression(program, kernel.name)
        try:
            nvrtc.compileProgram(program, options)
        except nvrtc.NVRTCError:
            raise AssertionError(nvrtc.getProgramLog(program)) from None
        log, cubin = nvrtc.getProgramLog(program), nvrtc.getCUBIN(program)
        symbol = nvrtc.getLoweredName(program, kernel.name)
    finally:
        nvrtc.destroyProgram(program)

    assert "warning" not in log, log
    report = log.split(f"Function properties for {symbol}\n")[1].split("Compiling entry")[0]
    shared = re.search(r"(\d+) bytes smem", report)
    return Compiled(
        cubin + b"\0",  # CuPy drops the last byte, as if it ended a string.
        registers=int(re.search(r"Used (\d+) registers", report)[1]),
        local_bytes=sum(map(int, re.findall(r"(\d+) bytes (?:stack frame|spill)", report))),
        shared_bytes=int(shared[1]) if shared else 0,
    )


def disassemble(compiled, folder):
    wheels = (path for entry in sys.path for path in Path(entry).glob("nvidia/*/bin/nvdisasm*"))
    nvdisasm = next(wheels, None) or shutil.which("nvdisasm")
    require(nvdisasm, "nvdisasm")
    path = folder / "kernel.cubin"
    path.write_bytes(compiled.cubin)
    return subprocess.check_output([nvdisasm, "--print-code", path], text=True)


def innermost_loops(code):
    """The operations of each loop in a disassembly that holds no other loop."""
    labels, operations, spans = {}, [], []
    for line in code.splitlines():
        if label := re.match(r"(\.L_x_\d+):", line):
            labels[label[1]] = len(operations)
        elif operation := re.search(r"/\*[0-9a-f]{4,}\*/\s+(?:@\S+ )?([\w.]+)", line):
            operations.append(operation[1])
            target = re.search(r"BRA.*(\.L_x_\d+)", line)
            if target and target[1] in labels:
                spans.append((labels[target[1]], len(operations)))
    return [
        operations[start:stop]
        for start, stop in spans
        if sum(start <= first and last <= stop for first, last in spans) == 1
    ]
