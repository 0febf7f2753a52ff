"""Spherical k-means on rows that are read in parts."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpu_unsup import KMeans, MiniBatchKMeans, config_context
from tests.cluster.test_spherical import assert_consistent, naive_fit, sample
from tests.samples import blobs


def test_the_fit_is_the_naive_one(holder):
    X, weights = sample()
    source = holder.wrap(X * np.resize([1, 1e200, 1e-200], (len(X), 1)))
    model = KMeans(4, init=X[:4], max_iter=3, tol=0, metric="cosine", device=holder.device)
    model.fit(source, sample_weight=weights)
    assert_allclose(model.cluster_centers_, naive_fit(X, X[:4], weights, 3), atol=1e-12)
    assert_consistent(model, X, weights, source)


@pytest.mark.parametrize("name", ["map", "dask"])
@pytest.mark.parametrize("init", ["k-means||", "random"])
def test_drawn_starts_and_batches(stored, name, init):
    X, weights = sample()
    source, options = stored(name, X), {"init": init, "n_init": 1, "random_state": 0}
    batches = MiniBatchKMeans(3, batch_size=20, max_iter=2, tol=1e-4, metric="cosine", **options)
    for model in KMeans(3, max_iter=3, metric="cosine", **options), batches:
        assert_consistent(model.fit(source, sample_weight=weights), X, weights)
    assert_consistent(batches.partial_fit(source), X, np.ones(len(X)))


def test_a_sample_that_finds_only_zeros(stored):
    X = np.zeros((2000, 5))
    X[1234] = 2
    model = MiniBatchKMeans(1, batch_size=2, random_state=0, metric="cosine").fit(stored("map", X))
    assert_allclose(model.cluster_centers_, np.full((1, 5), 5**-0.5))


def test_no_unit_copy_of_a_map_nor_of_rows_to_label(stored):
    rows, budget = blobs(60_000, 32, 2)[0], 2
    source, model = stored("map", rows), KMeans(8, max_iter=3, metric="cosine")
    with config_context(working_memory=budget):
        model.fit(source[:10_000])  # Compiling takes memory too.
        tracemalloc.start()
        model.fit(source).predict(rows)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < budget * 2**20 + 32 * len(rows) < rows.nbytes / 3
