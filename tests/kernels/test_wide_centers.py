"""A few CSR rows beside centres that far outweigh them."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array, random_array, vstack
from sklearn import cluster

from gpu_unsup import KMeans, MiniBatchKMeans
from gpu_unsup._core.device import CPU
from gpu_unsup.kernels import csr
from gpu_unsup.kernels.distances import distances_to_all
from gpu_unsup.kernels.means import running_means
from tests.kernels import references
from tests.kernels.cases import KINDS, Case, Recipe


@pytest.fixture(autouse=True)
def _always_narrowed(monkeypatch):
    monkeypatch.setattr(csr, "_LEAST_NARROWED", 0)


def words(n=400, d=3003):
    X = random_array((n, d), density=0.004, rng=0, format="lil")
    X[:, :3] = np.random.default_rng(0).random((n, 3))
    return X.tocsr()


@pytest.mark.parametrize("kind", KINDS)
def test_narrowing_keeps_every_distance(kind):
    case = Recipe(kind, 5, 301, 7, "float64", sparse=True).make()
    case.X[:, 10:-10] = case.centers[0, 10:-10] = 0
    case.centers[0] = case.X[0]
    rows, centers = csr.narrowed(case.rows_on(CPU), case.centers)
    assert rows.shape[1] == centers.shape[1] <= 22
    expected = references.sq_distances(case.X, case.centers)
    assert_allclose(distances_to_all(rows, centers) ** 2, expected, rtol=1e-10)


def fitted_to(centers):
    return KMeans(len(centers), init=centers, max_iter=1, device="cpu").fit(csr_array(centers))


@pytest.mark.parametrize("n_words", range(2, 14))
def test_ties_among_counts_go_to_the_lowest_index_in_any_batch(n_words):
    """The first row is equally far from both centres. The second uses some of their columns."""
    centers = np.zeros((2, 200))
    centers[0, :n_words] = centers[1, 50 : 50 + n_words] = 1
    model = fitted_to(centers)
    for center, n_shared in product(centers, range(n_words + 1)):
        X = np.zeros((2, 200))
        X[0, -1] = X[1, np.flatnonzero(center)[:n_shared]] = 1
        assert model.predict(csr_array(X))[0] == 0


def test_a_label_does_not_depend_on_the_rest_of_the_batch():
    """Rows that share no word with any unit centre differ only by the rounding of its length."""
    X = random_array((300, 20_000), density=3e-4, rng=0, format="csr")
    model = KMeans(8, metric="cosine", random_state=0, device="cpu").fit(X[:40])
    whole = model.predict(vstack([X, np.ones((1, 20_000))]))[:-1]
    assert_array_equal(np.ravel([model.predict(X[i : i + 10]) for i in range(0, 300, 10)]), whole)


def test_centres_whose_length_is_past_the_limit_on_values_still_predict():
    centers = np.kron(np.eye(2), np.full(50, 9e99))
    X = csr_array(([9e99], ([0], [70])), (1, 100))
    assert fitted_to(centers).predict(X)[0] == 1


@pytest.mark.parametrize(
    ("bad", "message"), [(np.nan, "NaN or inf"), (np.inf, "NaN or inf"), (1e200, "1e\\+200")]
)
@pytest.mark.parametrize("column", [0, 1500, -1])
def test_a_bad_centre_is_refused_in_any_column(bad, message, column):
    X = words()
    model = MiniBatchKMeans(3, max_iter=1, random_state=0, device="cpu").fit(X)
    model.cluster_centers_[1, column] = bad
    with pytest.raises(ValueError, match=message):
        model.predict(X[:2])


@pytest.mark.parametrize("tol", [0, 1e-3])
def test_small_batches_of_wide_rows_give_scikit_learns_centres(tol):
    X = words()
    start = X[:4].toarray()
    options = {"init": start, "n_init": 1, "batch_size": 32, "random_state": 0, "tol": tol}
    ours, theirs = (
        MiniBatchKMeans(4, device="cpu", **options),
        cluster.MiniBatchKMeans(4, **options),
    )
    first = ours.fit(X).cluster_centers_
    kept = first.copy()
    assert_array_equal(start, X[:4].toarray())
    assert_allclose(first, theirs.fit(X).cluster_centers_, atol=1e-12)
    assert_allclose(ours.transform(X[:9]), theirs.transform(X[:9]))
    ours.partial_fit(X[:30])
    assert_array_equal(first, kept)


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("sparse", [False, True])
def test_running_means_weigh_the_past(backend, sparse, overwrite):
    device, rng = backend.device, np.random.default_rng(0)
    X, before, weights = rng.normal(size=(30, 7)), rng.normal(size=(4, 7)), rng.random(30)
    before[0] = 1e30  # A far start that has seen no row. The last two get none now.
    labels, counts = np.arange(30, dtype=np.int32) % 2, np.array([0.0, 5, 2, 0])
    shares = weights * (labels == np.c_[:2])
    expected, totals = before.copy(), counts + np.r_[shares.sum(axis=1), 0, 0]
    expected[:2] = (before[:2] * counts[:2, None] + shares @ X) / totals[:2, None]
    with device.active():
        rows, given = Case(X, X, weights, sparse).rows_on(device), device.put(before.copy())
        means, after = running_means(rows, device.put(labels), given, counts, overwrite=overwrite)
        assert_allclose(device.read(means), expected, rtol=1e-12)
        assert_allclose(after, totals)
        assert overwrite or np.array_equal(device.read(given), before)
