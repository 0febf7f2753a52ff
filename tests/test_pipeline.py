"""Scaling, PCA, k-means and scores together, as a textbook joins them."""

import numpy as np
import pytest
from sklearn.datasets import load_digits, load_iris
from sklearn.pipeline import make_pipeline

from gpu_unsup import PCA, KMeans, StandardScaler, metrics
from tests.samples import blobs


def scores_of(backend, X, truth, k, *, n_components=None, n_init=10, search=None):
    """The silhouette, Davies-Bouldin score and Rand index of a clustering of scaled rows."""
    on = {"device": backend.option}
    reduction = [PCA(n_components, **on)] if n_components else []
    points = make_pipeline(StandardScaler(**on), *reduction).fit_transform(X)
    model = KMeans(k, n_init=n_init, random_state=42, **on)
    if search:  # The restarts are made there, and the backend goes on from the best.
        model = KMeans(k, init=model.set_params(device=search).fit(points).cluster_centers_, **on)
    labels = model.fit_predict(points)
    return (
        metrics.silhouette_score(points, labels, **on),
        metrics.davies_bouldin_score(points, labels, **on),
        metrics.adjusted_rand_score(truth, labels, **on),
    )


def test_scaled_iris(backend):
    scores = scores_of(backend, *load_iris(return_X_y=True), 3)
    assert scores == pytest.approx((0.4599, 0.8336, 0.6201), abs=5e-5)


@pytest.mark.parametrize(
    ("n_components", "expected"), [(None, (0.139, 0.534)), (2, (0.378, 0.326))]
)
def test_scaled_digits(backend, n_components, expected):
    """Two components raise the silhouette and lose the digits: it must not compare dimensions."""
    options = {
        "n_components": n_components,
        "search": "cpu" if backend.name == "emulated" else None,
    }
    scores = scores_of(backend, *load_digits(return_X_y=True), 10, **options)
    assert scores[::2] == pytest.approx(expected, abs=5e-4)


def test_rows_on_a_gpu_never_reach_the_host(emulated):
    gpu, bytes_read = emulated.device, []
    for n in (30, 30, 600):  # A first use also checks the GPU, with data of its own.
        X, truth = map(gpu.put, blobs(n, 4, 3, spread=0.3, dtype=np.float32))
        gpu.meter.restart()
        assert scores_of(emulated, X, truth, 3, n_components=2, n_init=1)[2] == 1
        bytes_read.append(gpu.meter.bytes_read)
    assert bytes_read[2] <= bytes_read[1] + 100  # A byte for each further row would be 570.
