"""GaussianMixture works wherever scikit-learn's does."""

import pickle

import numpy as np
import pytest
import sklearn.mixture
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from gpu_unsup import GaussianMixture
from tests.samples import COVARIANCE_TYPES, blobs


@estimator_checks.parametrize_with_checks(
    [GaussianMixture(covariance_type=kind) for kind in COVARIANCE_TYPES],
    expected_failed_checks=lambda _: {
        f"check_estimator_sparse_{kind}": "It takes whatever has predict_proba for a classifier."
        for kind in ("array", "matrix")
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_column_names():
    estimator_checks.check_dataframe_column_names_consistency("GaussianMixture", GaussianMixture())


def test_grid_search_by_held_out_likelihood():
    pipeline = make_pipeline(StandardScaler(), GaussianMixture(random_state=0))
    search = GridSearchCV(pipeline, {"gaussianmixture__n_components": [1, 3, 12]}, cv=2)
    assert list(search.fit(blobs(k=3)[0]).best_params_.values()) == [3]


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
def test_device_arrays_give_device_results_and_host_pickles(gpu_backend, covariance_type):
    device, X = gpu_backend.device, blobs(dtype=np.float32)[0]
    on_device = device.put(X)
    model = GaussianMixture(4, covariance_type=covariance_type, random_state=0).fit(on_device)
    assert model.device_ == device.name
    logs = model.score_samples(on_device)
    for result in logs, model.precisions_, model.predict(on_device), *model.sample(3):
        assert type(result) is type(on_device)
        assert result.device == on_device.device

    loaded = pickle.loads(pickle.dumps(model))
    assert type(loaded.means_) is type(loaded.covariances_) is np.ndarray
    assert_allclose(loaded.score_samples(X), device.read(logs), rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_edited_parameters_are_the_ones_used(dtype):
    X = blobs(dtype=dtype)[0]
    model = GaussianMixture(4, random_state=0).fit(X)
    labels = model.predict(X)
    model.means_ += 100
    assert_array_equal(model.predict(X + 100), labels)


def test_an_edit_in_place_is_noticed_before_float32_is_trusted():
    X = blobs()[0]
    model, far = GaussianMixture(4, random_state=0).fit(X), (X + 1e6).astype(np.float32)
    expected = model.score_samples(far.astype(np.float64) - 1e6)
    model.means_ += 1e6
    assert_allclose(model.score_samples(far), expected, rtol=1e-6)


@pytest.mark.parametrize("covariance_type", ["full", "tied"])
def test_a_mixture_can_be_built_from_its_attributes(backend, covariance_type):
    X, options = blobs(d=14, spread=6)[0], {"covariance_type": covariance_type, "random_state": 0}
    source = sklearn.mixture.GaussianMixture(3, **options).fit(X)
    scorer, sampler = (GaussianMixture(3, device=backend.option, **options) for _ in range(2))
    for model in scorer, sampler:
        model.weights_, model.means_ = source.weights_, source.means_
    scorer.precisions_cholesky_ = np.linalg.cholesky(source.precisions_)  # A lower triangle.
    sampler.covariances_ = source.covariances_
    assert_allclose(scorer.score_samples(X), source.score_samples(X))
    assert_allclose(sampler.sample(9)[0], source.sample(9)[0])


@pytest.mark.filterwarnings("ignore:overflow encountered in cast")
def test_a_float32_model_works_even_if_its_covariances_overflow():
    X = blobs(dtype=np.float32)[0] * np.float32(1e22)
    single, double = (GaussianMixture(4, random_state=0).fit(x) for x in (X, X.astype(np.float64)))
    assert single.score(X) == pytest.approx(double.score(X))


@pytest.mark.parametrize("start", ["kmeans", "k-means++", "random", "random_from_data"])
def test_equal_weights_are_no_weights(start):
    model, X = GaussianMixture(3, init_params=start, random_state=0), blobs()[0]
    assert_array_equal(model.fit(X, sample_weight=np.full(300, 3)).means_, model.fit(X).means_)


def test_progress_bar(capsys):
    GaussianMixture(2, verbose=1).fit(blobs()[0])
    assert "lower_bound" in capsys.readouterr().err
