"""StandardScaler gives scikit-learn's answer, or float64's where they differ."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing
from sklearn.utils import estimator_checks

from gpu_unsup import config_context
from gpu_unsup._core import pool
from gpu_unsup.preprocessing import StandardScaler

ATTRIBUTES = ("mean_", "var_", "scale_", "n_samples_seen_")


def table(n=90, d=7, holes=0.1):
    rng = np.random.default_rng(n)
    X = rng.normal(2, 1, (n, d)) * np.logspace(-3, 3, d) * (rng.random((n, d)) < 0.6)
    X[rng.random((n, d)) < holes] = np.nan
    return X


def dense(X):
    return X.toarray() if scipy.sparse.issparse(X) else X


def assert_same_fit(ours, theirs, rtol=1e-11):
    for name in ATTRIBUTES:
        found, expected = getattr(ours, name), getattr(theirs, name)
        if expected is None:
            assert found is None
        else:
            assert np.shape(found) == np.shape(expected)
            assert_allclose(found, expected, rtol=rtol, err_msg=name)


@pytest.mark.parametrize(
    ("container", "options", "weighted", "holes"),
    [
        (np.asarray, {}, False, 0),
        (np.asarray, {}, True, 0.1),
        (np.asfortranarray, {"with_mean": False}, True, 0),
        (np.asarray, {"with_std": False}, False, 0.1),
        (np.asarray, {"with_mean": False, "with_std": False}, False, 0.1),
        (scipy.sparse.csr_matrix, {"with_mean": False}, False, 0.1),
        (scipy.sparse.csr_array, {"with_mean": False}, True, 0.1),
        (scipy.sparse.csc_array, {"with_mean": False}, False, 0),
    ],
)
def test_matches_scikit_learn(backend, container, options, weighted, holes):
    values = table(holes=holes)
    X, weights = container(values.copy()), np.arange(90.0) % 4 if weighted else None
    ours = StandardScaler(copy=False, device=backend.option, **options)
    theirs = preprocessing.StandardScaler(**options)
    found, expected = (each.fit_transform(X, sample_weight=weights) for each in (ours, theirs))
    assert_same_fit(ours, theirs)
    assert type(found) is type(expected)
    assert_allclose(dense(found), dense(expected), rtol=1e-10, atol=1e-13)
    assert_allclose(dense(ours.inverse_transform(found)), values, rtol=1e-10, atol=1e-11)
    if scipy.sparse.issparse(X):
        found.indices[:] = found.indptr[:] = 0
    assert_array_equal(dense(X), values)


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
def test_batches_give_the_answer_of_one_fit(backend, container):
    X, weights = table(), np.arange(90.0) + 1
    X[:40, 2] = np.nan
    model = StandardScaler(with_mean=False, device=backend.option)
    for batch in np.split(np.arange(90), [1, 40, 41]):
        model = pickle.loads(pickle.dumps(model))
        model.partial_fit(container(X[batch]), sample_weight=weights[batch])
    assert_same_fit(model, preprocessing.StandardScaler(with_mean=False).fit(X, None, weights))


def test_a_column_of_nothing_but_nan(backend):
    model = StandardScaler(device=backend.option).fit([[1, np.nan], [3, np.nan]])
    assert_array_equal(model.n_samples_seen_, [2, 0], strict=True)
    assert_array_equal(model.transform([[4, 4]]), [[2, np.nan]])


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("weights", [None, np.arange(701) / 7])
def test_constant_columns_get_scale_one_and_become_zero(backend, container, weights):
    X = np.tile([0.1, 37.3, 1e9 / 7, 0, 0.3], (701, 1))
    X[::2, -1] = 0.1 + 0.2
    model = StandardScaler(with_mean=container is np.asarray, device=backend.option)
    scaled = dense(model.fit_transform(container(X), sample_weight=weights))
    assert_array_equal(model.scale_, 1)
    assert_allclose(scaled, 0 if model.with_mean else X, atol=1e-16)


@pytest.mark.parametrize(
    ("dtype", "offset", "unit"),
    [
        ("float16", 200, 20),
        ("int16", 20_000, 900),
        ("float32", 1e6, 1),
        ("float32", 0, 8e37),
        ("float32", 0, 1e-36),
        ("float64", 1.7e9, 1e-3),
        ("float64", 0, 1e150),
        ("float64", 0, 1e-150),
    ],
)
def test_any_offset_and_unit(backend, dtype, offset, unit):
    X = (offset + unit * np.random.default_rng(0).uniform(-4, 4, (3000, 2))).astype(dtype)
    gaps = X.astype(np.float64) - offset
    scaled = StandardScaler(device=backend.option).fit_transform(X)
    assert scaled.dtype == (np.float32 if dtype == "float32" else np.float64)
    slack = 3e-7 + np.spacing(float(offset)) / unit
    assert_allclose(scaled, (gaps - gaps.mean(axis=0)) / gaps.std(axis=0), rtol=0, atol=slack)


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("first", [np.nan, 1e100])
def test_a_first_row_that_says_nothing_costs_no_digits(backend, container, first):
    X = np.random.default_rng(0).normal(1e9, 1, (200, 2))
    X[0], weights = first, np.r_[np.isnan(first), np.full(199, 0.1)]
    model = StandardScaler(with_mean=False, device=backend.option).fit(container(X), None, weights)
    assert_allclose(model.var_, (X[1:] - 1e9).var(axis=0), rtol=1e-12)


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.filterwarnings("error")
def test_infinity_is_refused_and_located(backend, container):
    X, model = table(), StandardScaler(with_mean=False, device=backend.option)
    mean = model.fit(container(X)).mean_
    X[61, 3], weights = -np.inf, np.arange(90) != 61
    for call in model.transform, model.inverse_transform, lambda X: model.fit(X, None, weights):
        with pytest.raises(ValueError, match="infinity, first in row 61, column 3"):
            call(container(X))
    assert model.mean_ is mean


def test_other_bad_input_names_its_cause():
    with pytest.raises(ValueError, match="variance of column 1 of X is too large"):
        StandardScaler().fit([[0, 1e200], [1, -1e200]])
    with pytest.raises(ValueError, match="column 1 of X are too small"):
        StandardScaler().fit([[0, 1e-200], [1, 3e-200]])
    with pytest.raises(ValueError, match="with_mean=False"):
        StandardScaler().fit(scipy.sparse.eye_array(3))
    with pytest.raises(ValueError, match=r"2 features, but mean_ has shape \(3,\)"):
        StandardScaler().fit(np.eye(3)).inverse_transform(np.eye(2))


def test_edited_attributes_are_the_ones_used():
    model = StandardScaler().fit(np.eye(2))
    model.mean_, model.scale_ = [1, 2], 4
    assert_array_equal(model.transform([[5, 0]]), [[1, -0.5]])


def test_device_arrays_give_device_results_and_host_pickles(gpu_backend):
    device, X = gpu_backend.device, table().astype(np.float32)
    model, on_device = StandardScaler(), device.put(X)
    scaled = model.partial_fit(on_device).partial_fit(on_device).transform(on_device)
    assert model.device_ == device.name
    assert {type(getattr(model, name)) for name in ATTRIBUTES} == {type(scaled), type(on_device)}
    loaded = pickle.loads(pickle.dumps(model))
    assert type(loaded.mean_) is np.ndarray
    assert_allclose(device.read(scaled), loaded.transform(X), rtol=1e-6)


def test_the_thread_count_changes_no_bit(monkeypatch):
    X, results = table(5000), set()
    for n_threads in 1, 2, 7:
        monkeypatch.setattr(pool, "thread_count", lambda n=n_threads: n)
        with config_context(working_memory=0.01):
            model = StandardScaler().fit(X)
            results.add((model.var_.tobytes(), model.transform(X).tobytes()))
    assert len(results) == 1
    assert_same_fit(model, preprocessing.StandardScaler().fit(X))


@estimator_checks.parametrize_with_checks([StandardScaler(), StandardScaler(with_mean=False)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_frames_keep_their_names_and_index():
    frame = pd.DataFrame(table(d=3), columns=list("abc"), index=np.arange(90)[::-1])
    ours, theirs = (
        each.set_output(transform="pandas").fit_transform(frame)
        for each in (StandardScaler(), preprocessing.StandardScaler())
    )
    pd.testing.assert_frame_equal(ours, theirs)
    estimator_checks.check_dataframe_column_names_consistency("StandardScaler", StandardScaler())


@pytest.mark.parametrize("weights", [None, np.arange(20) % 3], ids=["plain", "weighted"])
def test_sparse_rows_whose_columns_are_mostly_empty(backend, weights):
    X = np.zeros((20, 400))
    X[:, 3::60] = table(20)
    options = {"with_mean": False}
    found = StandardScaler(**options, device=backend.option)
    found.fit(scipy.sparse.csr_array(X), sample_weight=weights)
    expected = preprocessing.StandardScaler(**options).fit(X, sample_weight=weights)
    for name in ATTRIBUTES:
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-12)
    for value, message in (np.inf, "row 4, column 250"), (1e200, "column 250 of X"):
        X[4, 250] = value
        with pytest.raises(ValueError, match=message):
            found.fit(scipy.sparse.csr_array(X))
