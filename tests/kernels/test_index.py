"""The neighbour index gives brute force's answers on every backend."""

import pytest

from tests.kernels.index_checks import INDEX_CHECKS, Recipe, check_nearest

RECIPES = [
    Recipe("noise", 1, 1),
    Recipe("noise", 2, 30, "float32"),
    Recipe("noise", 200, 37, "float32"),
    Recipe("blobs", 333, 2),
    Recipe("blobs", 290, 21, "float32", "sqeuclidean"),
    Recipe("blobs", 150, 3, "float32", "cosine"),
    Recipe("blobs", 150, 70, "float32", "cosine"),
    Recipe("blobs", 150, 19, "float32", "manhattan"),
    Recipe("lattice", 150, 40, "float64", "manhattan"),
    Recipe("outliers", 150, 40, "float32", "manhattan"),
    Recipe("far_groups", 150, 40, "float64", "manhattan"),
    Recipe("globe", 200, 2, "float64", "haversine"),
    Recipe("lattice", 260, 3),
    Recipe("lattice", 150, 2, "float32", "manhattan"),
    Recipe("lattice", 150, 18),
    Recipe("duplicates", 300, 2, "float32"),
    Recipe("duplicates", 300, 20),
    Recipe("outliers", 200, 3, "float32"),
    Recipe("outliers", 200, 20, "float32"),
    Recipe("offset", 150, 20, "float32"),
    Recipe("far_groups", 150, 2),
    Recipe("far_groups", 150, 20),
    Recipe("tiny", 150, 17, "float32"),
]


@pytest.mark.parametrize("recipe", RECIPES, ids=str)
def test_searches_equal_brute_force(backend, recipe):
    for search in recipe.searches(backend.device):
        for check in INDEX_CHECKS.values():
            check(search)


@pytest.mark.parametrize("d", [2, 17])
def test_the_most_neighbours(backend, d):
    _, search = Recipe("blobs", 1100, d).searches(backend.device, n_new=5)
    check_nearest(search, ks=[1024])
