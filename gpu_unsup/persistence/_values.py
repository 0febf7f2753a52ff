"""Parameters and fitted values as JSON's types and host arrays.

What JSON has no type for becomes an object with one key, which names the type.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse

from gpu_unsup._algorithms.neighbors.fitted import FittedRows
from gpu_unsup._core.device import CPU
from gpu_unsup._core.intake import Table, take_in, to_host
from gpu_unsup._core.matrix import Csr, map_arrays
from gpu_unsup._core.output import NUMPY
from gpu_unsup.persistence._archive import is_storable
from gpu_unsup.persistence._errors import NewerError
from gpu_unsup.persistence._layouts import RECORDS

_RECORD_NAMES = {kind: name for name, kind in RECORDS.items()}
_TWISTER, _TWISTER_WORDS = "MT19937", 624


class _UnstorableError(Exception):
    """Its message says what the value is."""


class Encoder:
    """For one file. A generator that two values share is still shared after loading."""

    def __init__(self) -> None:
        self._generators: dict[int, Any] = {}

    def encode(self, value: Any, where: str) -> Any:
        try:
            return self._encode(value)
        except _UnstorableError as error:
            raise ValueError(
                f"Cannot save {where}: it holds {error}, and a saved model holds only numbers and "
                "text. Give a name or an array instead, or use pickle."
            ) from None

    def _encode(self, value: Any) -> Any:
        if isinstance(value, np.generic) and is_storable(value.dtype):
            return {"scalar": [value.dtype.name, self._encode(value.item())]}
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}
        if isinstance(value, int | float | str | None):
            return value
        if name := _RECORD_NAMES.get(type(value)):
            return {name: {field: self._encode(x) for field, x in value._asdict().items()}}
        if type(value) is list:
            return [self._encode(item) for item in value]
        if type(value) is tuple:
            return {"tuple": [self._encode(item) for item in value]}
        if isinstance(value, Mapping):
            return {"dict": [[self._encode(key), self._encode(x)] for key, x in value.items()]}
        if isinstance(value, np.random.RandomState):
            return self._generators.setdefault(id(value), _encode_generator(value))
        if isinstance(value, FittedRows):  # Its search indexes are rebuilt on first use.
            rows = map_arrays(value.table.device.read, value.table.values)
            stored = {"csr_matrix": _csr_parts(rows)} if isinstance(rows, Csr) else rows
            return {"rows": {"values": stored, "metric": self._encode(value.metric)}}
        return _encode_array(to_host(value))


def _encode_generator(generator: np.random.RandomState) -> dict[str, Any]:
    state: Any = generator.get_state(legacy=False)
    if state["bit_generator"] != _TWISTER:
        raise _UnstorableError(f"a RandomState that draws from {state['bit_generator']}")
    spare = state["gauss"] if state["has_gauss"] else None
    words, position = state["state"]["key"], state["state"]["pos"]
    return {"random_state": {"words": words, "position": position, "spare_normal": spare}}


def _encode_array(value: Any) -> Any:
    if scipy.sparse.issparse(value):
        tag = "csr_array" if isinstance(value, scipy.sparse.sparray) else "csr_matrix"
        return {tag: _csr_parts(value.tocsr())}
    if hasattr(value, "shape"):
        array = np.asarray(value)
        if is_storable(array.dtype):
            return array
        if array.ndim == 1 and all(isinstance(item, str) for item in array):
            return {"strings": array.tolist()}
    raise _UnstorableError("a function" if callable(value) else f"a {type(value).__name__}")


def _csr_parts(matrix: Any) -> dict[str, Any]:
    arrays = {name: _encode_array(getattr(matrix, name)) for name in ("data", "indices", "indptr")}
    return {**arrays, "shape": [int(size) for size in matrix.shape]}


class Decoder:
    """For one file."""

    def __init__(self) -> None:
        self._generators: dict[int, np.random.RandomState] = {}

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        ((tag, content),) = node.items()
        match tag:
            case "scalar" if is_storable(dtype := np.dtype(content[0])):
                return dtype.type(self.decode(content[1]))
            case "float":
                return float(content)
            case "tuple":
                return tuple(self.decode(content))
            case "dict":
                return dict(self.decode(content))
            case "strings":
                return np.array(content, dtype=object)
            case "csr_array" | "csr_matrix":
                return _decode_csr(content, getattr(scipy.sparse, tag))
            case "random_state":
                return self._generators.setdefault(id(content["words"]), _generator(**content))
            case "rows":
                rows = _decode_rows(self.decode(content["values"]))
                return FittedRows(Table(rows, CPU, NUMPY), self.decode(content["metric"]))
        if tag not in RECORDS:
            raise NewerError(f"values of type {tag!r}")
        if odd := sorted(content.keys() ^ RECORDS[tag]._fields):
            raise ValueError(f"its {tag} differs from this release's in the field {odd[0]!r}")
        return RECORDS[tag](**{field: self.decode(value) for field, value in content.items()})


def _decode_csr(parts: dict[str, Any], kind: Any) -> Any:
    indices, indptr = parts["indices"], parts["indptr"]
    matrix = kind((parts["data"], indices, indptr), shape=tuple(parts["shape"]))
    matrix.check_format(full_check=True)
    if (np.diff(indptr) < 0).any():  # SciPy does not look when there are no entries.
        raise ValueError("a sparse matrix has rows out of order")
    return matrix


def _decode_rows(matrix: Any) -> Any:
    """In the layout that kernels assume. `take_in` would reorder a sparse row's entries."""
    if not scipy.sparse.issparse(matrix):
        return take_in(matrix).values
    indices, indptr = matrix.indices.astype(np.int32, copy=False), matrix.indptr.astype(np.int64)
    if matrix.dtype not in (np.float32, np.float64):
        raise ValueError(f"its rows hold {matrix.dtype}")
    return Csr(matrix.data, indices, indptr, matrix.shape)


def _generator(words: np.ndarray, position: int, spare_normal: float | None) -> Any:
    if not 0 <= position <= _TWISTER_WORDS:  # NumPy would read past the words.
        raise ValueError(f"a random generator is at position {position}")
    generator = np.random.RandomState(0)
    has_spare = int(spare_normal is not None)
    generator.set_state((_TWISTER, words, position, has_spare, spare_normal or 0.0))
    return generator
