"""How many queries a block of distances takes."""

from gpu_unsup._core.blocks import blocks_within_budget
from gpu_unsup._core.device import CPU
from gpu_unsup.kernels.rows import Rows

_OWN_BYTES_PER_PAIR = 24  # A float64 block, the one before it, and one temporary.
_FEWEST_QUERIES = 128  # Fewer leave tiles half empty.


def query_blocks(queries: Rows, n_rows: int, bytes_per_pair: int) -> list[tuple[int, int]]:
    """On the CPU they stay near the cache's size; a GPU wants few, long launches."""
    per_query = n_rows * (_OWN_BYTES_PER_PAIR + bytes_per_pair)
    most = max(2**26 if queries.device is CPU else 2**30, _FEWEST_QUERIES * per_query)
    return blocks_within_budget(queries.shape[0], per_query, most)
