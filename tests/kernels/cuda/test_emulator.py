"""The emulator's own alarms go off."""

import numpy as np
import pytest

from gpu_unsup._core.cuda_source import Kernel
from gpu_unsup._core.errors import DeviceMemoryError


def run(device, folder, body, blocks=1, **options):
    """Run `body` in blocks of 64 threads, on an array `a` of 64 ones."""
    path = folder / "kernel.cu"
    path.write_text(f"constexpr int THREADS = 64;\n__global__ void test(int* a) {{\n{body}\n}}")
    values = device.put(np.ones(64, np.int32))
    device.launch(Kernel(path, "test"), blocks, values, **options)
    return device.read(values)


@pytest.mark.parametrize(
    ("body", "order", "complaint"),
    [
        ("a[threadIdx.x + 1] = 0;", "forward", "outside an array"),
        ("a[int(threadIdx.x) - 16] = 0;", "reversed", "outside an array"),
        ("extern __shared__ int s[]; s[threadIdx.x + 1] = 0;", "forward", "outside an array"),
        ("__shared__ int s[63]; (s + 0)[threadIdx.x] = 0;", "forward", "outside an array"),
        ("__shared__ int s[2][63]; s[0][threadIdx.x] = 0;", "forward", "undefined behaviour"),
        ("a[9] = ((uint4*)(a + 1))->x;", "forward", "undefined behaviour"),
        ("a[1] = (a[0] << 16) * 65536;", "forward", "undefined behaviour"),
        ("if (threadIdx.x < 32) __syncthreads();", "forward", "different barriers"),
        ("if (threadIdx.x % 2) __shfl_sync(~0u, 1, 0);", "forward", "different places"),
        ("__ballot_sync(1, true);", "forward", "whole warp"),
    ],
)
def test_undefined_behaviour_fails_the_launch_and_not_the_next(
    emulated, tmp_path, body, order, complaint
):
    from tests.emulator import EmulationError

    emulated.device.order = order
    with pytest.raises(EmulationError, match=complaint):
        run(emulated.device, tmp_path, body, shared_bytes=256)
    assert run(emulated.device, tmp_path, "a[threadIdx.x] = 2;").tolist() == [2] * 64


def test_threads_run_in_the_order_asked_for(emulated, tmp_path):
    body = "static int next; a[next++ % 64] = threadIdx.x;"
    arrivals = {}
    for emulated.device.order in "forward", "reversed", "shuffled":
        arrivals[emulated.device.order] = run(emulated.device, tmp_path, body).tolist()
    assert arrivals["forward"] == arrivals["reversed"][::-1] == sorted(arrivals["shuffled"])
    assert arrivals["shuffled"] not in (arrivals["forward"], arrivals["reversed"])


def test_concurrent_blocks_lose_updates_that_are_not_atomic(emulated, tmp_path):
    body = """__shared__ int own;
        if (threadIdx.x == 0) own = blockIdx.x, poke(a, peek(a) + 1), atomicAdd(a + 1, 1);
        __syncthreads();
        a[2 + blockIdx.x] = own;"""
    for emulated.device.order in "shuffled", "concurrent":
        racing, atomic, *own = run(emulated.device, tmp_path, body, blocks=11)[:13]
        assert (atomic, own) == (12, list(range(11)))
        assert (racing < atomic) == (emulated.device.order == "concurrent")


def test_unwritten_memory_holds_junk(emulated, tmp_path):
    device, body = emulated.device, "__shared__ int s[64]; a[threadIdx.x] = s[threadIdx.x]++;"
    assert {*run(device, tmp_path, body), *run(device, tmp_path, body)} == {0x7F7F7F7F}
    assert np.isnan(device.read(device.empty(3, device.xp.float32))).all()
    assert (device.read(device.empty(3, device.xp.int64)) > 2**30).all()


def test_floating_point_atomics_do_not_compile(emulated, tmp_path):
    with pytest.raises(RuntimeError, match="floating-point atomics"):
        run(emulated.device, tmp_path, "atomicAdd((float*)a, 1.0f);")


@pytest.mark.parametrize(
    "read",
    [
        lambda xp, x: float(x[0]),
        lambda xp, x: int(x[0]),
        lambda xp, x: bool(x[0] > 0),
        lambda xp, x: range(x[0]),
        lambda xp, x: x[x > 1],
        lambda xp, x: xp.nonzero(x),
        lambda xp, x: xp.unique_values(x),
        lambda xp, x: xp.repeat(x, x),
    ],
)
def test_hidden_host_reads_are_counted(emulated, read):
    device = emulated.device
    read(device.xp, device.xp.arange(3))
    read(device.xp, device.put(np.arange(3)))
    assert device.meter.host_reads == 1


def test_peak_bytes_count_temporaries_but_not_views_or_freed_arrays(emulated):
    device = emulated.device
    earlier = device.put(np.zeros(1000))
    device.meter.restart()
    for _ in range(3):
        device.xp.negative(device.xp.negative(earlier[:500]))
    assert device.meter.peak_bytes == 8000


def test_capacity_is_enforced(emulated):
    emulated.device.capacity = 100
    with pytest.raises(DeviceMemoryError, match="800 bytes"):
        emulated.device.put(np.zeros(100))
