"""Each source against the answer for the same rows in memory."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster, mixture
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from gpu_unsup import PCA, GaussianMixture, KMeans, MiniBatchKMeans, StandardScaler, config_context
from tests.samples import assert_same_partition, blobs

MIXTURE_STARTS = "kmeans", "k-means++", "random", "random_from_data"
X, GROUPS = blobs(1000, 6, 4, spread=3.0)
WEIGHTS = np.random.default_rng(0).integers(0, 4, len(X)) * (np.arange(len(X)) > 400.0)


def in_memory(model, X, **options):
    with config_context(working_memory=1024):
        return clone(model).set_params(device="cpu").fit(X, **options)


def both(holder, model, X, names, rtol=1e-9, **options):
    """Fit on the source and in memory, and compare these attributes."""
    source, expected = holder.wrap(X), in_memory(model, X, **options)
    found = clone(model).set_params(device=holder.device).fit(source, **options)
    assert found.device_.startswith(holder.device)
    for name in names.split():
        assert_same(getattr(found, name), getattr(expected, name), rtol)
    return source, found, expected


def assert_same(found, expected, rtol=1e-9):
    found, expected = np.asarray(found), np.asarray(expected)
    assert found.dtype == expected.dtype
    assert_allclose(found, expected, rtol=rtol, atol=rtol * np.nanmax(abs(expected)))


@pytest.mark.parametrize(("dtype", "weights"), [(np.float64, WEIGHTS), (np.float32, None)])
def test_kmeans(holder, dtype, weights):
    rows, rtol = X.astype(dtype), 1e-9 if dtype is np.float64 else 1e-5
    model, names = KMeans(4, init=X[-4:], tol=0), "cluster_centers_ labels_ inertia_ n_iter_"
    model.max_iter = 3 if holder.name in ("emulated", "zarr") else 300  # Their passes are slow.
    source, found, expected = both(holder, model, rows, names, rtol, sample_weight=weights)
    assert_same(found.predict(source), expected.labels_)
    assert_same(found.transform(source), expected.transform(rows), rtol)
    assert_same(found.score(source, sample_weight=weights), -expected.inertia_, rtol)


def test_plain_arrays_keep_their_seeds_and_others_take_k_means_parallel(holder):
    model = KMeans(5, random_state=0, max_iter=1, device=holder.device).fit(holder.wrap(X))
    init = "k-means++" if holder.name in ("map", "emulated", "cuda") else "k-means||"
    assert_same(model.cluster_centers_, in_memory(model.set_params(init=init), X).cluster_centers_)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        *(("KMeans", {"init": init, "n_init": 2}) for init in ("k-means++", "random")),
        *(("GaussianMixture", {"init_params": method}) for method in MIXTURE_STARTS),
    ],
    ids=str,
)
def test_a_float_map_gets_scikit_learns_labels(stored, name, options):
    ours, theirs = (
        (KMeans, cluster.KMeans) if name == "KMeans" else (GaussianMixture, mixture.GaussianMixture)
    )
    options = {"max_iter": 3, "random_state": 0, **options}
    found = ours(5, device="cpu", **options).fit_predict(stored("map", X))
    assert_array_equal(found, theirs(5, **options).fit_predict(X))


def test_empty_clusters_take_the_farthest_rows(holder):
    start = np.r_[X[:2], [X[0] + 1e3], [X[0] + 2e3]]
    model = KMeans(4, init=start, max_iter=2)
    _, found, expected = both(holder, model, X, "inertia_", sample_weight=WEIGHTS)
    assert_same_partition(np.asarray(found.labels_), expected.labels_)


def test_minibatch(holder):
    model = MiniBatchKMeans(4, batch_size=100, max_iter=1, reassignment_ratio=0, random_state=0)
    names = "cluster_centers_ labels_ inertia_ n_steps_"
    weights = WEIGHTS if holder.name in ("map", "dask") else None
    source, found, expected = both(holder, model, X, names, sample_weight=weights)
    for model, rows in (found, source), (expected, X):
        model.set_params(reassignment_ratio=0.9).partial_fit(rows)
    assert_same(found.cluster_centers_, expected.cluster_centers_)


def test_mixture(holder):
    covariance_type = {"map": "tied", "zarr": "diag", "hdf5": "spherical"}.get(holder.name, "full")
    precisions = {"tied": np.eye(6), "diag": np.ones((3, 6)), "spherical": np.ones(3)}
    model = GaussianMixture(
        3,
        covariance_type=covariance_type,
        tol=0.1,
        weights_init=np.ones(3) / 3,
        means_init=X[-3:],
        precisions_init=precisions.get(covariance_type, np.stack([np.eye(6)] * 3)),
    )
    names = "weights_ means_ covariances_ lower_bounds_"
    source, found, expected = both(holder, model, X, names, sample_weight=WEIGHTS)
    for method in "predict", "predict_proba", "score_samples", "aic":
        assert_same(getattr(found, method)(source), getattr(expected, method)(X))
    assert_same(found.bic(source, WEIGHTS), expected.bic(X, WEIGHTS))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_pca(holder, dtype):
    rows, rtol = (X + 100).astype(dtype), 1e-9 if dtype is np.float64 else 1e-5
    names = "components_ explained_variance_ mean_ noise_variance_"
    source, found, expected = both(holder, PCA(3, whiten=True), rows, names, rtol)
    scores = expected.transform(rows)
    assert_same(found.fit_transform(source), scores, rtol)
    restored = found.inverse_transform(holder.wrap(scores))
    assert_same(restored, expected.inverse_transform(scores), rtol)
    assert_same(found.score_samples(source), expected.score_samples(rows), rtol)
    assert_same(found.score(source), expected.score(rows), rtol)


def test_partial_fits_add_up(holder):
    for model, name in (PCA(3), "components_"), (StandardScaler(), "var_"):
        expected = in_memory(model, np.r_[X, 2 * X])
        model.set_params(device=holder.device)
        model.partial_fit(holder.wrap(X)).partial_fit(holder.wrap(2 * X))
        assert_same(getattr(model, name), getattr(expected, name))


def test_scaler(holder):
    rows = X + 1e6
    rows[:500, 1], rows[:, 2] = np.nan, 0.1
    names = "mean_ var_ scale_ n_samples_seen_"
    source, found, expected = both(holder, StandardScaler(), rows, names, sample_weight=WEIGHTS)
    assert found.scale_[2] == 1
    assert_same(found.transform(source), expected.transform(rows), 1e-8)
    assert_same(found.inverse_transform(source), expected.inverse_transform(rows))


@pytest.mark.parametrize("model", [KMeans(2, max_iter=1), GaussianMixture(), PCA(1)], ids=str)
def test_nan_is_located_in_the_whole(holder, model):
    rows = X.copy()
    rows[[700, 800], 3] = np.nan
    source, model = holder.wrap(rows), in_memory(model, X).set_params(device=holder.device)
    where = r"contains NaN.*row 700, column 3"
    for method in model.fit, model.score:
        with pytest.raises(ValueError, match=where):
            method(source)
    # A lazy result does not wait to learn how long earlier partitions are.
    where = "partition 2: .*row 33," if holder.name == "frame" else where
    with pytest.raises(ValueError, match=where):
        np.asarray((model.transform if isinstance(model, PCA) else model.predict)(source))


@pytest.mark.parametrize("name", ["swapped map", "dask"])
class TestStarts:
    def test_the_best_of_several_random_ones(self, stored, name):
        rows, groups = blobs(1000, 6, 4, spread=0.5)
        model = KMeans(4, init="random", n_init=8, random_state=0).fit(stored(name, rows))
        assert_same_partition(np.asarray(model.labels_), groups)

    def test_a_callable_gets_the_source(self, stored, name):
        model = KMeans(4, init=lambda X, k, random_state: np.asarray(X[-k:]), n_init=1)
        assert_same(model.fit(stored(name, X)).inertia_, in_memory(model, X).inertia_)

    def test_too_few_weighted_rows(self, stored, name):
        with pytest.raises(ValueError, match="needs 4 with non-zero sample_weight, and found 2"):
            KMeans(4, init="random").fit(stored(name, X), sample_weight=np.arange(len(X)) < 2)

    def test_fewer_distinct_rows_than_clusters(self, stored, name):
        with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(3\)") as seen:
            model = KMeans(40, random_state=0).fit(stored(name, X[GROUPS % 3]))
        assert (model.inertia_, model.n_iter_, seen[0].filename) == (0, 1, __file__)

    @pytest.mark.parametrize("method", MIXTURE_STARTS)
    def test_of_a_mixture(self, stored, name, method):
        model = GaussianMixture(1, covariance_type="tied", init_params=method, random_state=0)
        model.fit(stored(name, X))
        assert_allclose(model.covariances_, np.cov(X.T, bias=True), atol=1e-5)


@pytest.mark.parametrize("name", ["swapped map", "zarr", "hdf5", "dask"])
@pytest.mark.parametrize("dtype", ["u1", "f2", "?"])
def test_other_dtypes_become_float64(stored, name, dtype):
    rows = (X > 0 if dtype == "?" else abs(X)).astype(dtype)
    both_ways = (PCA(2).fit_transform(source) for source in (stored(name, rows), rows))
    assert_same(*both_ways)


@pytest.mark.parametrize("name", ["map", "dask"])
def test_float32_of_extreme_size_is_widened(stored, name):
    rows = X.astype(np.float32)
    rows[-1] *= 1e30
    model = KMeans(3, init=rows[-3:], tol=0)
    assert_array_equal(model.fit(stored(name, rows)).labels_, in_memory(model, rows).labels_)


@pytest.mark.parametrize(("shape", "k"), [((700, 500), 2), ((30, 400), None), ((20, 2100), 5)])
def test_pca_of_wide_rows(stored, shape, k):
    rows = np.random.default_rng(0).normal(size=shape) * 0.8 ** np.arange(shape[1])
    found, expected = PCA(k).fit(stored("map", rows)), in_memory(PCA(k), rows)
    assert_same(found.explained_variance_, expected.explained_variance_)
    assert_same(found.components_[:5], expected.components_[:5], 1e-7)
    assert_same(found.noise_variance_, expected.noise_variance_)
