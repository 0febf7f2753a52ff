"""Stand-ins, beside the originals that were imported before any patch."""

import copy
import pickle

import array_api_strict
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster, config_context, decomposition, manifold, mixture, neighbors
from sklearn import preprocessing as scaling
from sklearn.base import clone
from sklearn.callback import ProgressBar
from sklearn.cluster import AgglomerativeClustering, KMeans
from sklearn.exceptions import NotFittedError
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import NearestNeighbors, kneighbors_graph
from sklearn.pipeline import make_pipeline

import gpu_unsup
from tests.patching.reading import places, reasons

X = np.random.default_rng(0).normal(size=(90, 3)) + np.repeat(6 * np.eye(3), 30, axis=0)
GRAPH = kneighbors_graph(X, 40)
HERE, THERE = {"gpu_unsup"}, {"scikit-learn"}
ORIGINALS = [
    (cluster, KMeans(3, random_state=0)),
    (cluster, cluster.MiniBatchKMeans(3, random_state=0)),
    (cluster, cluster.DBSCAN(1.5)),
    (cluster, cluster.HDBSCAN(10, copy=True)),
    (cluster, AgglomerativeClustering(3)),
    (decomposition, decomposition.PCA(2)),
    (decomposition, decomposition.KernelPCA(2)),
    (manifold, manifold.TSNE(perplexity=5, max_iter=250)),
    (mixture, GaussianMixture(3, random_state=0)),
    (neighbors, NearestNeighbors()),
    (neighbors, neighbors.KNeighborsTransformer()),
    (scaling, scaling.StandardScaler()),
]


def public(model):
    return {name for name in dir(model) if not name.startswith("_")}


each_original = pytest.mark.parametrize(
    ("module", "original"), ORIGINALS, ids=[type(model).__name__ for _, model in ORIGINALS]
)


@each_original
def test_each_has_the_originals_face_and_fits_here(strictly_patched, module, original):
    name = type(original).__name__
    model = clone(getattr(module, name)(**original.get_params()))
    assert (repr(model), model.get_params()) == (repr(original), original.get_params())
    assert public(model) == public(original)
    assert isinstance(model, type(original))
    assert isinstance(original, type(model))

    assert model.fit(X) is model
    assert places() == {f"{name}.fit": HERE}
    assert public(model) >= public(clone(original).fit(X))
    assert public(pickle.loads(pickle.dumps(model))) == public(model)
    assert public(clone(model)) == public(original)


@each_original
def test_a_pickle_holds_no_data_that_the_originals_lacks(strictly_patched, module, original):
    frame = pd.DataFrame(X, index=[f"patient {row}" for row in range(len(X))])
    diagnoses = np.array(["private matter", "another"] * 45, dtype=object)

    def secrets(model):
        model.fit(frame, diagnoses)
        for name in ("components_", "X_fit_"):  # As one does before sharing a model.
            vars(model).pop(name, None)
        pickled = pickle.dumps(model)
        sought = b"patient", b"private matter", *(value.tobytes() for value in X[:, 0])
        return {secret for secret in sought if secret in pickled}

    model = getattr(module, type(original).__name__)(**original.get_params())
    assert secrets(model) <= secrets(clone(original))


def test_a_tree_can_be_cut_again(strictly_patched):
    labels = cluster.HDBSCAN(10, copy=True).fit(X).dbscan_clustering(2.5)
    assert len(set(labels) - {-1}) == 3


def test_a_search_over_a_pipeline_gives_the_same_scores():
    def search():
        steps = scaling.StandardScaler(), decomposition.PCA(), cluster.KMeans(random_state=0)
        grid = {"kmeans__n_clusters": [2, 3], "pca__n_components": [1, 2]}
        return GridSearchCV(make_pipeline(*steps), grid, cv=2, error_score="raise").fit(X)

    expected = search()
    with gpu_unsup.patch_sklearn(fallback=False):
        found = search()
    assert_allclose(found.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])
    assert places()["KMeans.score"] == HERE
    assert_array_equal(pickle.loads(pickle.dumps(found)).predict(X), expected.predict(X))


def test_frames_follow_the_models_own_setting(strictly_patched):
    frame = pd.DataFrame(X, columns=list("abc"), index=range(100, 190))
    scaled = scaling.StandardScaler().set_output(transform="pandas").fit_transform(frame)
    pd.testing.assert_frame_equal(scaled, (frame - frame.mean()) / frame.std(ddof=0))
    with config_context(transform_output="pandas"):
        model = decomposition.PCA(2).set_output(transform="default")
        assert type(model.fit_transform(frame)) is np.ndarray
    assert not hasattr(model.fit(X), "feature_names_in_")


def test_other_libraries_arrays_come_back_as_numpy(strictly_patched):
    model = cluster.KMeans(3, random_state=0).fit(array_api_strict.asarray(X))
    assert type(model.labels_) is np.ndarray


def test_a_refused_parameter_falls_back_and_each_fit_chooses_anew(patched):
    model = cluster.AgglomerativeClustering(3).fit(X)
    labels = model.set_params(connectivity=GRAPH).fit_predict(X)
    expected = AgglomerativeClustering(3, connectivity=GRAPH).fit(X)
    assert_array_equal(labels, expected.labels_)
    assert vars(model).keys() == vars(expected).keys()
    assert "connectivity" in reasons()
    assert hasattr(model.set_params(connectivity=None).fit(X), "device_")
    name = "AgglomerativeClustering"
    assert places() == {f"{name}.fit": HERE, f"{name}.fit_predict": THERE}


def test_a_model_that_fell_back_stays_with_the_original(patched):
    holed = np.where(X > 7, np.nan, X)
    model = neighbors.NearestNeighbors(metric="nan_euclidean").fit(holed)
    expected = NearestNeighbors(metric="nan_euclidean").fit(holed)
    assert_array_equal(pickle.loads(pickle.dumps(model)).kneighbors()[1], expected.kneighbors()[1])
    assert places() == {"NearestNeighbors.fit": THERE, "NearestNeighbors.kneighbors": THERE}


@pytest.mark.parametrize(
    "mistake",
    [
        lambda model: model.fit(np.full((9, 3), np.nan)),
        lambda model: model.fit(X[:2]),
        lambda model: model.predict(X[:, :2]),
        lambda model: model.predict(X, 1, 2),
        lambda model: clone(model).predict(X),
        lambda model: clone(model).set_params(max_iter=300.0).fit(X),
    ],
    ids=["nan", "few", "narrow", "arguments", "unfitted", "parameter"],
)
def test_a_mistake_raises_the_usual_error_and_keeps_the_fit(patched, mistake):
    with pytest.raises((ValueError, TypeError)) as usual:
        mistake(KMeans(3).fit(X))
    model = cluster.KMeans(3).fit(X)
    with pytest.raises(usual.type) as caught:
        mistake(model)
    assert str(caught.value) == str(usual.value)
    assert_array_equal(model.predict(X), model.labels_)
    assert places() == {"KMeans.fit": HERE, "KMeans.predict": HERE}


def test_a_refusal_stands_where_the_original_cannot_take_over(patched):
    model = cluster.KMeans(3).fit(X)
    with pytest.raises(ValueError, match="non-negative"):
        model.score(X, sample_weight=-np.ones(len(X)))
    with pytest.raises(AttributeError, match="gpu_unsup fitted this KMeans"):
        _ = model._n_threads


def test_a_missing_gpu_is_not_hidden(patched, monkeypatch):
    monkeypatch.setenv("GPU_UNSUP_DEVICE", "cuda:99")
    with pytest.raises(gpu_unsup.DeviceError):
        cluster.KMeans(3).fit(X)


def test_without_fallback_a_refusal_is_raised(strictly_patched):
    with pytest.raises(ValueError, match="connectivity"):
        cluster.AgglomerativeClustering(connectivity=GRAPH).fit(X)
    with pytest.raises(NotFittedError):
        cluster.KMeans().predict(X)


def test_private_state_is_made_when_the_original_needs_it(patched):
    model = neighbors.NearestNeighbors(n_neighbors=4).fit(X)
    assert "NearestNeighbors" in model._repr_html_()
    assert not hasattr(model, "_no_such_thing")
    assert places() == {"NearestNeighbors.fit": HERE}
    borrowed = NearestNeighbors(n_neighbors=4).fit(model)
    assert_array_equal(borrowed.kneighbors(X)[1], NearestNeighbors().fit(X).kneighbors(X, 4)[1])
    assert "Fitted again" in reasons()
    model.kneighbors()
    assert places()["NearestNeighbors.kneighbors"] == HERE
    assert_array_equal(model.fit(X[:9])._fit_X, X[:9])


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
def test_private_state_comes_from_the_rows_as_they_were_fitted(patched, form):
    rows = form(X)
    search, kernel = neighbors.NearestNeighbors().fit(rows), decomposition.KernelPCA(2).fit(rows)
    rows *= 2
    search, kernel = pickle.loads(pickle.dumps((search, kernel)))
    assert_array_equal(scipy.sparse.csr_array(search._fit_X).toarray(), X)
    assert_allclose(kernel._centerer.K_fit_rows_, (X @ X.T).mean(axis=0))


def test_edits_after_a_fit_are_followed(strictly_patched):
    model = cluster.KMeans(3, random_state=0).fit(X)
    twin = copy.copy(model)
    model.cluster_centers_ = model.cluster_centers_[::-1].copy()
    assert_array_equal(model.predict(X), 2 - model.labels_)
    model.fit(X[:30])
    assert_array_equal(twin.predict(X), twin.labels_)
    search = neighbors.NearestNeighbors().fit(X).set_params(n_neighbors=2)
    assert search.kneighbors()[1].shape == (90, 2)


@pytest.mark.filterwarnings("error")
def test_column_names_can_be_added_and_removed(strictly_patched):
    model = scaling.StandardScaler().fit(X)
    model.feature_names_in_ = np.array(["a", "b", "c"], dtype=object)
    assert model.get_feature_names_out().tolist() == ["a", "b", "c"]
    del model.feature_names_in_
    assert_allclose(model.transform(X).std(axis=0), 1)


def test_a_model_built_by_hand_works(patched):
    fitted, model = GaussianMixture(3, random_state=0).fit(X), mixture.GaussianMixture(3)
    for name in ("weights_", "means_", "precisions_cholesky_"):
        setattr(model, name, getattr(fitted, name))
    assert model.score(X) == fitted.score(X)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_warm_start_continues(strictly_patched):
    options = {"max_iter": 1, "warm_start": True, "init_params": "random", "random_state": 0}
    model, expected = mixture.GaussianMixture(3, **options), GaussianMixture(3, **options)
    assert_allclose(model.fit(X).fit(X).means_, expected.fit(X).fit(X).means_)


def test_batches_continue_across_a_fallback(patched):
    weights = np.r_[np.ones(30), -0.5, np.ones(59)]
    model = scaling.StandardScaler()
    for rows in np.split(np.arange(90), 3):
        model.partial_fit(X[rows], sample_weight=weights[rows])
    assert_allclose(model.mean_, np.average(X, axis=0, weights=weights))
    assert places() == {"StandardScaler.partial_fit": HERE | THERE}


def test_scaling_in_place_still_changes_the_rows(patched):
    dense, sparse = X.copy(), scipy.sparse.csr_array(X)
    scaling.StandardScaler(copy=False).fit_transform(dense)
    scaling.StandardScaler(with_mean=False).fit(sparse).transform(sparse, copy=False)
    assert_allclose([dense.std(axis=0), sparse.toarray().std(axis=0)], 1)


def test_callbacks_are_left_to_the_original(strictly_patched):
    class Quiet:
        setup = teardown = on_fit_task_begin = on_fit_task_end = ProgressBar.teardown

    with pytest.raises(TypeError, match="callbacks"):
        clone(scaling.StandardScaler().set_callbacks(Quiet())).fit(X)


def test_a_subclass_is_left_to_the_original(patched):
    class Doubling(cluster.KMeans):
        def fit(self, X, y=None, sample_weight=None):
            return super().fit(2 * X)

    expected, model = KMeans(3, random_state=0).fit(X), Doubling(3, random_state=0)
    assert not isinstance(expected, Doubling)
    model.fit_predict(X)  # The original's goes through `fit`.
    assert_allclose(model.cluster_centers_, 2 * expected.cluster_centers_)
    assert places() == {"KMeans.fit_predict": THERE}
    assert "Doubling is a subclass" in reasons()
