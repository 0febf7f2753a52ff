"""KernelPCA works wherever scikit-learn's does, and owns what it keeps."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import KernelPCA as Reference
from sklearn.utils import estimator_checks

from gpu_unsup import KernelPCA
from tests.decomposition.test_kernel_pca import ITERATED, WHOLE, sample


def expected_failures(estimator):
    reason = "its rows with NaN also have the wrong width, which is reported first"
    return {"check_estimators_nan_inf": reason} if estimator.kernel == "precomputed" else {}


@estimator_checks.parametrize_with_checks(
    [
        KernelPCA(),
        KernelPCA(2, kernel="rbf", fit_inverse_transform=True),
        KernelPCA(2, kernel="precomputed"),
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform_pandas,
    ],
)
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_scikit_learn_checks_of_frames(check):
    check("KernelPCA", KernelPCA(2, kernel="rbf"))


def test_the_parameters_are_scikit_learns():
    assert KernelPCA().get_params() == Reference().get_params() | {"device": None}


def test_later_edits_to_the_rows_do_not_reach_the_model(backend):
    device, new = backend.device, sample(3, seed=1)
    X, model = device.put(sample(WHOLE)), KernelPCA(2, kernel="rbf", fit_inverse_transform=True)
    coordinates = model.fit_transform(X)
    before = model.inverse_transform(model.transform(new))
    X[...], coordinates[...] = 0, 0
    assert_array_equal(model.inverse_transform(model.transform(new)), before)
    assert model.set_params(copy_X=False).fit(new).X_fit_ is new


@pytest.mark.parametrize("kernel", ["cosine", "rbf"])
def test_device_arrays_give_device_results_and_host_pickles(gpu_backend, kernel):
    device, X = gpu_backend.device, sample(WHOLE, dtype=np.float32)
    on_device, model = device.put(X), KernelPCA(2, kernel=kernel, fit_inverse_transform=True)
    found = model.fit_transform(on_device)
    back = model.inverse_transform(found)
    assert model.device_ == device.name
    for result in found, back, model.transform(on_device), model.eigenvalues_, model.X_fit_:
        assert (type(result), result.device) == (type(on_device), on_device.device)

    pickled = pickle.dumps(model)
    assert type(on_device).__module__.partition(".")[0].encode() not in pickled
    for each in model, pickle.loads(pickled):
        assert_allclose(each.transform(X), device.read(found), atol=1e-5)
        assert_allclose(each.inverse_transform(device.read(found)), device.read(back), atol=1e-5)


def test_a_fit_takes_a_few_passes_over_the_kernel(emulated):
    KernelPCA(3, kernel="rbf").fit(emulated.device.put(sample(ITERATED, dtype=np.float32)))
    meter = emulated.device.meter
    assert 2 <= meter.launches["add_rbf_products"] <= 7
    assert meter.host_reads <= 40
