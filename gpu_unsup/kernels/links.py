"""The shortest link out of each component: the search in a round of Boruvka's algorithm."""

from typing import NamedTuple, Protocol

from gpu_unsup._core.device import Array
from gpu_unsup.kernels.bodies import bodies_for
from gpu_unsup.kernels.index import Index


class Links(NamedTuple):
    """One for each component."""

    weights: Array  # float64
    sources: Array  # int32: a row of the component
    targets: Array  # int32: a row outside it
    reached: Array  # int32: the component of that row


class Components(Protocol):
    """A partition of the rows, at first with row i alone in component i."""

    def shortest_links(self) -> Links:
        """There must be two components or more.

        Among links of equal weight, any may be chosen, but the same on every run on one device.
        """

    def merge(self, numbers: Array, n_components: int) -> None:
        """Component c becomes `numbers[c]`: int32, with every value below the count in use."""


def indexed_components(index: Index, floors: Array | None) -> Components:
    """A link weighs the most of its rows' exact reduced distance and their two float64 `floors`.

    In few columns all rounds together take about n log n, however many rows or weights are equal.
    """
    return bodies_for(index.space.rows.device, "links").Components(index, floors)
