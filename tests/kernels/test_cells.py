"""Searches in chosen cells, against brute force."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpu_unsup.kernels.cells import nearest_in_cells
from tests.kernels.index_checks import Recipe

N_CELLS = 9


def check_cells(device, recipe, k, rough=False):
    search, _ = recipe.searches(device)
    rng = np.random.default_rng(0)
    # Cells of very unequal sizes, and the last one empty.
    odds = rng.random((recipe.n, N_CELLS)) * [*np.linspace(1, 0.5, N_CELLS - 1), 0]
    probes = np.argsort(-odds, axis=1)[:, :3].astype(np.int32)
    probes[::7, 2] = N_CELLS - 1
    is_probed = (probes[:, :, None] == probes[:, 0]).any(axis=1) & ~np.eye(recipe.n, dtype=bool)
    table = np.where(is_probed, search.reduced, np.inf)
    expected = np.sort(table, axis=1)[:, :k]

    distances, rows = nearest_in_cells(search.index, device.put(probes), N_CELLS, k, rough=rough)
    distances, rows, is_found = device.read(distances), device.read(rows), np.isfinite(expected)
    assert_array_equal(np.isfinite(distances), is_found)
    reduced = table[np.nonzero(is_found)[0], rows[is_found]]
    if not rough:
        search.assert_reported(device.put(distances[is_found]), reduced)
    assert_allclose(reduced, expected[is_found], rtol=1e-4)
    assert all(
        len(set(line[kept])) == kept.sum() for line, kept in zip(rows, is_found, strict=True)
    )


@pytest.mark.parametrize(
    ("recipe", "k"),
    [
        (Recipe("blobs", 300, 21, "float32"), 7),
        (Recipe("blobs", 200, 70, "float32", "cosine"), 100),
        (Recipe("duplicates", 200, 20), 5),
        (Recipe("blobs", 200, 19, "float64", "manhattan"), 4),
    ],
    ids=str,
)
def test_the_closest_rows_of_the_probed_cells_are_found(backend, recipe, k):
    check_cells(backend.device, recipe, k)


def test_a_rough_search_finds_rows_as_close(backend):
    check_cells(backend.device, Recipe("blobs", 200, 50, "float32"), 100, rough=True)
