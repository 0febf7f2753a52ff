import numpy as np
import pandas as pd
import pytest
from sklearn import decomposition
from sklearn.pipeline import make_pipeline

from gpu_unsup import PCA, StandardScaler, plot
from tests.plot.seeing import pixels_at, texts

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 6)) @ RNG.normal(size=(6, 6))
VARIANCES, AXES = (a[..., ::-1] for a in np.linalg.eigh(np.cov(X.T)))
SHARES = VARIANCES / VARIANCES.sum()


def test_both_plots_show_the_eigenpairs(backend, ax):
    pca = PCA(4, device=backend.option).fit(backend.device.put(X))
    assert plot.explained_variance(pca, ax=ax) is ax
    np.testing.assert_allclose([bar.get_height() for bar in ax.patches], SHARES[:4])
    np.testing.assert_allclose(ax.lines[0].get_xydata().T, [[1, 2, 3, 4], SHARES[:4].cumsum()])
    ax.clear()

    assert plot.loadings(pca, max_components=3, ax=ax) is ax
    weights = ax.images[0].get_array().data
    np.testing.assert_allclose(abs(weights.T @ AXES), np.eye(3, 6), atol=1e-9)
    assert texts(ax.get_xticklabels()) == [f"{i + 1}\n{SHARES[i]:.0%}" for i in range(3)]
    for text in ax.texts:
        assert float(text.get_text()) == round(weights[text.get_position()[::-1]], 2)
    for row, column in np.argwhere(abs(weights) > 0.1)[:3]:
        red, _, blue = pixels_at(ax, [[column + 0.4, row]])[0]
        assert (red > blue) == (weights[row, column] > 0)


def test_many_components_are_one_outline(ax):
    pca = decomposition.PCA().fit(np.random.default_rng(0).normal(size=(200, 150)))
    (outline,) = plot.explained_variance(pca, ax=ax).patches
    np.testing.assert_array_equal(outline.get_data().values, pca.explained_variance_ratio_)


def test_the_heaviest_columns_are_kept_by_name(ax):
    rows = np.random.default_rng(0).normal(size=(300, 5)) * [1, 50, 1, 1, 90]
    pca = PCA(2).fit(pd.DataFrame(rows, columns=["a", r"$\b$ $\x$", "c", "d", "e"]))
    plot.loadings(pca, max_features=2, ax=ax).figure.draw_without_rendering()
    assert texts(ax.get_yticklabels()) == [r"$\b$ $\x$", "e"]
    np.testing.assert_allclose(ax.images[0].get_array(), [[0, 1], [1, 0]], atol=0.15)
    assert ax.get_ylabel() == "the 2 heaviest of 5 columns"
    assert texts(plot.loadings(pca, list("vwxyz"), ax=ax).get_yticklabels()) == list("vwxyz")


@pytest.mark.parametrize("function", [plot.explained_variance, plot.loadings])
def test_other_models_are_refused(ax, function):
    for model, message in [
        (PCA(), "not fitted"),
        (X, "needs a fitted PCA, but ndarray has no"),
        (StandardScaler().fit(X), "needs a fitted PCA, but StandardScaler has no"),
        (make_pipeline(PCA()).fit(X), r"pipeline\[-1\]"),
    ]:
        with pytest.raises(ValueError, match=message):
            function(model, ax=ax)


def test_bad_options_are_refused(ax):
    with pytest.raises(ValueError, match="2 names for 6 columns"):
        plot.loadings(PCA().fit(X), ["a", "b"], ax=ax)
    with pytest.raises(ValueError, match="'max_features' parameter"):
        plot.loadings(PCA().fit(X), max_features=0, ax=ax)
