import numpy as np
import pytest
from matplotlib.path import Path
from sklearn import cluster, metrics, mixture
from sklearn.datasets import make_blobs

from gpu_unsup import choose_k, k_distances, plot
from tests.plot.seeing import texts

X, Y = make_blobs([60, 30, 110], centers=[[0, 0], [6, 0], [0, 6]], cluster_std=0.3, random_state=0)
KMEANS = cluster.KMeans(n_init=3, random_state=0)
MIXTURE = mixture.GaussianMixture(random_state=0)


@pytest.mark.parametrize(
    ("criterion", "estimator", "score"),
    [
        ("elbow", KMEANS, lambda model: model.inertia_),
        ("silhouette", KMEANS, lambda model: metrics.silhouette_score(X, model.labels_)),
        ("davies_bouldin", KMEANS, lambda model: metrics.davies_bouldin_score(X, model.labels_)),
        ("calinski_harabasz", KMEANS, lambda m: metrics.calinski_harabasz_score(X, m.labels_)),
        ("bic", MIXTURE, lambda model: model.bic(X)),
        ("aic", MIXTURE, lambda model: model.aic(X)),
    ],
)
def test_k_curve_shows_each_score_and_the_choice(ax, criterion, estimator, score):
    choice = choose_k(estimator, X, [2, 3, 5], criterion, verbose=False)
    assert plot.k_curve(choice, ax=ax) is ax
    options = {"n_init": estimator.n_init, "random_state": 0}
    expected = {k: score(type(estimator)(k, **options).fit(X)) for k in (2, 3, 5)}
    curve, ring, _ = ax.lines
    np.testing.assert_allclose(curve.get_xydata(), list(expected.items()), rtol=1e-5)
    np.testing.assert_allclose(ring.get_xydata(), [[3, expected[3]]], rtol=1e-5)
    assert ax.get_title() == f"k=3 by {criterion}"
    assert ax.get_xticks().tolist() == [2, 3, 5]


def test_k_distances_gives_dbscans_share_of_core_rows(backend, ax):
    distances = k_distances(backend.device.put(X), 6, device="cpu")
    assert plot.k_distances(distances, eps=0.2, ax=ax) is ax

    def core_share(eps):
        return len(cluster.DBSCAN(eps, min_samples=6).fit(X).core_sample_indices_) / len(X)

    for share, eps in ax.lines[0].get_xydata()[::40]:
        assert core_share(eps * (1 - 1e-9)) < share <= core_share(eps * (1 + 1e-9))
    assert ax.lines[1].get_label() == f"eps=0.2: {core_share(0.2):.1%} of rows are core"
    assert ax.get_yscale() == "linear"


def test_a_long_curve_is_thinned_and_an_outlier_does_not_flatten_it(ax):
    distances = np.r_[1e9, np.arange(99_999, 0, -1)]
    share, eps = plot.k_distances(distances, ax=ax).lines[0].get_data()
    assert len(eps) <= 2_000
    np.testing.assert_allclose(eps[:-1], share[:-1] * 100_000)
    assert (eps[0], eps[-1], ax.get_yscale()) == (1, 1e9, "log")


def test_silhouettes_have_a_bar_for_each_row(backend, ax):
    labels = np.where(np.arange(len(Y)) < 8, -1, Y)
    values = metrics.silhouette_samples(X, labels)
    assert plot.silhouettes(backend.device.put(values), backend.device.put(labels), ax=ax) is ax
    assert texts(ax.get_yticklabels()) == ["noise", "0", "1", "2"]
    for label, band, middle in zip(
        range(-1, 3), ax.collections[0].get_paths(), ax.get_yticks(), strict=True
    ):
        own = np.sort(values[labels == label])[::-1]
        heights = middle - len(own) / 2 + np.arange(len(own)) + 0.5
        assert Path.contains_points(band, np.c_[0.99 * own, heights]).all()
        assert not Path.contains_points(band, np.c_[1.01 * own, heights]).any()
    assert ax.lines[1].get_xdata()[0] == pytest.approx(metrics.silhouette_score(X, labels))
    assert ax.get_xlim()[0] < values.min() < 0


def test_thinned_silhouettes_keep_their_areas(ax):
    rng = np.random.default_rng(0)
    values, labels = rng.beta(4, 2, 100_000), rng.geometric(0.1, 100_000)
    bands = plot.silhouettes(values, labels, ax=ax).collections[0].get_paths()
    assert sum(map(len, bands)) < 6_000
    assert len(ax.get_yticks()) <= 30
    for label, band in zip(range(1, 11), bands, strict=False):
        x, y = band.vertices.T
        area = abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
        assert area == pytest.approx(values[labels == label].sum(), rel=0.005)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (plot.k_curve, [KMEANS], "what choose_k returns. Got KMeans"),
        (plot.k_distances, [X], r"as gpu_unsup.k_distances\(X\) returns; got shape \(200, 2\)"),
        (plot.k_distances, [[]], "one number for each row"),
        (plot.k_distances, [[1, np.nan]], "NaN or a negative value in row 1"),
        (plot.silhouettes, [X, Y], "as silhouette_samples"),
        (plot.silhouettes, [0.4, Y], "as silhouette_samples"),
        (plot.silhouettes, [[0.5, 2], [0, 1]], "outside -1 to 1 in row 1"),
        (plot.silhouettes, [[0.5, 0.2], Y], "200 labels for 2 rows"),
    ],
)
def test_bad_input_is_refused(ax, function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(*arguments, ax=ax)
