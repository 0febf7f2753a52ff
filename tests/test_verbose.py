"""`verbose` prints true figures, and changes no result."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster
from sklearn.base import clone

from gpu_unsup import TSNE, GaussianMixture, KMeans, MiniBatchKMeans
from tests.samples import blobs

X = blobs(120)[0]


def figures_after(words, printed):
    return [float(figure) for figure in re.findall(words + r" ([-+.\de]+)", printed)]


@pytest.mark.parametrize(
    ("model", "result"),
    [
        (KMeans(6), "cluster_centers_"),
        (MiniBatchKMeans(6, batch_size=20), "cluster_centers_"),
        (GaussianMixture(3), "means_"),
        (TSNE(perplexity=5, max_iter=300), "embedding_"),
    ],
)
def test_lines_come_only_when_asked_for_and_change_no_bit(model, result, capsys):
    found = []
    for verbose in 0, "bars", 1, True:
        found.append(
            getattr(clone(model).set_params(verbose=verbose, random_state=0).fit(X), result)
        )
        printed = capsys.readouterr()
        assert (bool(printed.out), bool(printed.err)) == (verbose == 1, bool(verbose))
        assert_array_equal(found[-1], found[0])


@pytest.mark.parametrize(("tol", "ending"), [(0, "strict convergence"), (0.01, "within tolerance")])
def test_each_inertia_is_scikit_learns(backend, tol, ending, capsys):
    options = {"n_clusters": 6, "init": X[:6], "tol": tol, "verbose": 1}
    cluster.KMeans(**options).fit(X)
    expected = [float(f) for f in re.findall(r"inertia (\d+\.\d+)", capsys.readouterr().out)]
    KMeans(**options, device=backend.option).fit(X)
    printed = capsys.readouterr().out
    assert_allclose(figures_after("inertia", printed), expected)
    assert len(expected) > 1
    assert ending in printed


def test_a_mixture_prints_at_its_interval(capsys):
    model = GaussianMixture(6, tol=1e-6, verbose=1, verbose_interval=3, random_state=0).fit(X)
    printed = capsys.readouterr().out
    assert_allclose(figures_after("bound", printed), model.lower_bounds_[2::3], atol=1e-5)
    assert f"converged in {model.n_iter_} iterations" in printed


def test_tsne_prints_its_divergence_and_a_sigma_in_the_unit_of_the_rows(backend, capsys):
    sigmas = []
    for unit in 1, 1e120:
        model = TSNE(perplexity=5, max_iter=300, method="exact", metric="precomputed", verbose=1)
        distances = np.linalg.norm(X[:20, None] - X[:20], axis=2) * unit
        model.set_params(init="random", random_state=0, device=backend.option).fit(distances)
        printed = capsys.readouterr().out
        assert figures_after("error =", printed)[-1] == pytest.approx(model.kl_divergence_, 1e-4)
        sigmas += figures_after("sigma:", printed)
    assert sigmas[1] == pytest.approx(sigmas[0] * 1e120, 1e-4)
