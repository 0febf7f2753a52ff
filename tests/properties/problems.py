"""The inputs that properties change, and answers that say how they must follow a change."""

from typing import NamedTuple

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from tests.samples import assert_same_partition, blobs

N_GROUPS = 4
ROUNDING = {"float32": 1e-4, "float64": 1e-9}  # Iterative eigensolvers stop at a tenth of these.
# Narrow and wide rows take different kernels.
shapes = pytest.mark.parametrize(("dtype", "d"), [("float32", 40), ("float64", 3)])
other_shapes = pytest.mark.parametrize(("dtype", "d"), [("float32", 3), ("float64", 40)])


class Problem(NamedTuple):
    X: object
    new: object
    start: object  # A point in each group.
    labels: object
    others: object  # A second labelling, which partly agrees.
    picture: object  # An embedding of the rows.
    width: int  # The columns that vary, to which radii are suited.
    weights: object = None
    unit: float = 1.0  # What parameters that are lengths must be multiplied by.

    def arrays(self):
        return {k: v for k, v in self._asdict().items() if v is not None and not np.isscalar(v)}

    def with_points(self, change):
        return self._replace(X=change(self.X), new=change(self.new), start=change(self.start))

    def with_rows(self, rows):
        names = "X", "labels", "others", "picture"
        return self._replace(**{name: getattr(self, name)[rows] for name in names})


def problem(dtype, d, n=200):
    """Groups that lie well apart, each about 1 in radius at any width."""
    rows, groups = blobs(n + 60, d, N_GROUPS, seed=d)
    rows, rng = (rows / np.sqrt(d)).astype(dtype), np.random.default_rng(d)
    start = rows[n:][np.unique(groups[n:], return_index=True)[1]]
    others = np.where(rng.random(n) < 0.6, groups[:n], rng.integers(0, 7, n))
    return Problem(rows[:n], rows[n : n + 20], start, groups[:n], others, rows[:n, :2].copy(), d)


def weighted(p):
    return p._replace(weights=np.random.default_rng(0).integers(1, 4, len(p.X)).astype(float))


class Answer(NamedTuple):
    value: object
    power: int = 0  # Of the unit of length.
    row_axes: int = 0  # How many leading axes run over the fitted rows.
    kind: str = "number"  # Or "point" (moves with the origin), "partition", "embedding", "quality".

    def array(self):
        return self.value.toarray() if scipy.sparse.issparse(self.value) else np.asarray(self.value)

    def after(self, *, unit=1.0, offset=0.0, rows=None):
        """What the answer should become."""
        value = self.array()
        for axis in range(0 if rows is None else self.row_axes):
            value = value.take(rows, axis)
        if self.power:
            value = value.astype(np.float64) * unit**self.power + offset * (self.kind == "point")
        return self._replace(value=value)


def points(value, row_axes=0):
    return Answer(value, 1, row_axes, "point")


def partition(labels, row_axes=1):
    return Answer(labels, 0, row_axes, "partition")


def assert_same_bits(found, expected, change):
    assert found.keys() == expected.keys()
    for name, answer in expected.items():
        assert_array_equal(found[name].array(), answer.array(), f"{change}: {name}", strict=True)


def assert_same_to_rounding(found, expected, error):
    """Numbers agree to `error` of their size, partitions but for names, embeddings in quality."""
    for name, answer in expected.items():
        ours, wanted = found[name].array(), answer.array()
        if answer.kind == "partition":
            assert_same_partition(ours, wanted)
            assert_array_equal(ours < 0, wanted < 0, err_msg=name)
        elif answer.kind == "embedding":
            assert np.isfinite(ours).all(), name
        elif wanted.dtype.kind != "f":
            assert_array_equal(ours, wanted, err_msg=name)
        else:
            size = np.ptp(wanted) if answer.kind == "point" else np.abs(wanted).max(initial=0)
            slack = 0.02 if answer.kind == "quality" else error * size
            slack += 0 if answer.power or size else 1e-15  # A pure number that should be 0.
            assert_allclose(ours, wanted, rtol=0, atol=slack, equal_nan=False, err_msg=name)
