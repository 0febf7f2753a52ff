"""The neighbour index: exact searches among dense rows under a tuned metric.

Points are reordered in space into leaves, under a binary tree with bounds at each node. Each device
has one traversal, which drops the nodes that a group of queries cannot reach and passes the rest
through the distance tiling to a reduction; where few would be dropped, a GPU sifts all pairs. Lower
precision only screens: every result is what the exact reduced distances of `kernels/space.py` give,
so it is the same on every device.

For all the searches:

- `queries` is a `Space` made to meet the index's, of either dtype and any magnitude. Passing the
  index's own `space` object is quicker than an equal one, and lets symmetry be used.
- A row is *within* `limit` of a query if their exact reduced distance is at most `limit`, which is
  at least 0 and may be the largest float. A row is within any limit of itself.
- Rows are numbered as in the `Space`, never as in the tree. Distances are the metric's own.
- Memory is the result, up to two copies of the points, a few numbers per row and `working_memory`.
  Lists of neighbours in the making may take about twice the result again.
- Equal rows, far outliers and groups far apart do not make a search in few columns quadratic.
- The host may wait.
"""

from typing import Protocol

from gpu_unsup._core.device import Array
from gpu_unsup.kernels.bodies import bodies_for
from gpu_unsup.kernels.space import Space

MOST_NEIGHBORS = 1024  # That every device's index can find


class Index(Protocol):
    space: Space
    most_neighbors: float
    overhead: int  # Columns of pairs that the device could measure while the host plans a search

    def nearest(self, queries: Space, k: int, *, skip_own: bool = False) -> tuple[Array, Array]:
        """Each query's k closest rows, in order of distance and then of number.

        Returns float64 distances and int64 rows, both of shape (m, k). With `skip_own`, which
        needs the index's own space, no row is its own neighbour. k is at most `most_neighbors`,
        and at most the number of rows that can be found.
        """

    def share_searched(self, k: int) -> float:
        """Roughly the cost of `nearest(space, k)`, over that of tiles of all pairs. It is quick."""

    def weigh_within(
        self, queries: Space, limit: float, weights: Array | None, enough: float
    ) -> Array:
        """The total weight of the rows within `limit` of each query, as float64 of shape (m,).

        `weights` is float64 of shape (n,), or None for ones. A search may stop at any total that
        reaches `enough`, which must be infinite if a weight is negative.
        """

    def list_within(self, queries: Space, limit: float) -> tuple[Array, Array, Array]:
        """The rows within `limit` of each query, as a CSR matrix with unsorted lines.

        Returns float64 distances, int64 rows, and int64 offsets of shape (m + 1,).
        """

    def connect(self, members: Array, limit: float) -> Array:
        """Join the `members`, bool of shape (n,), that are within `limit` of each other.

        Returns int32 of shape (n,): the lowest row of each member's connected component, and -1
        for other rows. In few columns, the time does not grow with the limit.
        """

    def lowest_within(
        self, queries: Space, limit: float, labels: Array, among: Array | None = None
    ) -> Array:
        """The lowest label among the rows within `limit` of each query, as int32 of shape (m,).

        `labels` is int32 of shape (n,). Rows labelled -1 do not count, and -1 is for none found.
        With bool `among`, which needs the index's own space, the other queries get -1 unsearched.
        """


def build_index(space: Space) -> Index:
    """Index the points, on their device. Searches do not change it, and may run at once."""
    return bodies_for(space.rows.device, "index").Index(space)
