"""The arrays of PyTorch, JAX and other Array API libraries, none of which is imported here."""

from typing import Any

import numpy as np
import scipy.sparse
from array_api_compat import array_namespace, is_array_api_obj, is_jax_array, is_torch_array
from array_api_compat import device as device_of

from gpu_unsup._core import cuda
from gpu_unsup._core.device import Array, Device
from gpu_unsup._core.errors import DeviceError

_NARROWER = {"float64": "float32", "int64": "int32"}


def is_foreign(X: Any) -> bool:
    return hasattr(type(X), "__dlpack__") and not isinstance(X, np.ndarray) and is_array_api_obj(X)


def unwrapped(X: Any) -> Any:
    """A foreign array as NumPy's or SciPy's, unless it is dense and on a usable GPU.

    Tensors lose their gradients, and half precision in PyTorch and JAX becomes float32.
    Anything else is returned as it is.
    """
    if not is_foreign(X):
        return X
    if is_torch_array(X):
        return _unwrapped_tensor(X.detach())
    if is_jax_array(X):
        xp = array_namespace(X)
        if xp.issubdtype(X.dtype, xp.floating) and X.dtype.itemsize < 4:
            X = X.astype(xp.float32)
        return X if usable_gpu(X) else np.asarray(X)  # DLPack takes no TPU or sharded array.
    return X if usable_gpu(X) else np.from_dlpack(X, device="cpu")


def usable_gpu(X: Any) -> Device | None:
    """The GPU on which `X` can be worked on where it lies."""
    try:
        return cuda.gpu_holding(X)
    except DeviceError:
        # These reach the host without CuPy. The choice of a device reports what is missing.
        if is_torch_array(X) or is_jax_array(X):
            return None
        raise


def place_of(X: Any) -> Any:
    """The `device=` for results. Those of a sharded array go to JAX's default device."""
    return None if is_jax_array(X) and len(X.devices()) > 1 else device_of(X)


def narrowed(array: Array, source: Device, xp: Any, place: Any) -> Array:
    """`array` in 32 bits, if `place` lacks its 64: as Apple's GPU does, and JAX by default."""
    for wide, narrow in _NARROWER.items():
        if array.dtype == getattr(source.xp, wide) and not holds(wide, xp, place):
            return source.xp.astype(array, getattr(source.xp, narrow))
    return array


def holds(dtype: str, xp: Any, place: Any) -> bool:
    return dtype in xp.__array_namespace_info__().dtypes(device=place)


def _unwrapped_tensor(tensor: Any) -> Any:
    if tensor.is_floating_point() and tensor.element_size() < 4:
        tensor = tensor.float()
    if str(tensor.layout).startswith("torch.sparse") and not tensor.dense_dim():
        entries = tensor.cpu().to_sparse_coo().coalesce()
        places = tuple(entries.indices().numpy())
        return scipy.sparse.coo_array((entries.values().numpy(), places), tuple(tensor.shape))
    # Each does nothing to an ordinary tensor. DLPack cannot describe the others.
    tensor = tensor.to_dense().resolve_conj().resolve_neg()
    return tensor if usable_gpu(tensor) else tensor.numpy(force=True)
