"""A GPU is checked for the kernels that a fit may launch, whatever the layout of the rows."""

import pytest
from scipy.sparse import csr_array

from gpu_unsup import HDBSCAN, KMedoids, KNeighborsTransformer
from gpu_unsup.kernels import selfcheck
from tests.samples import blobs

X = blobs(20, 2)[0]


@pytest.mark.parametrize("layout", ["float64", "csr float64"])
@pytest.mark.parametrize(
    ("model", "on_dense_rows"),
    [
        (HDBSCAN(), {"index", "links"}),
        (KNeighborsTransformer(), {"index"}),
        (KNeighborsTransformer(approximate=True), {"index", "cells"}),
    ],
    ids=lambda value: "+".join(sorted(value)) if isinstance(value, set) else str(value),
)
def test_searches_are_checked_for_either_route(emulated, monkeypatch, model, on_dense_rows, layout):
    checked = checked_by(model, layout, monkeypatch)
    assert checked >= {(family, "float64") for family in on_dense_rows}
    assert (("distances", "csr float64") in checked) == layout.startswith("csr")


@pytest.mark.parametrize("layout", ["float64", "csr float64"])
def test_medoids_are_checked_with_their_distances(emulated, monkeypatch, layout):
    checked = checked_by(KMedoids(2), layout, monkeypatch)
    assert checked == {(family, layout) for family in ("medoids", "distances", "kmeans")}


def checked_by(model, layout, monkeypatch):
    checked = set()
    monkeypatch.setattr(selfcheck, "_first_failure", lambda gpu, *which: checked.add(which))
    model.set_params(device="cuda").fit(csr_array(X) if layout.startswith("csr") else X)
    return checked
