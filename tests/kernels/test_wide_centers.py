"""A few CSR rows beside centres that far outweigh them."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster

from gpu_unsup import MiniBatchKMeans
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
    X = scipy.sparse.random_array((n, d), density=0.004, rng=0, format="lil")
    X[:, :3] = np.random.default_rng(0).random((n, 3))
    return X.tocsr()


@pytest.mark.parametrize("kind", KINDS)
def test_narrowing_keeps_every_distance(kind):
    case = Recipe(kind, 5, 301, 7, "float64", sparse=True).make()
    case.X[:, 10:-10] = case.centers[0, 10:-10] = 0
    case.centers[0] = case.X[0]
    rows, centers = csr.narrowed(case.rows_on(CPU), case.centers)
    assert rows.shape[1] == centers.shape[1] <= 21
    expected = references.sq_distances(case.X, case.centers)
    assert_allclose(distances_to_all(rows, centers) ** 2, expected, rtol=1e-10)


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
