"""The one intake of arrays. It converts and checks shapes, and never writes to what it is given."""

import numbers
from typing import Any, NamedTuple

import narwhals.stable.v2 as narwhals
import numpy as np
import scipy.sparse
from sklearn.utils import check_array

from gpu_unsup._core import cuda
from gpu_unsup._core.blocks import working_memory
from gpu_unsup._core.copying import is_packed, packed
from gpu_unsup._core.device import CPU, Device
from gpu_unsup._core.foreign import unwrapped
from gpu_unsup._core.frames import plain_values
from gpu_unsup._core.matrix import Csr, Matrix
from gpu_unsup._core.non_numbers import first_non_number
from gpu_unsup._core.output import NUMPY, Recipient, recipient_for
from gpu_unsup._core.sources import MOST_ROWS_OR_COLUMNS, Source, is_instance, is_stored

_FLOATS = (np.float64, np.float32)  # Other dtypes become the first, as in scikit-learn.
_LARGEST_WEIGHT = 1e60
_NO_WEIGHT = "Every sample_weight is zero. At least one weight must be non-zero."


class Table(NamedTuple):
    """A non-empty float matrix, still where its owner keeps it. Its values are not yet checked."""

    values: Matrix  # Or a `Source`, for callers that take rows in parts.
    device: Device
    recipient: Recipient

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.float32 if self.values.dtype == self.device.xp.float32 else np.float64)


def take_in(X: Any, name: str = "X", *, in_parts: bool = False, by_columns: bool = False) -> Table:
    """Accept an array of any library, a frame, a sparse matrix or nested lists.

    With `in_parts`, Dask collections and stored arrays past the budget are left where they are.
    With `by_columns`, so are host floats in Fortran order, as a frame's are.
    """
    if isinstance(X, Table):  # A sweep converts and moves its data once, for all its fits.
        return X
    if type(X) is not np.ndarray and (source := _source_of(X, name)):
        table = Table(source, CPU, NUMPY)
        if in_parts and (is_partitioned(source) or source.n_bytes > working_memory()):
            return table
        return loaded(table)
    if hasattr(X, "shape"):
        _check_shape(tuple(X.shape), name)  # Before any copy is made.
    if type(X) is np.ndarray and X.dtype.kind in "biuf":
        return Table(_as_floats(X, by_columns), CPU, NUMPY)
    if (values := plain_values(X)) is not None:
        return Table(_as_floats(values, by_columns), CPU, NUMPY)
    X, recipient = unwrapped(X), recipient_for(X)
    if scipy.sparse.issparse(X):
        return Table(_host_csr(X), CPU, recipient)
    if hasattr(X, "sparse") and hasattr(X.sparse, "to_coo"):  # A pandas frame of sparse columns.
        if all(dtype.fill_value == 0 for dtype in X.dtypes):
            return Table(_host_csr(X.sparse.to_coo()), CPU, NUMPY)
        X = X.sparse.to_dense()
    if on_gpu := cuda.sparse_gpu_matrix(X):
        return Table(*on_gpu, recipient_for(on_gpu[0].data))
    if gpu := cuda.gpu_holding(X):
        return Table(_gpu_dense(X, gpu, name), gpu, recipient)
    return Table(_as_floats(np.asarray(_host_dense(X, name)), by_columns), CPU, recipient)


def is_lazy(X: Any) -> bool:
    """Whether `X` is a Dask array, frame or series."""
    return hasattr(type(X), "__dask_graph__") and not hasattr(type(X), "dims")  # Not xarray's.


def is_partitioned(values: Matrix) -> bool:
    return is_instance(values, "gpu_unsup._core.partitions", "Partitions")


def counted(table: Table) -> Table:
    """`table` with a known number of rows."""
    if is_partitioned(source := table.values):
        source.count()
        _check_shape(source.shape, source.name, is_limited=False)
    return table


def loaded(table: Table) -> Table:
    """`table` in memory, or an error if it does not fit."""
    if not isinstance(source := table.values, Source):
        return table
    _check_shape(counted(table).shape, source.name)
    return take_in(source.load(), source.name)


def _source_of(X: Any, name: str) -> Source | None:
    if not (is_lazy(X) or is_stored(X)):
        return None
    if X.ndim != 2:
        _check_shape(tuple(X.shape or ()), name)
    if is_lazy(X):
        from gpu_unsup._core.partitions import Partitions

        source: Source = Partitions(X, name)
    else:
        source = Source(X, name)
    _check_shape(source.shape, name, is_limited=False)
    return source


def take_in_small(X: Any, name: str) -> np.ndarray:
    """A matrix such as a set of centres, dense and float64, on the host. It may be `X` itself."""
    values, device, _ = take_in(X.toarray() if hasattr(X, "toarray") else X, name)
    return packed(device.read(values), np.float64)


def take_in_weights(sample_weight: Any, n_rows: int, *, signed: bool = False) -> np.ndarray | None:
    """`sample_weight` as float64 on the host, or None for all ones. `signed` allows negatives."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, numbers.Real):
        sample_weight = np.full(n_rows, float(sample_weight))
    weights = check_array(
        to_host(sample_weight),
        ensure_2d=False,
        dtype=np.float64,
        order="C",
        input_name="sample_weight",
    )
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, expected ({n_rows},): one weight per row."
        )
    _check_weights(weights, signed)
    if not weights.any():
        raise ValueError(_NO_WEIGHT)
    return weights


def weights_for(table: Table, sample_weight: Any) -> Any:
    """As `take_in_weights`, but for Dask rows the weights are a Dask array of host blocks."""
    if sample_weight is None or not is_partitioned(table.values):
        return take_in_weights(sample_weight, table.shape[0])
    from gpu_unsup._core.partitions import extremes

    if not (is_lazy(sample_weight) or isinstance(sample_weight, numbers.Real)):
        sample_weight = take_in_weights(sample_weight, table.shape[0])
    weights = table.values.aligned(sample_weight)
    weights = weights.map_blocks(_host_weights, meta=np.empty(0)).persist()
    if not any(extremes(weights)):
        raise ValueError(_NO_WEIGHT)
    return weights


def _host_weights(block: Any, block_info: Any = None) -> np.ndarray:
    weights = np.ascontiguousarray(to_host(block), np.float64)
    _check_weights(weights, False, first=block_info[0]["array-location"][0][0])
    return weights


def _check_weights(weights: np.ndarray, signed: bool, first: int = 0) -> None:
    least, bound = (
        (-_LARGEST_WEIGHT, f"at least -{_LARGEST_WEIGHT:g}") if signed else (0, "non-negative")
    )
    if not least <= weights.min() <= weights.max() <= _LARGEST_WEIGHT:
        row = int(np.flatnonzero(~((weights >= least) & (weights <= _LARGEST_WEIGHT)))[0])
        raise ValueError(
            f"sample_weight is {weights[row]:g} in row {first + row}. Weights must be {bound} and "
            f"at most {_LARGEST_WEIGHT:g}."
        )


def to_host(array: Any) -> Any:
    """Another library's array as NumPy's, or if sparse as SciPy's; anything else as it is."""
    if cuda.is_sparse_on_gpu(array):
        return array.get()
    gpu = cuda.gpu_holding(array := unwrapped(array))
    return gpu.read(gpu.adopt(array)) if gpu else array


def _as_floats(X: np.ndarray, by_columns: bool) -> np.ndarray:
    if by_columns and X.dtype in _FLOATS and is_packed(X.T):
        return X
    return packed(X, np.float32 if X.dtype == np.float32 else np.float64)


def _plain(vector: np.ndarray, dtype: Any = None) -> np.ndarray:
    vector = np.asarray(vector, dtype)
    return vector if is_packed(vector) else vector.copy()


def _check_shape(shape: tuple[int, ...], name: str, *, is_limited: bool = True) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"Expected a 2D array for {name}, got {len(shape)}D with shape {shape}. Reshape your "
            "data to (rows, columns): reshape(-1, 1) for one column, reshape(1, -1) for one row."
        )
    if 0 in shape:
        what = "sample" if shape[0] == 0 else "feature"
        raise ValueError(
            f"{name} is empty: found 0 {what}(s) (shape={shape}) while a minimum of 1 is required. "
            "Check the step that loaded or filtered it."
        )
    if (max(shape) if is_limited else shape[1]) > MOST_ROWS_OR_COLUMNS:
        raise ValueError(
            f"{name} has shape {shape}; the limit is {MOST_ROWS_OR_COLUMNS:,} rows and as many "
            "columns. Fit on a sample, or in parts with partial_fit."
        )


def _gpu_dense(X: Any, gpu: Device, name: str) -> Matrix:
    with gpu.active():
        xp, values = gpu.xp, gpu.adopt(X)
        if xp.isdtype(values.dtype, "complex floating"):
            raise ValueError(f"Complex data not supported. Give {name} real columns.")
        return values if values.dtype == xp.float32 else xp.astype(values, xp.float64, copy=False)


def _host_csr(X: Any) -> Csr:
    matrix = X
    if X.format != "csr" or X.dtype not in _FLOATS:
        matrix = check_array(X, accept_sparse="csr", dtype=_FLOATS, ensure_all_finite=False)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return Csr(
        _plain(matrix.data[: matrix.nnz]),
        _plain(matrix.indices[: matrix.nnz], np.int32),
        _plain(matrix.indptr, np.int64),
        matrix.shape,
    )


def _host_dense(X: Any, name: str) -> np.ndarray:
    if np.ma.is_masked(X):
        raise ValueError(f"{name} has masked (missing) values. Drop those rows or impute them.")
    frame = narwhals.from_native(X, eager_only=True, pass_through=True)
    dtypes = set(frame.schema.dtypes()) if isinstance(frame, narwhals.DataFrame) else set()
    if too_long := dtypes & {narwhals.Int128(), narwhals.UInt128()}:  # NumPy has no such types.
        as_floats = narwhals.selectors.by_dtype(*too_long).cast(narwhals.Float64)
        return _host_dense(frame.with_columns(as_floats).to_native(), name)
    is_single = dtypes == {narwhals.Float32}
    are_numbers = all(dtype.is_integer() or dtype.is_float() for dtype in dtypes)
    # Which mixtures with float32 stay float32 is left to scikit-learn.
    if dtypes and are_numbers and (is_single or narwhals.Float32 not in dtypes):
        values = X.to_numpy() if hasattr(X, "to_numpy") else np.asarray(X)
        if values.dtype.kind in "iuf" and (values.dtype == np.float32) == is_single:
            return values
    try:
        values = check_array(
            X,
            dtype=np.float32 if is_single else _FLOATS,
            ensure_all_finite=False,
            ensure_2d=False,
            allow_nd=True,
            ensure_min_samples=0,
            ensure_min_features=0,
        )
    except (TypeError, ValueError) as error:
        if message := first_non_number(frame, name):
            raise ValueError(message) from error
        raise
    _check_shape(values.shape, name)
    return values
