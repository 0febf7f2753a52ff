"""The real `CudaDevice` and `open_gpu`, on a stand-in driver and a signature-checked CuPy."""

import ast
import inspect
import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from gpu_unsup._core import cuda, cuda_setup
from gpu_unsup._core.device import CPU
from gpu_unsup._core.errors import DeviceError, DeviceMemoryError, NoGpuError
from gpu_unsup.kernels.cuda.catalog import KERNELS, THREADS
from tests.kernels.cuda.offline import require_cupy
from tests.kernels.cuda.signatures import signature_of
from tests.kernels.cuda.stand_in import GpuArray, stand_in_cupy

FIND_LARGEST = KERNELS["find_largest", "float"]
CARD = {
    "name": b"Some Card",
    "major": 9,
    "minor": 0,
    "multiProcessorCount": 132,
    "totalGlobalMem": 80 * 2**30,
}


@pytest.fixture
def machine(monkeypatch):
    """A working machine with two GPUs, which a test may then break."""
    cupy = require_cupy()
    import array_api_compat.cupy  # noqa: F401  Before the stand-in hides the real CuPy from it.

    machine = SimpleNamespace(real=cupy, log=[], has_driver=True, status=0, version=13010, n_gpus=2)
    vars(machine).update(current=0, properties=CARD, nvrtc=(13, 1), pool_limit=0, compiled=None)
    machine.first_result = np.ones(1)

    def reporting(name):
        return lambda pointer: pointer.__setitem__(0, getattr(machine, name)) or 0

    def load(name):
        machine.log.append(("load", (name,), {}))
        if not machine.has_driver:
            raise OSError(name)
        return SimpleNamespace(
            cuInit=lambda flags: machine.status,
            cuDriverGetVersion=reporting("version"),
            cuDeviceGetCount=reporting("n_gpus"),
        )

    monkeypatch.setattr(cuda_setup.ctypes, "CDLL", load)
    monkeypatch.setattr(cuda, "_GPUS", cuda._Gpus())
    monkeypatch.setitem(sys.modules, "cupy", stand_in_cupy(cupy, machine))
    return machine


def calls(machine, name):
    return [(args, kwargs) for called, args, kwargs in machine.log if called == name]


def launch_arguments(gpu):
    return [gpu.put(np.ones(3, np.float32)), 3, gpu.put(np.zeros(1, np.uint64))]


def test_every_direct_cupy_call_binds_to_the_real_signature(machine):
    gpu = cuda.open_gpu()
    machine.pool_limit = 10**6
    gpu.free_bytes()
    gpu.synchronize()
    gpu.adopt(np.ones(2))
    assert gpu.full(2, 7, np.int32).tolist() == [7, 7]
    signature_of(machine.real.ndarray.fill).bind(None, 7)
    gpu.launch(FIND_LARGEST, 1, *launch_arguments(gpu), shared_bytes=16)

    written = {
        node.func.attr
        for node in ast.walk(ast.parse(inspect.getsource(cuda)))
        if isinstance(node, ast.Call)
        and isinstance(node.func, ast.Attribute)
        and {"cupy", "_cupy", "pool", "module", "handle"} & set(ast.unparse(node.func).split("."))
    }
    assert len(written) > 10
    assert written <= {name for name, _, _ in machine.log}
    assert hasattr(machine.real.cuda.MemoryPointer, "device_id")


def test_the_stand_in_refuses_a_call_that_cupy_would(machine):
    with pytest.raises(TypeError, match="unexpected keyword"):
        sys.modules["cupy"].RawModule(source="")


def test_open_gpu_describes_the_card_and_returns_one_object(machine):
    gpu = cuda.open_gpu()
    assert (gpu.name, gpu.multiprocessors) == ("cuda:0", 132)
    assert gpu.description == "Some Card, compute capability 9.0, 80.0 GiB"
    assert all(part in gpu.fingerprint for part in ("Some Card", "CUDA 13.1", "NVRTC 13.1", "CuPy"))
    machine.current = 1
    assert cuda.open_gpu(0) is gpu
    assert cuda.open_gpu() is cuda.open_gpu(1) is not gpu


@pytest.mark.parametrize(
    ("fault", "kind", "message"),
    [
        ({"has_driver": False}, NoGpuError, "driver .* is not installed"),
        ({"status": 100}, NoGpuError, "CUDA_VISIBLE_DEVICES"),
        ({"status": 34}, NoGpuError, "shows none"),
        ({"status": 803}, DeviceError, "error 803.*nvidia-smi"),
        ({"version": 11080}, DeviceError, "CUDA 11.8.*Update the driver"),
        ({"current": RuntimeError("insufficient"), "version": 12040}, DeviceError, r"\[cuda12\]"),
        ({"current": 2}, DeviceError, "no cuda:2.*0 to 1"),
        ({"properties": CARD | {"major": 7}}, DeviceError, "7.0.*too old"),
        ({"nvrtc": OSError("libnvrtc")}, DeviceError, r"libnvrtc.*\[cuda13\]"),
        ({"first_result": RuntimeError("cuda_fp16.h")}, DeviceError, "cannot run a kernel"),
        (
            {"first_result": RuntimeError("cudaErrorMemoryAllocation")},
            DeviceError,
            "no free memory",
        ),
    ],
)
def test_a_fault_is_explained_and_remembered(machine, fault, kind, message):
    vars(machine).update(fault)
    for _ in range(2):
        with pytest.raises(DeviceError, match=f'{message}.*device="cpu"') as caught:
            cuda.open_gpu()
        assert caught.type is kind
    assert len(calls(machine, "load")) == 1
    assert len(calls(machine, "getDeviceProperties")) <= 1


def test_missing_and_broken_cupy_are_told_apart(machine, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(DeviceError, match=r"CuPy is not installed.*gpu-unsup\[cuda13\]"):
        cuda.open_gpu()

    cuda._GPUS.forget()
    (tmp_path / "cupy.py").write_text("raise OSError('libcudart is missing')")
    monkeypatch.syspath_prepend(tmp_path)
    del sys.modules["cupy"]
    with pytest.raises(DeviceError, match=r"could not be imported.*libcudart is missing"):
        cuda.open_gpu()


def test_cupy_is_imported_only_for_a_gpu_and_needs_no_cache_folder(tmp_path):
    require_cupy()
    (tmp_path / "file").touch()
    script = """
import os, sys
import pytest
from gpu_unsup._core import cuda, cuda_setup, errors

with pytest.raises(errors.NoGpuError):
    cuda.open_gpu()
assert cuda.gpu_holding([1]) is None and cuda.sparse_gpu_matrix([1]) is None
assert "cupy" not in sys.modules
cuda_setup.import_cupy(cuda_setup.Driver(13000, 1))
assert os.environ["CUPY_CACHE_IN_MEMORY"] == "1"
"""
    changes = {"CUDA_VISIBLE_DEVICES": "-1", "CUPY_CACHE_DIR": str(tmp_path / "file" / "cache")}
    command = [sys.executable, "-c", script]
    result = subprocess.run(command, env=os.environ | changes, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_running_out_of_memory_names_the_card_and_the_remedy(machine):
    gpu = cuda.open_gpu()
    error = machine.real.cuda.memory.OutOfMemoryError(5000, 100, 0)
    message = r"cuda:0 \(Some Card.*5,000 bytes.*float32"
    with pytest.raises(DeviceMemoryError, match=message), gpu.active():
        raise error
    with pytest.raises(DeviceMemoryError), gpu.active():
        raise MemoryError("std::bad_alloc")
    with pytest.raises(MemoryError, match=r"^on the host$"), gpu.active():
        raise MemoryError("on the host")
    assert len(calls(machine, "__enter__")) == len(calls(machine, "__exit__"))


@pytest.mark.parametrize(("limit", "free"), [(0, 1030), (10**6, 1030), (500, 300), (100, 0)])
def test_free_bytes_counts_the_pool_and_its_limit(machine, limit, free):
    machine.pool_limit = limit
    assert cuda.open_gpu().free_bytes() == free


def test_a_launch_compiles_once_types_its_numbers_and_skips_an_empty_grid(machine):
    gpu = cuda.open_gpu()
    for blocks, shared_bytes in (0, 0), (7, 0), (7, 60000), (7, 50000):
        gpu.launch(FIND_LARGEST, blocks, *launch_arguments(gpu), shared_bytes=shared_bytes)
    launches = calls(machine, "__call__")
    assert [options["shared_mem"] for _, options in launches] == [0, 60000, 50000]
    grid, block, arguments = launches[0][0]
    assert (grid, block, type(arguments[1])) == ((7,), (THREADS,), np.int64)
    assert len(calls(machine, "RawModule")) == 1
    assert calls(machine, "max_dynamic_shared_size_bytes") == [((60000,), {})]


def on_second_gpu(array):
    array = array.view(GpuArray)
    array.index = 1
    return array


@pytest.mark.parametrize(
    ("position", "wrong", "error"),
    [
        (0, np.ones(3, np.float64).view(GpuArray), TypeError),
        (0, np.ones(6, np.float32).view(GpuArray)[::2], TypeError),
        (0, np.ones(3, np.float32), TypeError),
        (0, on_second_gpu(np.ones(3, np.float32)), TypeError),
        (1, 3.0, TypeError),
        (1, np.array(3).view(GpuArray), TypeError),
        (1, 2**63, OverflowError),
        (slice(1, 2), [], TypeError),
    ],
    ids=["dtype", "strided", "host", "other_gpu", "float", "array", "overflow", "count"],
)
def test_a_wrong_argument_is_not_launched(machine, position, wrong, error):
    gpu = cuda.open_gpu()
    arguments = launch_arguments(gpu)
    arguments[position] = wrong
    with pytest.raises(error):
        gpu.launch(FIND_LARGEST, 1, *arguments)
    assert not calls(machine, "__call__")


def test_a_compile_error_names_the_kernel(machine):
    gpu = cuda.open_gpu()
    machine.compiled = machine.real.cuda.compiler.CompileException("bad line", "", "k.cu", ())
    with pytest.raises(DeviceError, match=r"(?s)find_largest<float> did not compile.*bad line"):
        gpu.launch(FIND_LARGEST, 1, *launch_arguments(gpu))


def test_foreign_arrays_are_located_and_adopted(machine):
    assert cuda.gpu_holding(np.ones(2)) is None
    assert cuda.gpu_holding(on_second_gpu(np.ones(2))) is cuda.open_gpu(1)
    values = np.arange(6.0).reshape(2, 3)
    tracked = SimpleNamespace(requires_grad=True, detach=lambda: values)
    assert np.shares_memory(cuda.open_gpu().adopt(tracked), values)
    assert cuda.open_gpu().adopt(values.T).flags.c_contiguous


def check_sparse_intake(sparse, to_device):
    data, indices, indptr = np.float32([1, 2, 3, 4]), np.int32([2, 0, 2, 1]), np.int32([0, 3, 4])
    X = sparse.csr_matrix(tuple(to_device(a.copy()) for a in (data, indices, indptr)), shape=(2, 3))
    for given in X, X.copy().tocoo(), X.copy().tocsc():
        matrix, device = cuda.sparse_gpu_matrix(given)
        arrays = [device.read(array) for array in matrix[:3]]
        assert [array.tolist() for array in arrays] == [[2, 4, 4], [0, 2, 1], [0, 2, 3]]
        assert [array.dtype for array in arrays] == [np.float32, np.int32, np.int64]
    assert_array_equal(device.read(X.data), data)
    assert_array_equal(device.read(X.indices), indices)
    assert cuda.sparse_gpu_matrix(sparse.csr_matrix(X.astype(bool)))[0].dtype == np.float64
    with pytest.raises(ValueError, match="Complex"):
        cuda.sparse_gpu_matrix(X.astype(np.complex64))


def test_sparse_intake_on_scipys_twin_of_cupyx(monkeypatch):
    require_cupy()
    from cupyx.scipy.sparse import csr_matrix, issparse

    signature_of(issparse).bind(None)
    for method, arguments in {
        "astype": [float],
        "tocsr": [],
        "copy": [],
        "sum_duplicates": [],
    }.items():
        signature_of(getattr(csr_matrix, method)).bind(None, *arguments)
    assert all(hasattr(csr_matrix, name) for name in ("has_canonical_format", "ndim", "dtype"))

    monkeypatch.setitem(sys.modules, "cupyx.scipy.sparse", scipy.sparse)
    monkeypatch.setattr(cuda, "open_gpu", lambda index: CPU)
    check_sparse_intake(scipy.sparse, np.asarray)


@pytest.mark.cuda
def test_sparse_intake_on_a_card(card):
    import cupyx.scipy.sparse

    check_sparse_intake(cupyx.scipy.sparse, card.put)


@pytest.mark.cuda
def test_a_card_reports_an_impossible_allocation(card):
    with pytest.raises(DeviceMemoryError, match=card.name), card.active():
        card.empty(2**40, card.xp.float64)
