"""The Davies-Bouldin and Calinski-Harabasz scores."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn import metrics as reference

from gpu_unsup import metrics
from tests.samples import blobs, documents

each_score = pytest.mark.parametrize("name", ["davies_bouldin_score", "calinski_harabasz_score"])
pytestmark = pytest.mark.filterwarnings("error")


@each_score
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-10), (np.float32, 1e-6)])
def test_scores_are_scikit_learns(backend, name, dtype, tolerance):
    X, labels = blobs(200, 5, 7, spread=3, dtype=dtype)
    labels[0] = -5  # A cluster of one row.
    expected = getattr(reference, name)(X.astype(np.float64), labels)
    for given in ((X, labels.astype(str)), map(backend.device.put, (X, labels))):
        score = getattr(metrics, name)(*given, device=backend.option)
        assert type(score) is float
        assert score == pytest.approx(expected, rel=tolerance)


@each_score
def test_sparse_rows(backend, name):
    X, labels = documents(60, 50), np.arange(60) % 4
    expected = getattr(reference, name)(X.toarray(), labels)
    assert getattr(metrics, name)(X, labels, device=backend.option) == pytest.approx(expected)


@each_score
def test_units_and_offsets_change_nothing(backend, name):
    X, labels = blobs(90, 3, spread=3)
    X = np.round(X * 16) / 16  # So that float32 can move it without rounding.
    expected = getattr(reference, name)(X, labels)
    for moved in (X * 1e-9, X * 1e80, X + 1e9, np.float32(X * 2.0**-80), np.float32(X + 2**19)):
        score = getattr(metrics, name)(moved, labels, device=backend.option)
        assert score == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("values", "davies_bouldin", "calinski_harabasz"),
    [
        pytest.param([-1, 1, -3, 3], np.inf, 0, id="one centre"),
        pytest.param([0.1, 0.1, 0.1, 0.1], np.inf, 0, id="one point"),
        pytest.param([0.1, 0.1, 0.7, 0.7], 0, np.inf, id="two points"),
    ],
)
def test_the_worst_and_best_clusterings(backend, values, davies_bouldin, calinski_harabasz):
    given = np.array(values)[:, None], [0, 0, 1, 1]
    assert metrics.davies_bouldin_score(*given, device=backend.option) == davies_bouldin
    assert metrics.calinski_harabasz_score(*given, device=backend.option) == calinski_harabasz


def test_many_clusters_are_compared_in_blocks(backend):
    X, k = blobs(600, 2)[0], 300
    labels = np.arange(600) % k
    centers, spreads = (X[:k] + X[k:]) / 2, np.linalg.norm(X[:k] - X[k:], axis=1) / 2
    apart = np.linalg.norm(centers[:, None] - centers, axis=2) + np.diag([np.inf] * k)
    expected = ((spreads[:, None] + spreads) / apart).max(axis=1).mean()
    with config_context(working_memory=0.25):
        score = metrics.davies_bouldin_score(X, labels, device=backend.option)
    assert score == pytest.approx(expected, rel=1e-10)
    if backend.name == "emulated":
        assert backend.device.meter.peak_bytes < 8 * k * k / 2


@each_score
@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([0, 0, 0], "Number of labels is 1"),
        ([0, 1, 2], "Number of labels is 3"),
        ([0, 1], "2 labels for 3 rows"),
    ],
)
def test_labels_that_cannot_be_scored(name, labels, message):
    with pytest.raises(ValueError, match=message):
        getattr(metrics, name)(np.eye(3), labels)
