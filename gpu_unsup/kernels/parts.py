"""Rows in parts: the one way in which Lloyd, seeding, EM, PCA and the scaler see their data.

`fold` merges a statistic over the parts, `per_row` gives a result for each row, and `gathered`
fetches given rows. `Rows` are the case of one part, in which the function is simply called.

For `Parts`, parameters and merged statistics lie on the host, and functions must be picklable.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol, TypeAlias, TypeVar
from uuid import uuid4

import numpy as np

from gpu_unsup._core.blocks import working_memory
from gpu_unsup._core.device import CPU, Array, Device
from gpu_unsup._core.output import Recipient
from gpu_unsup._core.sources import Source
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.take import take_rows

Result = TypeVar("Result")
Merge: TypeAlias = Callable[[Any, Any], Any]
Lens: TypeAlias = Callable[[Rows], Rows]

_LEAST_KEPT_PER_ROW = 8  # One upper and one lower bound.


class Memo:
    """State that speeds up a series of passes. A part may lose it at any time.

    Between passes, one of several parts keeps its state only on the CPU, and only if the state says
    that it `outlives_rows`. It must then have `attach(rows)`, which with None lets the rows go.

    Attributes
    ----------
    is_lasting : bool
        Whether state can be expected to reach the next pass.
    bytes_per_row : float or None
        This part's share of the budget for optional state; None for the whole budget.
    is_erratic : bool
        Whether chance decides when state is lost, so that no bit of a result may rest on it.
    """

    def __init__(
        self, is_lasting: bool = True, bytes_per_row: float | None = None, is_erratic: bool = False
    ) -> None:
        self.is_lasting, self.bytes_per_row, self.is_erratic = is_lasting, bytes_per_row, is_erratic
        self.state: Any = None

    @cached_property
    def token(self) -> str:
        return uuid4().hex


class Shelf:
    """Where a part's memo waits for the next pass. A pickled copy is empty."""

    def __init__(self, *_: object) -> None:
        self.memos: dict[str | None, Memo] = {}

    def __reduce__(self) -> tuple[type, tuple]:
        return Shelf, ()


class Visit(NamedTuple):
    """What one pass does to each part."""

    function: Callable[..., Any]
    arguments: tuple
    magnitude: float
    dtype: np.dtype
    is_weighted: bool
    lens: Lens | None = None
    token: str | None = None  # Names the memo, if the function takes one.
    bytes_per_row: float = 0.0
    is_erratic: bool = False

    def on(self, device: Device) -> "Visit":
        def put(leaf: Any) -> Any:
            return device.put(leaf) if isinstance(leaf, np.ndarray) else leaf

        return self if device is CPU else self._replace(arguments=_each_leaf(put, self.arguments))

    def run(self, rows: Rows, shelf: Shelf | None = None) -> Any:
        """The function's result, where the rows are."""
        rows = rows.reaching(self.magnitude)
        rows = rows.widened() if self.dtype == np.float64 else rows
        rows = self.lens(rows) if self.lens else rows
        shelf = shelf if shelf and rows.device is CPU else None
        memo = shelf.memos.pop(self.token, None) if shelf else None
        if shelf:
            shelf.memos.clear()
        if self.token is None:
            return self.function(rows, *self.arguments)
        if memo:
            memo.state.attach(rows)
        else:
            memo = Memo(True, self.bytes_per_row, self.is_erratic) if shelf else Memo(False)
        result = self.function(rows, memo, *self.arguments)
        if shelf and getattr(memo.state, "outlives_rows", False):
            memo.state.attach(None)
            shelf.memos[self.token] = memo
        return result

    def statistic(self, rows: Rows, shelf: Shelf | None = None) -> Any:
        """The function's result, on the host."""

        def read(leaf: Any) -> Any:
            is_there = hasattr(leaf, "device") and not isinstance(leaf, np.ndarray | np.generic)
            return rows.device.read(leaf) if is_there else leaf

        return _each_leaf(read, self.run(rows, shelf))


class Keeper(Protocol):
    """Holds the parts, none of them empty, and takes a visit to each."""

    name: str  # Where the work runs.

    def fold(self, visit: Visit, merge: Merge) -> Any: ...

    def per_row(self, visit: Visit, width: int | None, dtype: np.dtype, to: Recipient) -> Any: ...

    def take(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The chosen rows and their weights."""

    def locate(self, fractions: np.ndarray) -> np.ndarray:
        """For each fraction in [0, 1), the row at which the running weight passes that share."""


@dataclass(frozen=True)
class Parts:
    """Dense rows that are never all in one place. The attributes mean what those of `Rows` do."""

    keeper: Keeper
    source: Source
    dtype: np.dtype
    magnitude: float
    weights: Any = None  # A NumPy or Dask array.
    lens: Lens | None = None  # Changes each row, and perhaps its weight, whenever it is read.

    device: ClassVar[Device] = CPU
    is_sparse: ClassVar[bool] = False

    @property
    def shape(self) -> tuple[int, int]:
        return self.source.shape

    def reaching(self, magnitude: float) -> "Parts":
        return replace(self, magnitude=magnitude)

    def unweighted(self) -> "Parts":
        return replace(self, weights=None)

    def widened(self) -> "Parts":
        return replace(self, dtype=np.dtype(np.float64))

    def visit(self, function: Callable[..., Any], arguments: tuple) -> Visit:
        is_weighted = self.weights is not None
        return Visit(function, arguments, self.magnitude, self.dtype, is_weighted, self.lens)


Data: TypeAlias = Rows | Parts
SomeData = TypeVar("SomeData", bound=Data)


def fold(
    data: Data,
    function: Callable[..., Result],
    merge: Callable[[Result, Result], Result],
    *arguments: Any,
    memo: Memo | None = None,
) -> Result:
    """`function(rows, [memo,] *arguments)` for each part, merged in a fixed order.

    Arrays in `arguments` and in the result, also within tuples, lie on `data.device`, and the
    function sees them on its rows' device. It may return NumPy arrays too; `merge` sees only those.
    """
    if isinstance(data, Rows):
        return function(data, memo, *arguments) if memo else function(data, *arguments)
    visit = data.visit(function, arguments)
    if memo:
        allowance = max(_LEAST_KEPT_PER_ROW, working_memory() / 4 / data.shape[0])
        visit = visit._replace(token=memo.token, bytes_per_row=allowance)
    return data.keeper.fold(visit, merge)


def per_row(
    data: Data,
    function: Callable[[Rows], Array],
    recipient: Recipient,
    dtype: Any,
    width: int | None = None,
) -> Any:
    """`function(rows)` for each part, joined and handed over as `dtype`. For Dask it is lazy.

    `width` is the result's number of columns, if it has any.
    """
    if isinstance(data, Rows):
        return recipient.deliver(function(data), data.device, np.dtype(dtype))
    return data.keeper.per_row(data.unweighted().visit(function, ()), width, dtype, recipient)


def gathered(data: Data, indices: np.ndarray) -> Rows:
    """The rows at host int64 `indices`, with their weights, on `data.device`."""
    if isinstance(data, Rows):
        return take_rows(data, data.device.put(indices))
    values, weights = data.keeper.take(indices)
    weights = None if data.weights is None else weights
    rows = Rows(values.astype(data.dtype, copy=False), CPU, data.magnitude, weights)
    return data.lens(rows) if data.lens else rows


def for_drawing(data: Data) -> Data:
    """Parts that lie in one host array, as CPU `Rows`.

    Draws from them are then scikit-learn's, whether or not the rows fit on the GPU or in RAM.
    """
    if isinstance(data, Rows) or data.lens or not data.source.is_plain_array:
        return data
    if data.dtype != data.source.dtype:  # Widening would copy them all.
        return data
    return Rows(data.source.load(), CPU, data.magnitude, data.weights)


def total_weight(data: Data) -> float:
    if data.weights is None:
        return data.shape[0]
    return float((data.device.read(data.weights) if isinstance(data, Rows) else data.weights).sum())


def place_of(data: Data) -> str:
    """What `device_` reports."""
    return data.device.name if isinstance(data, Rows) else data.keeper.name


def added(first: Any, second: Any) -> Any:
    """The merge of sums, or of tuples of them."""
    if isinstance(first, tuple):
        return _like(first, map(added, first, second))
    return first + second


def _each_leaf(function: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, tuple):
        return _like(tree, (_each_leaf(function, branch) for branch in tree))
    return function(tree)


def _like(model: tuple, items: Any) -> tuple:
    return getattr(model, "_make", tuple)(items)
