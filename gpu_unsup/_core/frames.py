"""Plain pandas and polars frames, read without a Python call for each column.

narwhals and scikit-learn make several, which on a wide frame outweigh a small job. They see to
whatever is declined here.
"""

from typing import Any

import numpy as np

from gpu_unsup._core.sources import is_instance


def plain_values(X: Any) -> np.ndarray | None:
    """A frame's numbers, which are float32 where scikit-learn would keep them so."""
    if is_instance(X, "pandas", "DataFrame"):
        dtypes = set(X.dtypes.tolist())
        if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
            return X.to_numpy(np.result_type(*dtypes))
    elif is_instance(X, "polars", "DataFrame"):
        kinds: set[Any] = set(map(type, X.dtypes))
        names = {kind.__name__ for kind in kinds}
        are_numbers = all(kind.is_integer() or kind.is_float() for kind in kinds)
        if are_numbers and names.isdisjoint({"Int128", "UInt128"}):
            values = X.to_numpy()
            if values.dtype.kind in "iuf":
                # Polars also gives float32 for mixtures, and for short integers with nulls.
                is_double = values.dtype == np.float32 and names != {"Float32"}
                return values.astype(np.float64) if is_double else values
    return None


def plain_names(X: Any) -> list[str] | None:
    """A frame's column names if they are distinct strings, and none if they are its numbers."""
    if is_instance(X, "polars", "DataFrame"):
        return X.columns
    if not is_instance(X, "pandas", "DataFrame"):
        return None
    if is_instance(X.columns, "pandas", "RangeIndex"):
        return []
    names = np.asarray(X.columns, object).tolist()
    return names if set(map(type, names)) == {str} and len(set(names)) == len(names) else None
