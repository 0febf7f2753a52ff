import numpy as np
import pandas as pd
import pytest
from sklearn import mixture

from gpu_unsup import GaussianMixture, plot
from tests.plot.seeing import legend_of

RNG = np.random.default_rng(0)
X = np.concatenate([RNG.normal(size=(150, 3)) @ RNG.normal(size=(3, 3)) + 20 * i for i in range(3)])
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])


@pytest.mark.parametrize("coverage", [0.5, 0.95])
@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
def test_an_ellipse_holds_its_share_of_samples(ax, kind, coverage):
    model = mixture.GaussianMixture(3, covariance_type=kind, random_state=0).fit(X)
    assert plot.ellipses(model, (2, 0), coverage=coverage, ax=ax) is ax
    samples, components = model.sample(60_000)
    assert len(ax.patches) == 3
    for component, ellipse in enumerate(ax.patches):
        own = samples[components == component][:, [2, 0]]
        on_unit_circle = ellipse.get_patch_transform().inverted().transform(own)
        assert np.mean(np.hypot(*on_unit_circle.T) < 1) == pytest.approx(coverage, abs=0.012)
        spread = np.cov(on_unit_circle.T)
        np.testing.assert_allclose(spread / spread[0, 0], np.eye(2), atol=0.05)  # The right shape
        assert all(ax.viewLim.contains(*point) for point in own[np.hypot(*on_unit_circle.T) < 1])


def test_ellipses_lie_on_their_clusters_in_their_colours(backend, ax):
    rows = backend.device.put(X)
    model = GaussianMixture(3, random_state=0, device=backend.option).fit(rows)
    labels = backend.device.read(model.predict(rows))
    plot.ellipses(model, ax=plot.clusters(X[:, :2], labels, ax=ax))
    for label, ellipse in enumerate(ax.patches):
        np.testing.assert_allclose(ellipse.center, X[labels == label, :2].mean(axis=0), atol=1e-6)
        np.testing.assert_array_equal(ellipse.get_edgecolor()[:3], legend_of(ax)[str(label)])


def test_columns_by_name(ax):
    plot.ellipses(GaussianMixture().fit(FRAME), ["c", "a"], ax=ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("c", "a")
    np.testing.assert_allclose(ax.patches[0].center, FRAME[["c", "a"]].mean())


@pytest.mark.parametrize("columns", [(0, 3), (1, 1), ("a", 0), ("a", "z"), (0, 1, 2), 1, "ab"])
def test_bad_columns_are_refused(ax, columns):
    with pytest.raises(ValueError, match="two different columns of the 3"):
        plot.ellipses(GaussianMixture().fit(FRAME), columns, ax=ax)


@pytest.mark.parametrize("coverage", [0, 1, 95, "all"])
def test_bad_coverage_is_refused(ax, coverage):
    with pytest.raises(ValueError, match="above 0 and below 1"):
        plot.ellipses(GaussianMixture().fit(X), coverage=coverage, ax=ax)
