"""What `describe_clusters` returns."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

_LEAST_CONTRAST = 0.25
_MOST_SHOWN = 20
_LONGEST_TEXT = 30


class Mark(NamedTuple):
    """A column in which a cluster differs from the whole table."""

    column: str
    value: Any  # The cluster's median, or its commonest category.
    contrast: float
    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, repr=False, eq=False)
class Description:
    """Sizes and typical values. Its arrays are NumPy's, with an entry for each of `labels`.

    Attributes
    ----------
    labels : array
        The distinct labels, ascending. Noise, -1, is described like a cluster.
    sizes : int array
    medians : dict of float arrays
        For each numeric column. NaN where a cluster has no value.
    overall_medians : dict of floats
        The same over all rows.
    top_categories : dict of object arrays
        For each column of text, categories or booleans, the commonest value; of equals, the first
        in sorted order. None where a cluster has no value.
    top_shares : dict of float arrays
        The share of the cluster's rows that have that value.
    contrasts : dict of float arrays
        How far each cluster stands out in each column, from -1 to 1. For numbers, the share of all
        values below the cluster's median, less the share above. For categories, the top one's
        share in the cluster, less its share in the table.
    """

    labels: np.ndarray
    sizes: np.ndarray
    medians: dict[str, np.ndarray]
    overall_medians: dict[str, float]
    top_categories: dict[str, np.ndarray]
    top_shares: dict[str, np.ndarray]
    contrasts: dict[str, np.ndarray]

    def marks(self, label: Any, limit: int = 3) -> list[Mark]:
        """The columns that set a cluster apart, the most telling first."""
        at = bisect_left(self.labels, label)
        if at == len(self.labels) or self.labels[at] != label:
            raise ValueError(f"No cluster has the label {label!r}.")
        strengths = {
            name: abs(contrasts[at]) if name in self.medians else contrasts[at]
            for name, contrasts in self.contrasts.items()
        }
        telling = [name for name, strength in strengths.items() if strength >= _LEAST_CONTRAST]
        telling.sort(key=strengths.__getitem__, reverse=True)
        return [self._mark(name, at) for name in telling[:limit]]

    def to_dict(self) -> dict[str, list[Any]]:
        """Columns of a table with a row for each cluster, as frame libraries take them."""
        columns = {"cluster": self.labels, "size": self.sizes}
        columns |= {f"median {name}": medians for name, medians in self.medians.items()}
        for name, categories in self.top_categories.items():
            columns |= {f"top {name}": categories, f"share of top {name}": self.top_shares[name]}
        return {name: column.tolist() for name, column in columns.items()}

    def _mark(self, name: str, at: int) -> Mark:
        contrast = float(self.contrasts[name][at])
        if name in self.medians:
            value, overall = float(self.medians[name][at]), self.overall_medians[name]
            side, (own, others) = "high" if contrast > 0 else "low", _told_apart(value, overall)
            return Mark(name, value, contrast, f"{side} {name} ({own} against {others})")
        value = self.top_categories[name][at]
        is_long = len(str(value)) > _LONGEST_TEXT
        shown = f"{value[: _LONGEST_TEXT - 3]}..." if is_long else value
        return Mark(name, value, contrast, f"{name} {shown!r} ({self.top_shares[name][at]:.0%})")

    def __repr__(self) -> str:
        largest = np.sort(np.argsort(-self.sizes, kind="stable")[:_MOST_SHOWN])
        lines = [f"{'cluster':>7}  {'rows':>9}  share  marked out by"]
        for label, size in zip(self.labels[largest].tolist(), self.sizes[largest], strict=True):
            marks = ", ".join(map(str, self.marks(label)))
            lines.append(f"{label!s:>7}  {size:>9,}  {size / self.sizes.sum():>5.0%}  {marks}")
        if n_hidden := len(self.labels) - len(largest):
            lines.append(f"... and {n_hidden:,} smaller")
        return "\n".join(line.rstrip() for line in lines)


def _told_apart(first: float, second: float) -> tuple[str, str]:
    """Both numbers, with no more digits than it takes to see how they differ."""
    for digits in range(3, 18):
        rounded = [float(f"{number:.{digits}g}") for number in (first, second)]
        if abs(rounded[0] - rounded[1] - (first - second)) <= abs(first - second) / 10:
            break
    one, other = (f"{number:,}".removesuffix(".0") for number in rounded)
    return one, other
