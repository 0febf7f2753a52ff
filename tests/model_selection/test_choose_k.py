"""Sweeps over the number of clusters."""

import pickle
import weakref

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn import cluster, metrics, mixture
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from gpu_unsup import (
    DBSCAN,
    PCA,
    AgglomerativeClustering,
    GaussianMixture,
    KMeans,
    KMedoids,
    MiniBatchKMeans,
    StandardScaler,
    choose_k,
)
from gpu_unsup.kernels import selfcheck
from tests.samples import assert_same_partition, blobs

X, GROUPS = blobs(120, 3, 3, seed=3)
KS = [2, 3, 4]
LINKAGE = cluster.AgglomerativeClustering
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def unchecked_gpu(monkeypatch):
    """In the emulator, a first use's check of the GPU takes longer than all these tests."""
    monkeypatch.setattr(selfcheck, "verify", lambda gpu, family, layout: None)


def sweep(estimator, X=X, ks=KS, criterion=None, **options):
    return choose_k(estimator, X, ks, criterion, verbose=False, **options)


@pytest.mark.parametrize(
    ("name", "criterion", "score"),
    [
        ("KMeans", "elbow", lambda model: model.inertia_),
        ("KMeans", "silhouette", metrics.silhouette_score),
        ("KMeans", "davies_bouldin", metrics.davies_bouldin_score),
        ("KMeans", "calinski_harabasz", metrics.calinski_harabasz_score),
        ("GaussianMixture", "bic", lambda model: model.bic(X)),
        ("GaussianMixture", "aic", lambda model: model.aic(X)),
    ],
)
def test_scores_are_those_of_a_loop_over_scikit_learn(backend, name, criterion, score):
    ours, theirs = {
        "KMeans": (KMeans, cluster.KMeans),
        "GaussianMixture": (GaussianMixture, mixture.GaussianMixture),
    }[name]
    models = [theirs(k, random_state=0).fit(X) for k in KS]
    by_labels = score.__module__.startswith("sklearn")
    expected = [score(X, model.predict(X)) if by_labels else score(model) for model in models]

    choice = sweep(ours(random_state=0, device=backend.option), criterion=criterion)
    np.testing.assert_allclose(choice.scores, expected, rtol=1e-6)
    assert choice.smallest_cluster.tolist() == [np.bincount(m.predict(X)).min() for m in models]
    assert (choice.best_k, choice.best_estimator.device_) == (3, backend.device.name)
    assert choice.has_clear_elbow is (True if criterion == "elbow" else None)
    assert choice.agreement is choice.sample_size is None


@pytest.mark.parametrize(
    ("estimator", "criterion"),
    [
        (MiniBatchKMeans(n_init=3, compute_labels=False, random_state=0), "elbow"),
        (GaussianMixture(random_state=0), "bic"),
        (cluster.KMeans(random_state=0), "elbow"),
        (mixture.GaussianMixture(random_state=0), "bic"),
        (KMedoids(random_state=0), "elbow"),
        (KMedoids(metric="l1", random_state=0), "silhouette"),
        (AgglomerativeClustering(metric="l2"), "elbow"),
        (LINKAGE(), "elbow"),
        (LINKAGE(metric="manhattan", linkage="average"), "silhouette"),
    ],
)
def test_each_estimator_has_a_default_criterion(estimator, criterion):
    choice = sweep(estimator)
    assert (choice.criterion, choice.best_k) == (criterion, 3)
    assert_same_partition(choice.best_estimator.fit_predict(X), GROUPS)


def test_the_silhouette_uses_the_estimators_metric():
    expected = pytest.approx(metrics.silhouette_score(X, GROUPS, metric="manhattan"), abs=1e-5)
    assert sweep(LINKAGE(metric="manhattan", linkage="average")).scores[1] == expected
    precomputed = LINKAGE(metric="precomputed", linkage="average")
    assert sweep(precomputed, cdist(X, X, "cityblock"), sample_size=20).scores[1] == expected


@pytest.mark.parametrize("params", [{"p": 1}, {"p": 3}, {"p": 2, "w": [9, 1, 1]}])
def test_the_silhouette_uses_the_metrics_parameters(params):
    choice = sweep(KMedoids(metric="minkowski", metric_params=params, random_state=0))
    labels = choice.best_estimator.labels_
    expected = metrics.silhouette_score(X, labels, metric="minkowski", **params)
    assert (choice.criterion, choice.scores.max()) == ("silhouette", pytest.approx(expected))


def test_a_hierarchy_is_built_once_and_cut():
    fits = []

    class Watched(AgglomerativeClustering):
        def fit(self, X, y=None):
            fits.append(self.n_clusters)
            return super().fit(X)

    frame = pd.DataFrame(X, columns=list("abc"))
    choice = sweep(Watched(), frame, range(2, 7))
    assert len(fits) == 1
    np.testing.assert_allclose(choice.scores, sweep(LINKAGE(), ks=range(2, 7)).scores)
    np.testing.assert_equal(vars(choice.best_estimator), vars(Watched(3).fit(frame)))


@pytest.mark.parametrize("earlier", [[], [StandardScaler(), "passthrough", PCA(2)]])
def test_a_pipeline_is_scored_on_what_its_last_step_sees(earlier):
    pipeline = make_pipeline(*earlier, KMeans(3, random_state=0))
    before = pickle.dumps(pipeline)
    choice = sweep(pipeline)
    assert pickle.dumps(pipeline) == before
    by_hand = clone(pipeline).fit(X)
    assert choice.scores[1] == by_hand[-1].inertia_
    np.testing.assert_array_equal(choice.best_estimator.transform(X), by_hand.transform(X))


@pytest.mark.parametrize("kind", ["frame", "csr", "tiny float32", "on the device"])
def test_the_best_model_is_as_if_fitted_by_hand(backend, kind):
    data = {
        "frame": pd.DataFrame(X, columns=list("abc")),
        "csr": csr_array(X),
        "tiny float32": np.float32(X * 1e-20),
        "on the device": backend.device.put(X),
    }[kind]
    estimator = KMeans(9, random_state=np.random.RandomState(0), device=backend.option)
    before = pickle.dumps(estimator)
    best = sweep(estimator, data, [2, 3], "calinski_harabasz").best_estimator
    assert pickle.dumps(estimator) == before

    by_hand = clone(estimator).set_params(n_clusters=3).fit(data)
    assert vars(best).keys() == vars(by_hand).keys()
    for name in vars(best).keys() - {"random_state"}:
        got, expected = getattr(best, name), getattr(by_hand, name)
        assert type(got) is type(expected)
        if hasattr(got, "dtype") and not isinstance(got, np.ndarray):
            got, expected = backend.device.read(got), backend.device.read(expected)
        np.testing.assert_array_equal(got, expected, strict=True)


@pytest.mark.parametrize("estimator", [KMeans, GaussianMixture])
def test_the_rows_cross_to_the_gpu_once(emulated, estimator):
    wide, meter = blobs(200, 32, 3)[0], emulated.device.meter
    options = {"covariance_type": "spherical"} if estimator is GaussianMixture else {}
    model = estimator(2, random_state=0, device="cuda", **options)
    meter.restart()
    sweep(model, wide, [2, 3], "davies_bouldin")
    assert wide.nbytes <= meter.bytes_put < 1.25 * wide.nbytes
    assert meter.bytes_read < 0.25 * wide.nbytes


def test_beaten_models_are_let_go():
    fitted, alive = weakref.WeakSet(), []

    class Watched(KMeans):
        def fit(self, X, y=None, sample_weight=None):
            fitted.add(self)
            alive.append(len(fitted))
            return super().fit(X)

    assert sweep(Watched(n_init=3, random_state=0), ks=range(1, 13)).best_k == 3
    assert max(alive) <= 5


def test_agreement_between_seeds_is_highest_at_the_true_k():
    estimator = KMeans(random_state=0)
    choice = sweep(estimator, ks=[3, 7], criterion="silhouette", n_seeds=4)
    assert choice.agreement[0] == 1 > 0.9 > choice.agreement[1]
    again = sweep(estimator, ks=[3, 7], criterion="silhouette", n_seeds=4)
    assert again.agreement.tolist() == choice.agreement.tolist()
    alone = sweep(estimator, ks=[3, 7], criterion="silhouette")
    assert alone.scores.tolist() == choice.scores.tolist()
    assert repr(choice).splitlines()[1].endswith("agreement")


def test_a_sampled_silhouette_says_so(backend):
    estimator = KMeans(random_state=0, device=backend.option)
    choice = sweep(estimator, ks=[2, 3], criterion="silhouette", sample_size=60)
    assert (choice.best_k, choice.sample_size) == (3, 60)
    assert 1e-4 < abs(choice.scores[1] - metrics.silhouette_score(X, GROUPS)) < 0.05
    assert choice.smallest_cluster[1] == np.bincount(GROUPS).min()
    assert "on a sample of 60 rows" in repr(choice)


def test_a_fit_that_cannot_be_scored_is_passed_over():
    with_outlier = np.vstack([X, [1e6, 0, 0]])  # The sample misses it, and k=2 parts it alone.
    estimator = KMeans(random_state=0)
    choice = sweep(estimator, with_outlier, [2, 4], "silhouette", sample_size=20)
    assert np.isnan(choice.scores[0])
    assert choice.best_k == 4
    with pytest.warns(match="distinct clusters"), pytest.raises(ValueError, match="none of the"):
        sweep(estimator, np.ones((9, 2)), criterion="davies_bouldin")


def test_progress_is_shown_unless_silenced(capsys):
    sweep(KMeans(random_state=0), criterion="davies_bouldin")
    assert capsys.readouterr() == ("", "")
    choose_k(KMeans(random_state=0), X, KS, "davies_bouldin")
    assert "3/3" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("estimator", "options", "message"),
    [
        (DBSCAN(), {}, "needs a clusterer with n_clusters"),
        (PCA(), {}, "needs a clusterer with n_clusters"),
        (make_pipeline(KMeans(), PCA()), {}, "needs a clusterer with n_clusters"),
        (LINKAGE(metric=metrics.pairwise_distances), {}, "takes all of X"),
        (KMeans, {}, "needs a clusterer with n_clusters"),
        (KMeans(), {"criterion": "gap"}, "'criterion' parameter of choose_k"),
        (KMeans(), {"criterion": "bic"}, "KMeans has no bic method"),
        (KMeans(), {"criterion": "silhouette", "ks": [1, 2]}, "cannot score k=1"),
        (KMeans(), {"criterion": "davies_bouldin", "ks": [2, 120]}, "cannot score k=120"),
        (KMeans(), {"ks": [2, 121]}, "only 120 rows"),
        (KMeans(), {"ks": 10}, "two or more"),
        (KMeans(), {"ks": [3, 3]}, "two or more"),
        (KMeans(), {"ks": [0, 1]}, "positive integers"),
        (KMeans(), {"ks": [2, 2.5]}, "positive integers"),
        (LINKAGE(), {"n_seeds": 2}, "has no random_state"),
        (LINKAGE(metric="precomputed"), {"criterion": "elbow"}, "not precomputed distances"),
        (cluster.SpectralClustering(affinity="precomputed"), {}, "on affinities"),
    ],
)
def test_what_does_not_suit(estimator, options, message):
    with pytest.raises(ValueError, match=message):
        sweep(estimator, **options)
