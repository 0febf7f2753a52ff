"""The one door to CuPy."""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib import import_module
from threading import Lock
from typing import Any

import numpy as np

from gpu_unsup._core import transfers
from gpu_unsup._core.cuda_reductions import with_quick_columns
from gpu_unsup._core.cuda_setup import USE_THE_CPU, Driver, broken_install, find_driver, import_cupy
from gpu_unsup._core.cuda_source import Kernel
from gpu_unsup._core.device import Array, Device
from gpu_unsup._core.errors import DeviceError, DeviceMemoryError
from gpu_unsup._core.matrix import Csr
from gpu_unsup._core.streaming import Lane

COMPILE_OPTIONS = ("--std=c++17",)
OLDEST_CAPABILITY = (7, 5)
_DLPACK_GPU_MEMORY = (2, 13)  # kDLCUDA and kDLCUDAManaged


class CudaDevice(Device):
    """One GPU. Work is queued on CuPy's current stream, and belongs inside `active()`.

    Attributes
    ----------
    description : str
        The card's name, compute capability and memory.
    fingerprint : str
        The card and the versions of everything that turns a kernel's source into its behaviour.
    multiprocessors : int
        Sizes grids and launches. No result depends on it.
    """

    kind = "cuda"

    def __init__(self, cupy: Any, index: int, driver: Driver) -> None:
        self._cupy, self._index = cupy, index
        self._functions: dict[Kernel, Any] = {}
        self._shared_limits: dict[Kernel, int] = {}
        self._out_of_memory = cupy.cuda.memory.OutOfMemoryError
        self.name = f"cuda:{index}"
        self.xp = with_quick_columns(import_module("array_api_compat.cupy"))
        self.handle = cupy.cuda.Device(index)

        card = cupy.cuda.runtime.getDeviceProperties(index)
        model, capability = card["name"].decode(), (card["major"], card["minor"])
        self.multiprocessors: int = card["multiProcessorCount"]
        self.description = "{}, compute capability {}.{}, {:.1f} GiB".format(
            model, *capability, card["totalGlobalMem"] / 2**30
        )
        if capability < OLDEST_CAPABILITY:
            raise DeviceError(
                f"{self.name} ({self.description}) is too old: gpu_unsup needs compute capability "
                f"7.5 (Turing) or later. Use a newer card, {USE_THE_CPU}"
            )
        self.fingerprint = "{}; driver for CUDA {}; NVRTC {}.{}; CuPy {}".format(
            self.description, driver.cuda, *cupy.cuda.nvrtc.getVersion(), cupy.__version__
        )

    def put(self, host: np.ndarray) -> Array:
        with self.active():
            if transfers.is_large(host):
                return transfers.upload(self._cupy, self._current, host)
            # Blocking, because the caller may overwrite a pinned `host` at once.
            return self._cupy.asarray(host, order="C", blocking=True)

    def read(self, array: Array) -> np.ndarray:
        with self.active():
            if transfers.is_large(array):
                return transfers.download(self._cupy, self._current, array)
            return self._cupy.asnumpy(array)

    def empty(self, shape: int | tuple[int, ...], dtype: Any) -> Array:
        return self._cupy.empty(shape, dtype)  # The Array API's wrapper would double the time.

    def full(self, shape: int | tuple[int, ...], value: float, dtype: Any) -> Array:
        array = self.empty(shape, dtype)
        array.fill(value)
        return array

    def adopt(self, foreign: Any) -> Array:
        with self.active():
            if not isinstance(foreign, self._cupy.ndarray):
                if getattr(foreign, "requires_grad", False):  # PyTorch refuses to export those.
                    foreign = foreign.detach()
                foreign = self._cupy.from_dlpack(foreign)
            return self._cupy.asarray(foreign, order="C")

    @contextmanager
    def active(self) -> Iterator[None]:
        try:
            with self._current():
                yield
        except MemoryError as error:
            # Thrust, which sorts for CuPy, reports a full card in C++'s words.
            if not isinstance(error, self._out_of_memory) and "bad_alloc" not in str(error):
                raise
            raise DeviceMemoryError(
                f"The job does not fit in the memory of {self.name} ({self.description}): {error} "
                "Free other arrays on the GPU, use float32 or fewer rows, lower scikit-learn's "
                f"working_memory setting, {USE_THE_CPU}"
            ) from error

    def _current(self) -> AbstractContextManager[Any]:
        return self._cupy.cuda.Device(self._index)

    def csr_matrix(self, arrays: tuple[Array, ...], shape: tuple[int, int]) -> Any:
        """cupyx's matrix of these values, columns and offsets."""
        with self.active():
            return import_module("cupyx.scipy.sparse").csr_matrix(arrays, shape=shape)

    def free_bytes(self) -> int:
        """What an allocation could draw on: the card's free memory and CuPy's idle blocks."""
        with self.active():
            pool = self._cupy.get_default_memory_pool()
            free = self._cupy.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
            limit = pool.get_limit()
            return max(0, min(free, limit - pool.used_bytes())) if limit else free

    def lane(self, shape: tuple[int, int], dtype: np.dtype) -> Lane:
        """Buffers through which rows reach this GPU while it works."""
        return Lane(self._cupy, self.active, shape, dtype)

    def synchronize(self) -> None:
        """Wait for all work on the card."""
        with self.active():
            self.handle.synchronize()

    def launch(self, kernel: Kernel, blocks: int, *arguments: Any, shared_bytes: int = 0) -> None:
        """Queue `blocks` blocks of `kernel`, compiling it on first use.

        CuPy passes any argument as raw bytes, so each is checked here against the declaration.
        A pointer takes a C-contiguous array of its type on this device, or None for null. A number
        takes a Python number that its type can hold.
        """
        parameters = kernel.parameters
        if len(arguments) != len(parameters):
            raise TypeError(f"{kernel} takes {len(parameters)} arguments, not {len(arguments)}.")
        checked = []
        # One loop with few calls: a short kernel takes less time than its launch.
        for (name, dtype, is_pointer), argument in zip(parameters, arguments, strict=True):
            if not is_pointer:
                if not isinstance(argument, int) and not (
                    isinstance(argument, float) and dtype.kind == "f"
                ):
                    raise TypeError(
                        f"{kernel}: `{name}` must be a Python number that fits {dtype}."
                    )
                argument = dtype.type(argument)  # Raises OverflowError rather than wrap around.
            elif argument is not None:
                argument = self._resident(argument)
                if argument is None or argument.dtype != dtype or not argument.flags.c_contiguous:
                    raise TypeError(
                        f"{kernel}: `{name}` must be a C-contiguous {dtype} array on {self.name}."
                    )
            checked.append(argument)
        if blocks > 0:  # CuPy would run an empty grid as one block.
            self._run(kernel, blocks, tuple(checked), shared_bytes)

    def _resident(self, argument: Any) -> Any:
        """`argument` as `_run` takes it, or None unless it is an array on this device."""
        here = isinstance(argument, self._cupy.ndarray) and argument.data.device_id == self._index
        return argument if here else None

    def _run(self, kernel: Kernel, blocks: int, arguments: tuple, shared_bytes: int) -> None:
        function = self._functions.get(kernel)
        if function is None:
            function = self._functions[kernel] = self._compile(kernel)
        # Static and dynamic shared memory count together towards the 48 KB allowed unasked.
        if shared_bytes > self._shared_limits.get(kernel, 0):
            function.max_dynamic_shared_size_bytes = self._shared_limits[kernel] = shared_bytes
        function((blocks,), (kernel.threads,), arguments, shared_mem=shared_bytes)

    def _compile(self, kernel: Kernel) -> Any:
        module = self._cupy.RawModule(
            code=kernel.source, options=COMPILE_OPTIONS, name_expressions=[kernel.name]
        )
        try:
            return module.get_function(kernel.name)
        except self._cupy.cuda.compiler.CompileException as error:
            raise DeviceError(
                f"The kernel {kernel} did not compile ({self.fingerprint}). Report this with the "
                f"output of `gpu-unsup doctor`, {USE_THE_CPU}\n{error}"
            ) from error


class _Gpus:
    """What this process has learnt of its GPUs. Failures are kept too: asking again is slow."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._lock = Lock()
        self._runtime: tuple[Any, Driver] | DeviceError | None = None
        self._devices: dict[int, CudaDevice | DeviceError] = {}

    def open(self, index: int | None) -> CudaDevice | DeviceError:
        with self._lock:
            if self._runtime is None:
                self._runtime = _start_runtime()
            if isinstance(self._runtime, DeviceError):
                return self._runtime
            cupy, driver = self._runtime
            if index is None:
                index = cupy.cuda.runtime.getDevice()
            if index not in self._devices:
                self._devices[index] = _start_device(cupy, index, driver)
            return self._devices[index]


def _start_runtime() -> tuple[Any, Driver] | DeviceError:
    try:
        driver = find_driver()
        cupy = import_cupy(driver)
    except DeviceError as error:
        return error
    try:
        cupy.cuda.runtime.getDevice()
    except RuntimeError as error:
        return broken_install(driver, "CuPy's CUDA runtime does not work with this driver", error)
    return cupy, driver


def _start_device(cupy: Any, index: int, driver: Driver) -> CudaDevice | DeviceError:
    if not 0 <= index < driver.n_gpus:
        return DeviceError(
            f"There is no cuda:{index}: the GPUs are numbered 0 to {driver.n_gpus - 1}. "
            f"Choose one of those, {USE_THE_CPU}"
        )
    try:
        device = CudaDevice(cupy, index, driver)
        with device.active():  # CuPy's own kernels need NVRTC's headers, which can be absent.
            device.read(cupy.negative(device.put(np.ones(1))))
    except DeviceError as error:
        return error
    except Exception as error:  # Missing libraries surface as several unrelated types.
        if isinstance(error, MemoryError) or "cudaErrorMemoryAllocation" in str(error):
            return DeviceError(
                f"cuda:{index} has no free memory. Stop what nvidia-smi shows using it and start "
                f"again, {USE_THE_CPU}"
            )
        return broken_install(driver, f"CuPy cannot run a kernel on cuda:{index}", error)
    return device


_GPUS = _Gpus()
if hasattr(os, "register_at_fork"):  # A child cannot use its parent's CUDA context.
    os.register_at_fork(after_in_child=_GPUS.forget)


def open_gpu(index: int | None = None) -> CudaDevice:
    """The GPU numbered `index`, or the current one; the same object on every call.

    Raises `NoGpuError` if there is none to try, and `DeviceError` if one is present but unusable.
    """
    outcome = _GPUS.open(index)
    if isinstance(outcome, DeviceError):
        # A new exception each time: a remembered one would keep its callers' arrays alive.
        raise type(outcome)(*outcome.args) from outcome.__cause__
    return outcome


def gpu_holding(array: Any) -> CudaDevice | None:
    """The GPU in whose memory another library's dense `array` lies, or None."""
    if not hasattr(type(array), "__dlpack_device__"):
        return None
    try:
        memory, index = array.__dlpack_device__()
    except (BufferError, TypeError, ValueError):  # A place or type that DLPack cannot describe.
        return None
    return open_gpu(int(index)) if memory in _DLPACK_GPU_MEMORY else None


def is_sparse_on_gpu(X: Any) -> bool:
    sparse = sys.modules.get("cupyx.scipy.sparse")  # Whoever made such a matrix imported this.
    return sparse is not None and sparse.issparse(X)


def sparse_gpu_matrix(X: Any) -> tuple[Csr, CudaDevice] | None:
    """A cupyx sparse matrix as a float `Csr`, and its GPU; None for anything else.

    `X` is unchanged, and shares its arrays where their form allows.
    """
    if not is_sparse_on_gpu(X):
        return None
    if X.ndim != 2:
        raise ValueError(f"Expected a 2D sparse matrix, got shape {X.shape}. Reshape your data.")
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported. Pass the real part or the magnitudes.")
    device = open_gpu(int(X.data.__dlpack_device__()[1]))
    xp = device.xp
    with device.active():
        matrix = X if X.dtype in (np.float32, np.float64) else X.astype(np.float64)
        matrix = matrix.tocsr()
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        indices = xp.astype(matrix.indices, xp.int32, copy=False)
        indptr = xp.astype(matrix.indptr, xp.int64, copy=False)
        data, indices, indptr = map(device.adopt, (matrix.data, indices, indptr))
    return Csr(data, indices, indptr, matrix.shape), device
