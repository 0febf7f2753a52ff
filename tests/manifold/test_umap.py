"""UMAP through its public interface."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import load_digits
from sklearn.manifold import trustworthiness
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.utils import estimator_checks

from gpu_unsup import UMAP


def groups(size=30, count=3, gap=20.0, seed=0):
    y = np.repeat(np.arange(count), size)
    noise = np.random.default_rng(seed).normal(size=(len(y), count + 2))
    return gap * np.eye(count, count + 2)[y] + noise, y


def agreement(Y, y):
    """The share of points whose nearest other point is of their own group."""
    return np.mean(y[NearestNeighbors(n_neighbors=1).fit(Y).kneighbors()[1][:, 0]] == y)


@estimator_checks.parametrize_with_checks([UMAP(5, n_epochs=5)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_digits_are_laid_out_by_class_and_new_ones_join_theirs():
    X, y = load_digits(return_X_y=True)
    model = UMAP(random_state=0).fit(X[::2])
    assert trustworthiness(X[::2], model.embedding_, n_neighbors=10) > 0.98
    judge = KNeighborsClassifier().fit(model.embedding_, y[::2])
    assert judge.score(model.transform(X[1::2]), y[1::2]) > 0.95


def test_device_arrays_give_device_results_and_host_pickles(backend):
    device, (X, y), (new, new_y) = backend.device, groups(15), groups(2, seed=1)
    given = device.put(X.astype("f4"))
    model = UMAP(6, n_epochs=20, random_state=0).fit(given)
    assert model.device_ == device.name
    results = model.embedding_, model.transform(device.put(new.astype("f4")))
    assert all((type(each), each.dtype) == (type(given), given.dtype) for each in results)
    Y, placed = map(device.read, results)
    assert agreement(Y, y) == 1
    assert_array_equal(y[cdist(placed, Y).argmin(axis=1)], new_y)

    pickled = pickle.dumps(model)
    assert b"array_api_strict" not in pickled
    assert b"cupy" not in pickled
    loaded = pickle.loads(pickled).set_params(device="cpu")
    assert_array_equal(y[cdist(loaded.transform(new), Y).argmin(axis=1)], new_y)


@pytest.mark.parametrize("init", ["spectral", "pca", "random"])
@pytest.mark.parametrize("n_components", [2, 100])
def test_groups_with_no_edges_between_them_stay_apart(init, n_components):
    X, y = groups(12, count=40, gap=1e3)
    Y = UMAP(8, n_components, init=init, n_epochs=100, random_state=0).fit_transform(X)
    assert Y.shape == (len(X), n_components)
    assert agreement(Y, y) > 0.97


@pytest.mark.parametrize("change", [lambda X: X + 1.7e9, lambda X: X * 1e-60, csr_array])
def test_the_origin_the_unit_and_the_layout_do_not_matter(change):
    X, y = groups()
    model, plain = (UMAP(n_epochs=50, random_state=0).fit(rows) for rows in (change(X), X))
    assert_allclose(model.graph_.toarray(), plain.graph_.toarray(), atol=1e-4)
    assert agreement(model.embedding_, y) == 1


@pytest.mark.parametrize("n", [2, 3])
def test_very_few_rows_are_embedded_with_a_warning(n):
    with pytest.warns(UserWarning, match=f"more than the {n} rows"):
        Y = UMAP(random_state=0).fit_transform(groups()[0][:n])
    assert pdist(Y).min() > 0


def test_cosine_on_rows_that_are_nearly_or_wholly_empty():
    X = (np.random.default_rng(0).random((300, 200)) < 0.01).astype("f4")
    model = UMAP(metric="cosine", n_epochs=30, random_state=0).fit(X)
    assert np.isfinite(model.embedding_).all()
    assert_array_equal(model.transform(X[:100]), model.embedding_[:100])


@pytest.mark.parametrize("n_distinct", [1, 4, 60])
def test_equal_rows_share_a_place(n_distinct):
    which = np.arange(90) % n_distinct
    Y = UMAP(n_epochs=30, random_state=0).fit_transform(groups()[0][which])
    assert_array_equal(Y, Y[which])
    assert len(np.unique(Y, axis=0)) == n_distinct


def test_transform_is_row_by_row_and_changes_nothing(backend):
    X, new = groups(10)[0], groups(3, seed=1)[0]
    model = UMAP(5, n_epochs=5, random_state=0, device=backend.option).fit(X)
    Y, new[4] = model.embedding_.copy(), X[17]
    together = model.transform(new)
    assert_array_equal(together[4], Y[17])
    assert_array_equal(model.transform(new[[7, 4]]), together[[7, 4]])
    model.transform(X)[...], X[...], model.embedding_[...] = 0, 0, 0
    assert_array_equal(model.transform(new), together)


def test_precomputed_distances_place_new_rows_as_the_rows_would():
    X, new = groups()[0], groups(3, seed=1)[0]
    options = {"init": X[:, :2], "n_epochs": 20, "random_state": 0}
    expected = UMAP(**options).fit(X).transform(new)
    found = UMAP(metric="precomputed", **options).fit(cdist(X, X)).transform(cdist(new, X))
    assert_array_equal(found, expected)


def test_a_seed_fixes_the_bits_at_any_thread_count(monkeypatch):
    X = groups(1500, gap=3.0)[0]

    def embed(seed):
        return UMAP(n_epochs=10, random_state=seed).fit_transform(X)

    with ThreadPoolExecutor(2) as pool:
        first, other = pool.map(embed, [0, 1])
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert_array_equal(embed(0), first)
    assert not np.array_equal(other, first)


def test_labels_part_classes_that_the_rows_do_not():
    X, y = groups(100, count=2, gap=0.0)
    assert agreement(UMAP(random_state=0).fit_transform(X), y) < 0.7
    assert agreement(UMAP(random_state=0).fit_transform(X, y), y) > 0.97


@pytest.mark.parametrize(
    "looser",
    [
        {"min_dist": 0.8},
        {"spread": 3},
        {"repulsion_strength": 8},
        {"negative_sample_rate": 30},
        {"a": 0.2, "b": 0.9},
    ],
    ids=str,
)
def test_options_that_loosen_the_packing_do(looser):
    def spacing(**options):
        Y = UMAP(n_epochs=100, random_state=0, **options).fit_transform(groups(60)[0])
        return np.median(NearestNeighbors().fit(Y).kneighbors()[0])

    assert spacing(**looser) > 1.3 * spacing()


@pytest.mark.parametrize("still", [{"n_epochs": 0}, {"learning_rate": 0, "n_epochs": 3}])
def test_a_given_start_keeps_its_shape(still):
    X = groups()[0]
    Y = UMAP(init=X[:, :2], random_state=0, **still).fit_transform(X)
    given = X[:, :2] - X[:, :2].mean(axis=0)
    assert_allclose(Y / Y.std(), given / given.std(), atol=1e-4)


@pytest.mark.parametrize("units", [1e4, 1e-200, 1e200, 0, (1, 0)], ids=str)
def test_a_given_start_of_any_size_unfolds(units):
    X = np.random.default_rng(0).random((300, 2))
    start = (X + np.random.default_rng(1).normal(0, 0.2, X.shape)) * units
    Y = UMAP(init=start, random_state=0).fit_transform(X)
    assert trustworthiness(X, Y) > 0.98


@pytest.mark.parametrize("init", ["spectral", "pca"])
@pytest.mark.parametrize("strays", ["one", "barely linked", "unlinked"])
def test_a_few_stray_rows_do_not_set_the_scale_of_the_picture(init, strays):
    X = np.random.default_rng(0).normal(size=(2000, 5))
    count, place = {"one": (1, 1e4), "barely linked": (14, 5), "unlinked": (20, 1e4)}[strays]
    X[:count] = 0.3 * X[:count] + place
    Y = UMAP(init=init, n_epochs=100, random_state=0).fit_transform(X)
    radii = np.linalg.norm(Y - np.median(Y, axis=0), axis=1)
    assert radii.max() < 8 * np.median(radii)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"densmap": True}, "nothing else is supported"),
        ({"target_metric": "l2"}, "nothing else is supported"),
        ({"n_components": 129}, "from 1 to 128"),
        ({"n_jobs": 0}, "other than 0"),
        ({"min_dist": 2}, "at most spread"),
        ({"init": np.zeros((90, 3))}, r"shape \(90, 2\)"),
        ({"init": np.full((90, 2), np.nan)}, "finite"),
        ({"init": "pca", "metric": "precomputed"}, "needs the rows"),
        ({"precomputed_knn": (np.zeros((90, 3), int), np.zeros((90, 3)))}, "15 are needed"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        UMAP(**options).fit(groups()[0])


def test_an_epoch_is_one_launch_and_no_wait(emulated):
    def costs(n_epochs):
        meter = emulated.device.meter
        before = meter.launches["move_vertices"], meter.host_reads
        UMAP(5, n_epochs=n_epochs, random_state=0, device="cuda").fit(groups(8)[0])
        return np.subtract((meter.launches["move_vertices"], meter.host_reads), before)

    costs(0)  # The first fit may also check the device.
    assert_array_equal(costs(7) - costs(2), [5, 0])
