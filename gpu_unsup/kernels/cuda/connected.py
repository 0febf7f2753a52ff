"""The CUDA bodies of `kernels/connected.py`."""

from gpu_unsup._core.device import Array, Device
from gpu_unsup._core.matrix import Csr
from gpu_unsup.kernels.cuda.launching import Launcher, threads_for
from gpu_unsup.kernels.lists import line_of_each_entry


def components_of(graph: Csr, device: Device) -> tuple[int, Array]:
    sources = device.xp.astype(line_of_each_entry(graph.indptr, device), device.xp.int32)
    return _components(sources, graph.indices, None, graph.shape[0], device)


def joined_by_first_links(
    sources: Array, targets: Array, n: int, device: Device
) -> tuple[int, Array]:
    m, launch = sources.shape[0], Launcher(device, device.xp.float32)
    firsts = device.full(n, m, device.xp.int64)
    launch("find_first_links", threads_for(m), sources, m, firsts)
    return _components(sources, targets, firsts, n, device)


def _components(
    sources: Array, targets: Array, firsts: Array | None, n: int, device: Device
) -> tuple[int, Array]:
    xp, m, launch = device.xp, sources.shape[0], Launcher(device, device.xp.float32)
    own = xp.arange(n, dtype=xp.int32, device=device.handle)
    parents, roots = xp.asarray(own, copy=True), device.empty(n, xp.int32)
    launch("unite_links", threads_for(m), sources, targets, m, firsts, parents, own)
    launch("find_link_roots", threads_for(n), parents, own, n, roots)
    counts = xp.cumulative_sum(xp.astype(roots == own, xp.int32), dtype=xp.int32)
    return int(device.read(counts[-1])), xp.take(counts, roots) - 1
