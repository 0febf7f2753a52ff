"""The CPU kernels at other machines' vector widths, with every access checked against its array.

`python -m tests.kernels.cpu.widths BYTES [pytest's arguments]` runs the CPU's tests that way.
"""

import os
import subprocess
import sys
from pathlib import Path

from llvmlite import binding

WIDTHS = (32, 64, 128)
ROOT = Path(__file__).parents[3]


def environment(width, cache):
    """Variables under which vectors have `width` bytes, or None if this processor cannot do that.

    Numba's cache does not tell checked kernels from others, so `cache` is a folder for these alone.
    """
    checked = {**os.environ, "NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(cache)}
    if not binding.get_process_triple().startswith("x86"):
        return checked if width == 64 else None
    host = binding.get_host_cpu_features()
    if width == 128 and host.get("avx512f"):
        return checked
    if width > 32 and not (host.get("avx2") and host.get("fma")):
        return None
    # Naming AVX-512 selects its width. Withdrawing it makes LLVM split each vector for AVX2.
    features = {32: "+sse2", 64: "+avx2,+fma", 128: "+avx512f,-avx512f,+avx2,+fma"}[width]
    return checked | {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": features}


if __name__ == "__main__":
    width = int(sys.argv[1])
    variables = environment(width, ROOT / "build" / f"checked-kernels-{width}")
    if variables is None:
        sys.exit(f"This processor cannot run vectors of {width} bytes.")
    command = [sys.executable, "-m", "pytest", "-m", "not emulated and not cuda", *sys.argv[2:]]
    sys.exit(subprocess.call(command, env=variables))
