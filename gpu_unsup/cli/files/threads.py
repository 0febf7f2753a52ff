"""Arrow's functions release the GIL, but each uses one core."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import pyarrow as pa

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def in_threads(function: Callable[[_Item], _Result], items: Sequence[_Item]) -> Iterator[_Result]:
    """`map`, with results and errors in the items' order, and never far ahead of its reader."""
    stride = 4 * pa.cpu_count()
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        for start in range(0, len(items), stride):
            yield from pool.map(function, items[start : start + stride])
