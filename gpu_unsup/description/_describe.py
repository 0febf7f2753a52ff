"""Medians and commonest categories by cluster."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np
from scipy.sparse import issparse

from gpu_unsup._core.device import CPU
from gpu_unsup._core.intake import is_lazy, to_host
from gpu_unsup._core.labels import distinct_labels, take_in_labels
from gpu_unsup.description._description import Description
from gpu_unsup.description._medians import medians_of


def describe_clusters(
    frame: Any, labels: Any, *, names: Sequence[str] | None = None
) -> Description:
    """Give each cluster's size, medians and commonest categories, and what marks it out.

    Parameters
    ----------
    frame : pandas or polars frame, Arrow table, or array of shape (n_samples, n_features)
        The rows in the units that you want to read, so before any scaling. It may have columns
        that the fit never saw. Missing values are passed over, as are dates and nested columns.
    labels : array of shape (n_samples,)
        Integers or strings, matched with the rows by position.
    names : sequence of str, optional
        For the columns. By default a frame's own, and x0, x1 and so on for an array.

    Returns
    -------
    Description
        With `sizes`, `medians`, `top_categories` and more. It prints as a table, and
        `DataFrame(description.to_dict())` makes it a frame.

    Examples
    --------
    >>> import pandas as pd
    >>> shops = pd.DataFrame({"sales": [10, 12, 11, 90, 95], "city": [*"AAABB"]})
    >>> describe_clusters(shops, [0, 0, 0, 1, 1])
    cluster       rows  share  marked out by
          0          3    60%  low sales (11 against 12), city 'A' (100%)
          1          2    40%  high sales (92.5 against 12), city 'B' (100%)
    """
    frame = frame.compute() if is_lazy(frame) else frame
    table = nw.from_native(frame, eager_only=True, pass_through=True)
    if not isinstance(table, nw.DataFrame):
        table = _as_matrix(frame)
    names = _checked_names(table, names)
    labels = to_host(labels)
    codes, n_clusters = numbered = take_in_labels(labels, CPU, n_rows=len(table))
    if not n_clusters:
        raise ValueError("frame has no rows to describe.")
    sizes = np.bincount(codes)

    found = Description(distinct_labels(labels, numbered), sizes, {}, {}, {}, {}, {})
    columns = dict(_columns(table, names))
    numeric = {name: column for name, column in columns.items() if isinstance(column, np.ndarray)}
    numbers = medians_of(numeric, codes, sizes)
    for name, column in columns.items():
        if name in numbers:
            found.medians[name], found.overall_medians[name], found.contrasts[name] = numbers[name]
        else:
            categories = _describe_categories(column, codes, sizes)
            found.top_categories[name], found.top_shares[name], found.contrasts[name] = categories
    return found


def _as_matrix(frame: Any) -> np.ndarray:
    if issparse(host := to_host(frame)):
        raise ValueError(
            "describe_clusters takes no sparse rows. Make the columns that you want to read dense, "
            "as in X[:, columns].toarray()."
        )
    matrix = np.asarray(host)
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise ValueError(
            "frame must be a pandas or polars frame, an Arrow table, or dense real numbers in two "
            f"dimensions. Got {type(frame).__name__} with {matrix.dtype} values of shape "
            f"{matrix.shape}."
        )
    return frame.astype(np.float64).filled(np.nan) if np.ma.is_masked(frame) else matrix


def _checked_names(table: nw.DataFrame[Any] | np.ndarray, names: Sequence[str] | None) -> list[str]:
    width = table.shape[1]
    if names is None:
        names = getattr(table, "columns", [f"x{number}" for number in range(width)])
    if not len(names) == len(set(map(str, names))) == width:
        raise ValueError(f"The {width} columns need as many different names. Got {list(names)}.")
    return list(map(str, names))


def _columns(table: nw.DataFrame[Any] | np.ndarray, names: list[str]) -> Iterator[tuple[str, Any]]:
    """Each column that can be described: numbers as an array, and categories as a series."""
    if isinstance(table, np.ndarray):
        yield from zip(names, table.T, strict=True)
        return
    for name, column in zip(names, table.iter_columns(), strict=True):
        if column.dtype in (nw.Decimal, nw.Object):
            yield from _from_objects(name, column)
        elif column.dtype.is_numeric():
            yield name, np.asarray(column.to_numpy())
        elif column.dtype in (nw.String, nw.Categorical, nw.Enum, nw.Boolean):
            yield name, column


def _from_objects(name: str, column: nw.Series[Any]) -> Iterator[tuple[str, Any]]:
    """pandas keeps decimals, booleans with gaps and mixed cells as Python objects."""
    present = column.drop_nulls().to_list()
    kinds = set(map(type, present))
    if bool not in kinds and all(issubclass(kind, Real | Decimal) for kind in kinds):
        numbers = np.full(len(column), np.nan)
        numbers[~column.is_null().to_numpy()] = present
        yield name, numbers
    elif all(issubclass(kind, Real | str) for kind in kinds):
        yield name, column


def _describe_categories(
    column: nw.Series[Any], codes: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cluster's commonest value, its share, and the contrast."""
    tops, shares, contrasts = np.full(len(sizes), None), np.zeros(len(sizes)), np.zeros(len(sizes))
    is_present = ~column.is_null()
    values = column.filter(is_present).alias("value")
    if values.is_empty():
        return tops, shares, contrasts
    values = values if values.dtype == nw.Boolean else values.cast(nw.String)
    clusters = nw.new_series(
        "code", codes[is_present.to_numpy()], backend=nw.get_native_namespace(values)
    )
    counts = values.to_frame().with_columns(clusters).group_by("code", "value").agg(n=nw.len())
    most = counts.group_by("code").agg(nw.col("n").max())
    best = counts.join(most, on=["code", "n"]).group_by("code", "n").agg(nw.col("value").min())
    totals = counts.join(best.select("value"), on="value", how="semi").group_by("value")
    best = best.join(totals.agg(total=nw.col("n").sum()), on="value")

    at, n, total = (best[name].to_numpy() for name in ("code", "n", "total"))
    tops[at], shares[at] = best["value"].to_list(), n / sizes[at]
    # A value that occurs once, such as a name, says nothing about its cluster.
    contrasts[at] = np.where(n > 1, shares[at] - total / len(codes), 0)
    return tops, shares, contrasts
