"""Disjoint sets in an array of parents, where a root is its own."""

from typing import Any

import numpy as np

from gpu_unsup.kernels.cpu.compiling import helper
from gpu_unsup.kernels.cpu.vectors import item, put


@helper
def root_of(parents: np.ndarray, member: Any) -> Any:
    """It shortens the path, but only replaces ancestors by ancestors, so threads may race."""
    root = np.int64(item(parents, member))
    if item(parents, root) != root:
        while item(parents, root) != root:
            above = np.int64(item(parents, root))
            put(parents, root, item(parents, above))
            root = above
        put(parents, member, root)
    return root
