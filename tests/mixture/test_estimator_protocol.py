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
    [GaussianMixture(covariance_type=kind) for kind in COVARIANCE_TYPES]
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


def test_a_mixture_can_be_built_from_its_attributes():
    X = blobs()[0]
    source, model = sklearn.mixture.GaussianMixture(4, random_state=0).fit(X), GaussianMixture(4)
    for name in "weights_", "means_", "covariances_", "precisions_cholesky_":
        setattr(model, name, getattr(source, name))
    assert_allclose(model.score_samples(X), source.score_samples(X))


def test_progress_bar(capsys):
    GaussianMixture(2, verbose=1).fit(blobs()[0])
    assert "lower_bound" in capsys.readouterr().err
