"""A CuPy that needs no GPU: it has only what the real one has, and binds each call to the real
one's signature before it acts on NumPy arrays."""

from types import SimpleNamespace

import numpy as np

from tests.kernels.cuda.signatures import signature_of


class GpuArray(np.ndarray):
    index = 0

    @property
    def data(self):
        return SimpleNamespace(device_id=self.index)

    def __dlpack_device__(self):
        return 2, self.index


class Mirror:
    """Offers `members`, each of which `real` must have. Calls are checked and logged."""

    def __init__(self, real, log, **members):
        vars(self).update(_real=real, _log=log)
        for name, member in members.items():
            original = getattr(real, name)
            wrap = callable(member) and not isinstance(member, type | Mirror)
            vars(self)[name] = self._bound(name, original, member) if wrap else member

    def _bound(self, name, original, behaviour):
        def call(*args, **kwargs):
            own = [self] if isinstance(self._real, type) else []
            signature_of(original).bind(*own, *args, **kwargs)
            self._log.append((name, args, kwargs))
            return behaviour(*args, **kwargs)

        return call

    def __setattr__(self, name, value):
        getattr(self._real, name)
        self._log.append((name, (value,), {}))

    def __call__(self, *args, **kwargs):
        return vars(self)["__call__"](*args, **kwargs)

    def __enter__(self):
        self._log.append((self._real.__enter__.__name__, (), {}))

    def __exit__(self, *exception):
        self._log.append((self._real.__exit__.__name__, (), {}))


def stand_in_cupy(cupy, machine):
    """`machine` holds the answers, and a `log` of calls. An answer that is an error is raised."""

    def mirror(real, **members):
        return Mirror(real, machine.log, **members)

    def answer(name):
        def reply(*args, **kwargs):
            value = getattr(machine, name)
            if isinstance(value, Exception):
                raise value
            return value

        return reply

    def nothing(*args, **kwargs):
        return None

    def get_function(name):
        answer("compiled")()
        return mirror(cupy.RawKernel, __call__=nothing)

    pool = mirror(
        cupy.cuda.MemoryPool,
        free_bytes=lambda: 30,
        used_bytes=lambda: 200,
        get_limit=answer("pool_limit"),
    )
    runtime = mirror(
        cupy.cuda.runtime,
        getDevice=answer("current"),
        getDeviceProperties=answer("properties"),
        memGetInfo=lambda: (1000, 2000),
    )
    return mirror(
        cupy,
        __version__=cupy.__version__,
        ndarray=GpuArray,
        asarray=lambda a, order, blocking=False: np.array(a, order=order, copy=None).view(GpuArray),
        asnumpy=np.array,
        empty=lambda shape, dtype: np.empty(shape, dtype).view(GpuArray),
        from_dlpack=np.from_dlpack,
        negative=answer("first_result"),
        get_default_memory_pool=lambda: pool,
        RawModule=lambda **_: mirror(cupy.RawModule, get_function=get_function),
        cuda=mirror(
            cupy.cuda,
            Device=lambda index: mirror(cupy.cuda.Device, synchronize=nothing),
            runtime=runtime,
            nvrtc=mirror(cupy.cuda.nvrtc, getVersion=answer("nvrtc")),
            memory=cupy.cuda.memory,
            compiler=cupy.cuda.compiler,
        ),
    )
