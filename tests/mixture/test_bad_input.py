"""Bad input is refused with its cause, and costs the caller nothing."""

import numpy as np
import pytest
import scipy.sparse
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from gpu_unsup import GaussianMixture, config_context
from tests.samples import COVARIANCE_TYPES, blobs

X = blobs(60, 2, 2)[0]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("covariance_type", ["full", "diag", "spherical"])
def test_a_collapsed_component_is_named(backend, covariance_type, dtype):
    rows = np.vstack([X, np.full((20, 2), 100.1)]).astype(dtype)
    model = GaussianMixture(2, covariance_type=covariance_type, device=backend.option).fit(X)
    before = model.means_
    precisions = {"full": [np.eye(2)] * 2, "diag": np.ones((2, 2)), "spherical": [1, 1]}
    model.set_params(
        reg_covar=0,
        weights_init=[0.5, 0.5],
        means_init=[[0, 0], [99, 99]],
        precisions_init=precisions[covariance_type],
    )
    with pytest.raises(ValueError, match=r"Component 1 collapsed.*reg_covar=0.*Increase reg_covar"):
        model.fit(rows)
    assert model.means_ is before


@pytest.mark.parametrize("covariance_type", ["full", "tied"])
def test_rows_in_a_plane_collapse_without_reg_covar(backend, covariance_type):
    model = GaussianMixture(covariance_type=covariance_type, reg_covar=0, device=backend.option)
    with pytest.raises(ValueError, match=r"(Component 0|The tied covariance) collapsed"):
        model.fit(np.column_stack([X, X @ [0.3, 0.7]]))


@pytest.mark.parametrize("start", ["k-means++", "random_from_data"])
def test_a_full_start_from_single_rows_needs_reg_covar_or_precisions(start):
    model = GaussianMixture(2, init_params=start, reg_covar=0, random_state=0)
    with pytest.raises(ValueError, match="reg_covar=0"):
        model.fit(X)
    assert model.set_params(precisions_init=[np.eye(2)] * 2).fit(X).converged_


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": 61}, "n_components = 61, n_samples = 60.*fewer components"),
        ({"covariance_type": "diagonal"}, "'covariance_type'.*'diag'"),
        ({"reg_covar": -1}, "'reg_covar'"),
        ({"weights_init": [0.5, 0.6]}, "normalized"),
        ({"weights_init": [-0.5, 1.5]}, r"range \[0, 1\]"),
        ({"weights_init": [1.0]}, r"shape of \(2,\)"),
        ({"means_init": np.zeros((2, 3))}, r"shape of \(2, 2\)"),
        ({"means_init": np.full((2, 2), np.nan)}, "means contains NaN"),
        ({"precisions_init": np.eye(2)}, r"shape of \(2, 2, 2\)"),
        ({"precisions_init": [[[1, 2], [2, 1]]] * 2}, "positive-definite"),
        ({"precisions_init": [[[1, 0.5], [0, 1]]] * 2}, "symmetric"),
        ({"covariance_type": "spherical", "precisions_init": [1, 0]}, "should be positive"),
    ],
)
def test_bad_parameters(options, message):
    with pytest.raises(ValueError, match=message):
        GaussianMixture(2).set_params(**options).fit(X)


@pytest.mark.parametrize("change", [{"n_components": 3}, {"covariance_type": "spherical"}])
def test_a_warm_start_must_keep_its_shape(change):
    model = GaussianMixture(2, warm_start=True).fit(X)
    with pytest.raises(ValueError, match="must suit n_components, covariance_type"):
        model.set_params(**change).fit(X)


def test_sampling_needs_a_fit_and_a_count():
    with pytest.raises(NotFittedError):
        GaussianMixture().sample()
    with pytest.raises(ValueError, match="'n_samples'"):
        GaussianMixture().fit(X).sample(0)


def test_stopping_early_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        GaussianMixture(2, max_iter=1).fit(X)


def test_sparse_rows_are_made_dense_within_the_budget(backend):
    sparse = scipy.sparse.csr_array(X * (X > 0))
    model = GaussianMixture(2, random_state=0, device=backend.option)
    expected = model.fit(sparse.toarray()).predict_proba(sparse.toarray())
    assert np.array_equal(model.fit(sparse).predict_proba(sparse), expected)
    with config_context(working_memory=1e-4), pytest.raises(ValueError, match="PCA first"):
        model.fit(sparse)


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
def test_a_start_with_a_weight_of_zero(backend, covariance_type):
    options = {"covariance_type": covariance_type, "weights_init": [0, 1], "random_state": 0}
    model = GaussianMixture(2, device=backend.option, **options).fit(X)
    assert model.predict(X).all()
