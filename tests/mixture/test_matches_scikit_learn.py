"""On float64 data, the same seed gives scikit-learn's mixture."""

import inspect

import numpy as np
import pytest
import sklearn.mixture
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, load_iris

from gpu_unsup import GaussianMixture
from tests.samples import COVARIANCE_TYPES, blobs

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
types = pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
X = blobs(200, 4, 3, spread=5)[0]
PARAMETERS = ("weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_")


def both(option="cpu", **options):
    return GaussianMixture(device=option, **options), sklearn.mixture.GaussianMixture(**options)


def assert_same_fit(ours, theirs, of_largest=1e-11):
    for name in PARAMETERS:
        expected = getattr(theirs, name)
        assert getattr(ours, name).shape == expected.shape
        assert_allclose(
            getattr(ours, name), expected, rtol=1e-8, atol=of_largest * abs(expected).max()
        )
    assert (ours.n_iter_, ours.converged_) == (theirs.n_iter_, theirs.converged_)
    assert ours.lower_bound_ == pytest.approx(theirs.lower_bound_, rel=1e-8)
    assert_allclose(ours.lower_bounds_, theirs.lower_bounds_, rtol=1e-8)


def test_parameters_and_defaults():
    def defaults(estimator):
        parameters = inspect.signature(estimator).parameters.values()
        return [(p.name, p.kind, p.default) for p in parameters if p.name != "device"]

    assert defaults(GaussianMixture) == defaults(sklearn.mixture.GaussianMixture)


@types
@pytest.mark.parametrize("start", ["kmeans", "k-means++", "random", "random_from_data"])
def test_fit(backend, covariance_type, start):
    options = {"covariance_type": covariance_type, "init_params": start, "max_iter": 12}
    ours, theirs = both(backend.option, n_components=4, n_init=2, random_state=1, **options)
    assert_array_equal(ours.fit_predict(X), theirs.fit_predict(X))
    assert_same_fit(ours, theirs)


@types
@pytest.mark.parametrize("start", ["kmeans", "k-means++", "random_from_data"])
@pytest.mark.parametrize("load", [load_iris, load_digits])
def test_fit_on_real_data(covariance_type, start, load):
    models = both(
        n_components=3, covariance_type=covariance_type, init_params=start, random_state=0
    )
    assert_same_fit(*(model.fit(load().data) for model in models), of_largest=1e-8)


@pytest.mark.parametrize("covariance_type", ["diag", "spherical"])
def test_a_dying_component(backend, covariance_type):
    start = {"weights_init": [0.5, 0.5], "means_init": [[100], [111]], "max_iter": 1}
    start["precisions_init"] = np.ones((2, 1) if covariance_type == "diag" else 2)
    rows = np.random.default_rng(0).normal(100, 1, (300, 1))
    models = both(backend.option, n_components=2, covariance_type=covariance_type, **start)
    assert_same_fit(*(model.fit(rows) for model in models))


def test_more_columns_than_rows_at_a_scale_that_barely_leaves_reg_covar():
    rows = np.random.default_rng(0).normal(0, 3000, (100, 200))
    ours, theirs = (model.fit(rows) for model in both(n_components=2, random_state=0))
    assert ours.lower_bound_ == pytest.approx(theirs.lower_bound_, rel=1e-3)


@types
def test_everything_after_a_fit(backend, covariance_type):
    options = {"covariance_type": covariance_type, "random_state": 0}
    ours, theirs = (model.fit(X) for model in both(backend.option, n_components=3, **options))
    new = 1.5 * X[::3]
    for method in "predict", "predict_proba", "score_samples", "score", "bic", "aic":
        got, want = getattr(ours, method)(new), getattr(theirs, method)(new)
        assert np.asarray(got).dtype == np.asarray(want).dtype
        assert_allclose(got, want, rtol=1e-8)
    for got, want in zip(ours.sample(50), theirs.sample(50), strict=True):
        assert_allclose(got, want, rtol=1e-8)


@types
@pytest.mark.parametrize(("n", "d", "k"), [(20_000, 1, 5), (9000, 21, 30), (900, 130, 2)])
def test_fit_on_many_chunks_and_shards(covariance_type, n, d, k):
    rows = blobs(n, d, 6, spread=9)[0]
    models = both(n_components=k, covariance_type=covariance_type, max_iter=6, random_state=0)
    assert_same_fit(*(model.fit(rows) for model in models))


@types
@pytest.mark.parametrize(
    "given", [("weights",), ("means",), ("precisions",), ("weights", "means", "precisions")]
)
def test_explicit_starts(backend, covariance_type, given):
    options = {"n_components": 3, "covariance_type": covariance_type, "max_iter": 4}
    source = sklearn.mixture.GaussianMixture(random_state=5, **options).fit(X[:60] + 1)
    start = {f"{name}_init": getattr(source, f"{name}_") for name in given}
    models = both(backend.option, random_state=0, **options, **start)
    assert_same_fit(*(model.fit(X) for model in models))


@types
def test_warm_start(backend, covariance_type):
    options = {"covariance_type": covariance_type, "warm_start": True, "random_state": 0}
    ours, theirs = both(backend.option, n_components=4, max_iter=2, n_init=2, **options)
    for _ in range(6):
        assert_same_fit(ours.fit(X), theirs.fit(X))


def test_no_iterations_gives_the_start():
    assert_same_fit(*(model.fit(X) for model in both(n_components=3, max_iter=0, random_state=0)))


def test_a_component_that_gets_no_rows(backend):
    models = both(backend.option, n_components=2, means_init=[X[0], X[0] + 1e4], random_state=0)
    assert_same_fit(*(model.fit(X) for model in models))


def test_iris_has_44_free_parameters(backend):
    iris = load_iris().data
    model = GaussianMixture(3, random_state=0, device=backend.option).fit(iris)
    assert model.n_parameters_ == 44
    assert model.bic(iris) - model.aic(iris) == pytest.approx(44 * (np.log(150) - 2))
