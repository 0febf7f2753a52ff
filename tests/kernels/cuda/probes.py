"""The kernels of probes.cu."""

from pathlib import Path

from gpu_unsup._core.cuda_source import Kernel

PROBES = {
    name: Kernel(Path(__file__).resolve().with_suffix(".cu"), name)
    for name in ("multiply", "convert", "exchange", "reverse_through_shared", "bound_distances")
}
