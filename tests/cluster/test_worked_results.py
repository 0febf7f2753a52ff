"""Results known from hand calculation or confirmed with scikit-learn."""

import pytest
from sklearn import datasets, metrics
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from gpu_unsup import KMeans


def labels_of(X, k, backend):
    return KMeans(k, n_init=10, random_state=42, device=backend.option).fit_predict(X)


def test_six_numbers(backend):
    model = KMeans(2, init=[[3], [11]], device=backend.option)
    model.fit([[2], [3], [4], [10], [11], [12]])
    assert model.cluster_centers_.tolist() == [[3], [11]]
    assert model.inertia_ == 4


def test_scaled_iris(backend):
    X, species = datasets.load_iris(return_X_y=True)
    labels = labels_of(scale(X), 3, backend)
    assert metrics.silhouette_score(scale(X), labels) == pytest.approx(0.4599, abs=5e-5)
    assert metrics.davies_bouldin_score(scale(X), labels) == pytest.approx(0.8336, abs=5e-5)
    assert metrics.adjusted_rand_score(species, labels) == pytest.approx(0.6201, abs=5e-5)


@pytest.mark.parametrize(("columns", "silhouette", "ari"), [(64, 0.139, 0.534), (2, 0.378, 0.326)])
def test_scaled_digits(backend, columns, silhouette, ari):
    X, digits = datasets.load_digits(return_X_y=True)
    X = scale(X) if columns == 64 else PCA(columns).fit_transform(scale(X))
    labels = labels_of(X, 10, backend)
    assert metrics.silhouette_score(X, labels) == pytest.approx(silhouette, abs=5e-4)
    assert metrics.adjusted_rand_score(digits, labels) == pytest.approx(ari, abs=5e-4)


def test_moons_are_beyond_kmeans(backend):
    X, moons = datasets.make_moons(300, noise=0.08, random_state=42)
    assert 0.1 < metrics.adjusted_rand_score(moons, labels_of(X, 2, backend)) < 0.4
