"""k-means|| on rows in memory."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import chisquare
from sklearn.cluster import KMeans as Reference

from gpu_unsup import KMeans, MiniBatchKMeans
from gpu_unsup._algorithms.kmeans import parallel
from gpu_unsup._core.device import CPU
from gpu_unsup.kernels.rows import Rows
from tests.samples import assert_same_partition, blobs, documents


@pytest.mark.parametrize("Estimator", [KMeans, MiniBatchKMeans])
def test_small_far_clusters_are_found(Estimator):
    X, groups = blobs(2000, 8, 12, spread=0.1)
    X[:20], groups[:20] = X[:20] * 0.01 + 100, 12
    options = {"reassignment_ratio": 0} if Estimator is MiniBatchKMeans else {}
    model = Estimator(13, init="k-means||", random_state=0, **options)
    assert_same_partition(model.fit_predict(X), groups)


def test_every_device_draws_the_same_start(backend):
    X = blobs(300, 3, 5, spread=0.5)[0]
    found, expected = (
        KMeans(3, init="k-means||", max_iter=1, random_state=0, device=device).fit_predict(X)
        for device in (backend.option, "cpu")
    )
    assert_array_equal(found, expected)


@pytest.mark.parametrize(
    "X",
    [blobs(2000, 6, 40, spread=2.0)[0], blobs(4000, 128, 20, spread=14.0)[0], documents()],
    ids=["dense", "noisy", "csr"],
)
def test_inertia_is_as_low_as_after_kmeans_plusplus(X):
    if not isinstance(X, np.ndarray):
        X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    ours = [KMeans(20, init="k-means||", random_state=seed).fit(X).inertia_ for seed in range(5)]
    theirs = [Reference(20, random_state=seed).fit(X).inertia_ for seed in range(5)]
    assert np.mean(ours) < 1.02 * np.mean(theirs)  # One seed alone varies by as much.


def test_the_passes_do_not_grow_with_k(monkeypatch):
    X, passes, honest = blobs(2000)[0], [], parallel.fold
    monkeypatch.setattr(parallel, "fold", lambda *a, **kw: passes.append(1) or honest(*a, **kw))
    for k in 2, 100:
        passes.clear()
        KMeans(k, init="k-means||", max_iter=1).fit(X)
        assert len(passes) == 6


def test_a_draw_favours_cost_and_never_takes_a_row_without_any():
    X, weights = np.arange(5.0)[:, None], np.array([1.0, 1, 0, 1, 1])
    rows, stream = Rows(X, CPU, 4.0, weights), np.random.RandomState(0)
    assert sorted(parallel.draw_by_cost(rows, 5, stream, X[:1])[:, 0]) == [1, 3, 4]

    # Among many rows, the chance of being drawn is in proportion to cost.
    X = np.tile(np.array([1.0, 2, 3]), 30_000)[:, None]
    drawn = parallel.draw_by_cost(Rows(X, CPU, 3.0), 1400, stream, np.zeros((1, 1)))
    assert chisquare(np.unique(drawn, return_counts=True)[1], [100, 400, 900]).pvalue > 0.001
