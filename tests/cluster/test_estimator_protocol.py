"""The estimators work wherever scikit-learn's do."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from gpu_unsup import KMeans, MiniBatchKMeans
from tests.samples import assert_same_partition, blobs

both = pytest.mark.parametrize("Estimator", [KMeans, MiniBatchKMeans])


def expected_failures(estimator):
    reason = "a random start differs between weighted and repeated rows"
    return {f"check_sample_weight_equivalence_on_{x}_data": reason for x in ("dense", "sparse")}


@estimator_checks.parametrize_with_checks(
    [
        Estimator(n_clusters=2, n_init=2, metric=metric, **options)
        for Estimator, options in [(KMeans, {}), (MiniBatchKMeans, {"batch_size": 10})]
        for metric in ("euclidean", "cosine")
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@both
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
    ],
)
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_scikit_learn_checks_of_frames(Estimator, check):
    check(Estimator.__name__, Estimator(n_clusters=2))


@both
def test_pipeline_and_grid_search(Estimator):
    X, groups = blobs(k=3)
    pipeline = make_pipeline(StandardScaler(), Estimator(n_init=3, random_state=0))
    grid = {f"{Estimator.__name__.lower()}__n_clusters": [2, 3, 6]}
    search = GridSearchCV(pipeline, grid, scoring="adjusted_rand_score", cv=2).fit(X, groups)
    assert list(search.best_params_.values()) == [3]
    assert_same_partition(search.predict(X), groups)


@both
def test_clone_and_pickle(backend, Estimator):
    X = blobs()[0]
    model = Estimator(4, max_iter=3, random_state=0, device=backend.option).fit(X)
    assert model.device_ == backend.device.name
    assert_array_equal(clone(model).fit(X).cluster_centers_, model.cluster_centers_)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.labels_)


@both
def test_device_arrays_give_device_results_and_host_pickles(gpu_backend, Estimator):
    device, X = gpu_backend.device, blobs(dtype=np.float32)[0]
    on_device = device.put(X)
    model = Estimator(4, max_iter=3, random_state=0)
    weights = device.put(np.ones(len(X)))
    labels = model.fit_predict(on_device, sample_weight=weights)
    assert model.device_ == device.name
    for result in labels, model.cluster_centers_, model.transform(on_device):
        assert type(result) is type(on_device)
        assert result.device == on_device.device
    assert_array_equal(model.predict(X), device.read(labels))

    loaded = pickle.loads(pickle.dumps(model))
    assert type(loaded.cluster_centers_) is type(loaded.labels_) is np.ndarray
    assert type(model.labels_) is type(on_device)
    assert_array_equal(device.read(loaded.predict(on_device)), loaded.labels_)

    forced = clone(model).set_params(device="cpu").fit(on_device, sample_weight=weights)
    assert forced.device_ == "cpu"
    assert_array_equal(device.read(forced.labels_), loaded.labels_)


def test_a_pickled_stream_carries_on_where_it_stopped():
    X = blobs(dtype=np.float32)[0]
    model = MiniBatchKMeans(6, reassignment_ratio=0.9, random_state=0).partial_fit(X[:100])
    loaded = pickle.loads(pickle.dumps(model))
    for each in model, loaded:
        each.partial_fit(X[100:])
    assert_array_equal(loaded.cluster_centers_, model.cluster_centers_)


def test_edited_centers_are_the_ones_used():
    X = blobs()[0]
    model = MiniBatchKMeans(4, random_state=0).partial_fit(X)
    labels, model.cluster_centers_ = model.labels_, model.cluster_centers_[::-1]
    assert_array_equal(model.predict(X), 3 - labels)
    assert_array_equal(model.partial_fit(X).labels_, 3 - labels)


def test_a_refit_forgets_the_earlier_fit():
    X = blobs()[0]
    model = MiniBatchKMeans(4, random_state=0).fit(pd.DataFrame(X, columns=list("abcde")))
    labels = model.set_params(compute_labels=False).fit_predict(X[:, :2])
    assert not hasattr(model, "feature_names_in_")
    assert not hasattr(model, "labels_")
    assert_array_equal(labels, model.predict(X[:, :2]))


@both
def test_fit_transform_is_fit_then_transform(Estimator):
    X, weights = blobs()[0], np.arange(300.0)
    model = Estimator(4, random_state=0)
    assert_allclose(model.fit_transform(X, sample_weight=weights), model.transform(X))
    expected = clone(model).fit(X, sample_weight=weights).cluster_centers_
    assert_array_equal(model.cluster_centers_, expected)


@both
@pytest.mark.parametrize("verbose", [0, "bars"])
def test_progress_bars_only_when_verbose(Estimator, verbose, capsys):
    Estimator(4, verbose=verbose).fit(blobs()[0])
    printed = capsys.readouterr()
    assert printed.out == ""
    assert ("k-means++" in printed.err and "100%" in printed.err) if verbose else not printed.err
