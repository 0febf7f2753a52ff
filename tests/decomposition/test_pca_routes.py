"""Every route of PCA gives what a float64 SVD of the centred rows does."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array, random_array
from sklearn.exceptions import ConvergenceWarning

from gpu_unsup import PCA, DeviceError, KernelPCA, config_context
from gpu_unsup._algorithms.pca import axes, spectrum
from gpu_unsup._core import pool

SPREADS = {
    "gentle": lambda m: 1 / np.sqrt(1 + np.arange(m)),
    "steep": lambda m: 0.3 ** np.arange(m),
    "one giant": lambda m: np.r_[1e7, 1 / np.arange(1, m)],
    "rank 3": lambda m: np.r_[3, 2, 1, np.zeros(m - 3)],
    "repeated": lambda m: np.r_[np.full(18, 2), 0.9 ** np.arange(m - 18)],
}


def with_spreads(spreads, n, d, seed=0):
    """Centred rows with these singular values."""
    rng, m = np.random.default_rng(seed), len(spreads)
    left = rng.normal(size=(n, m))
    left, right = (
        np.linalg.qr(left - left.mean(axis=0))[0],
        np.linalg.qr(rng.normal(size=(d, m)))[0],
    )
    return (left * spreads) @ right.T


def assert_is_the_svd(model, X, container=np.asarray):
    """Stated so that it holds for any basis of a repeated singular value."""
    gaps, k = X - X.mean(axis=0, dtype=np.float64), model.n_components_
    singular, rtol = np.linalg.svd(gaps, compute_uv=False), 5e-5 if X.dtype == "f4" else 1e-7
    eps, directions = np.finfo(X.dtype).eps, model.components_.astype(np.float64)
    assert_allclose(model.singular_values_, singular[:k], rtol=rtol, atol=1e-14 * singular[0])
    assert_allclose(directions @ directions.T, np.eye(k), atol=rtol)
    residuals = directions @ gaps.T @ gaps - singular[:k, None] ** 2 * directions
    slack = rtol * singular[:k] ** 2 + 200 * eps * singular[0] ** 2
    assert (np.linalg.norm(residuals, axis=1) <= slack).all()
    scores = model.transform(container(X))
    assert scores.dtype == model.components_.dtype == X.dtype
    lengths = np.linalg.norm(scores.astype(np.float64), axis=0)
    assert_allclose(lengths, singular[:k], rtol=rtol, atol=50 * eps * singular[0])


@pytest.fixture
def small_is_large(monkeypatch):
    monkeypatch.setattr(spectrum, "is_quickly_solved", lambda size, device: False)
    monkeypatch.setattr(spectrum, "_LEAST_COST_FOR_SINGLE", 0)


@pytest.mark.usefixtures("small_is_large")
@pytest.mark.parametrize("kind", SPREADS)
@pytest.mark.parametrize(
    ("dtype", "shape", "memory"),  # With 1 MiB, the cross product does not fit.
    [("f4", (260, 210), 1), ("f4", (210, 260), 9), ("f8", (260, 210), 9), ("f8", (210, 260), 1)],
    ids=str,
)
@pytest.mark.filterwarnings("error")
def test_dense_routes(kind, dtype, shape, memory):
    X = with_spreads(SPREADS[kind](200), *shape).astype(dtype)
    with config_context(working_memory=memory):
        assert_is_the_svd(PCA(20, svd_solver="full").fit(X), X)


@pytest.mark.usefixtures("small_is_large")
@pytest.mark.parametrize(
    ("kind", "dtype", "shape", "memory", "container"),
    [
        ("gentle", "float32", (110, 90), 1024, np.asarray),
        ("rank 3", "float32", (90, 110), 1024, np.asarray),
        ("one giant", "float64", (110, 90), 0.2, np.asarray),
        ("one giant", "float64", (30, 50), 1024, csr_array),
        ("rank 3", "float32", (60, 50), 0.06, csr_array),
    ],
)
def test_routes_on_each_backend(backend, kind, dtype, shape, memory, container):
    X = with_spreads(SPREADS[kind](min(shape) - 1), *shape).astype(dtype)
    with config_context(working_memory=memory):
        model = PCA(5, svd_solver="full", device=backend.option).fit(container(X))
    assert_is_the_svd(model, X, container)


@pytest.mark.parametrize(
    ("shape", "k", "dtype"),
    [((900, 500), 6, "f4"), ((450, 900), 20, "f8"), ((3000, 200), 150, "f8"), ((9, 700), 9, "f8")],
)
def test_sparse_routes(shape, k, dtype):
    X = random_array(shape, density=0.01, rng=0, dtype=dtype).toarray()
    X[:, 0] += 1  # A column that is far from 0 for its spread.
    assert_is_the_svd(PCA(k).fit(csr_array(X)), X, csr_array)


@pytest.mark.parametrize(
    ("shape", "dtype", "offset"),
    [((900, 500), "f8", 1e12), ((400, 900), "f8", 1e12), ((900, 500), "f4", 1e7)],
)
def test_sparse_columns_far_from_the_origin(shape, dtype, offset):
    near = random_array(shape, density=0.01, rng=0, dtype=dtype).toarray()
    near[:, 0], near[:, 1] = 2 * (np.arange(shape[0]) % 2), 0
    far = near.copy()
    far[:, :2] += offset
    found, expected = PCA(4).fit(csr_array(far)), PCA(4).fit(near.astype(float))
    assert_allclose(found.components_, expected.components_, atol=1e-4 if dtype == "f4" else 1e-8)


@pytest.mark.parametrize("k", [3, 0.9, "mle", 12])
def test_sparse_rows_whose_columns_are_mostly_empty(backend, k):
    X = np.zeros((30, 25))
    X[:, 2::4], X[:, 1], X[4, 9] = with_spreads(SPREADS["gentle"](6), 30, 6), 5, 1
    stored = csr_array(X)
    X[4, 9] = stored.data[stored.indices == 9] = 0
    model = PCA(k, device=backend.option).fit(stored)
    assert model.n_components_ == PCA(k).fit(X).n_components_
    assert_is_the_svd(model, X, csr_array)


def test_empty_columns_take_no_room_in_an_iteration():
    X = random_array((500, 2**18), density=1e-4, rng=0, format="csr")
    PCA(1).fit(X)  # Compiling takes memory too.
    tracemalloc.start()
    PCA(1).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150 * X.shape[1]


def test_a_share_is_reached_without_the_whole_spectrum(monkeypatch):
    monkeypatch.setattr(axes, "_LARGEST_FULL_SPECTRUM", 0)
    spreads = SPREADS["gentle"](140)
    model = PCA(0.8).fit(with_spreads(spreads, 200, 150))
    assert model.n_components_ == np.argmax(np.cumsum(spreads**2) > 0.8 * np.sum(spreads**2)) + 1


@pytest.mark.usefixtures("small_is_large")
@pytest.mark.parametrize(("offset", "unit"), [(1e4, 1), (3e6, 1), (0, 1e30), (0, 1e-30)])
def test_float32_at_any_offset_and_unit(backend, offset, unit):
    X = (offset + unit * 40 * with_spreads(SPREADS["gentle"](16), 400, 16)).astype(np.float32)
    model = PCA(3, device=backend.option).fit(X)
    assert_is_the_svd(model, X)
    whitened = model.set_params(whiten=True).transform(X)
    assert_allclose(np.cov(whitened.T), np.eye(3), atol=1e-5)
    assert_allclose(whitened.mean(axis=0), 0, atol=1e-5)


@pytest.mark.usefixtures("small_is_large")
@pytest.mark.parametrize("container", [np.asarray, csr_array])
@pytest.mark.parametrize("shape", [(80, 70), (70, 80)])
@pytest.mark.parametrize("unit", [1e30, 1e-30])
@pytest.mark.filterwarnings("error")
def test_float32_is_iterated_in_any_unit(container, shape, unit):
    X = (unit * with_spreads(SPREADS["gentle"](60), *shape)).astype(np.float32)
    with config_context(working_memory=0.1):
        assert_is_the_svd(PCA(3).fit(container(X)), X, container)


@pytest.mark.parametrize("container", [np.asarray, csr_array])
@pytest.mark.parametrize(("largest", "smallest"), [(1e-40, 1e-41), (1e-35, 1e-39), (1e36, 1e33)])
def test_float32_is_whitened_at_the_ends_of_its_range(backend, container, largest, smallest):
    X = (with_spreads(np.geomspace(largest, smallest, 3), 50, 3)).astype(np.float32)
    whitened = PCA(3, whiten=True, device=backend.option).fit_transform(container(X))
    assert_allclose(np.cov(whitened.T), np.eye(3), atol=1e-2)


@pytest.mark.parametrize("n_batches", [None, 1, 9])
def test_a_condition_of_a_billion_is_whitened(backend, n_batches):
    X, model = with_spreads(np.logspace(0, -9, 6), 600, 6), PCA(whiten=True, device=backend.option)
    for batch in np.array_split(X, n_batches or 1):
        (model.partial_fit if n_batches else model.fit)(batch)
    assert_allclose(np.cov(model.transform(X).T), np.eye(6), atol=1e-5)


@pytest.mark.parametrize("shape", [(40, 6), (6, 40)])
def test_directions_without_variance_whiten_to_zero(backend, shape):
    model = PCA(whiten=True, device=backend.option)
    for spreads in [2, 1], []:
        scores = model.fit_transform(with_spreads(spreads, *shape) + 0.1 * (not spreads))
        assert_array_equal(scores[:, len(spreads) :], 0)
        assert_allclose(model.components_ @ model.components_.T, np.eye(6), atol=1e-12)
        assert_allclose(model.explained_variance_ratio_.sum(), bool(spreads))


@pytest.mark.usefixtures("small_is_large")
@pytest.mark.parametrize(
    ("dtype", "small", "memory"), [("f4", 1e-5, 9), ("f8", 1e-9, 9), ("f8", 1e-9, 0.01)]
)
def test_a_small_remainder_is_resolved_too(backend, dtype, small, memory):
    X = with_spreads(np.r_[1, 1, np.full(58, small)], 70, 60).astype(dtype)
    with config_context(working_memory=memory):
        model = PCA(2, svd_solver="full", device=backend.option).fit(X)
    assert_allclose(model.noise_variance_, small**2 / 69, rtol=1e-3)


@pytest.mark.usefixtures("small_is_large")
def test_an_iteration_that_is_cut_short_says_so(monkeypatch):
    monkeypatch.setattr(spectrum, "_MOST_COLUMNS", 1)
    X = np.random.default_rng(0).normal(size=(400, 300))
    with config_context(working_memory=1), pytest.warns(ConvergenceWarning, match="Raise tol"):
        PCA(3).fit(X)


@pytest.mark.parametrize("model", [PCA(device="cuda"), KernelPCA(kernel="rbf", device="cuda")])
def test_an_eigensolver_that_fails_in_silence_is_noticed(emulated, monkeypatch, model):
    xp, X = emulated.device.xp, with_spreads([3, 2, 1], 20, 3)
    monkeypatch.setattr(xp.linalg, "eigh", lambda matrix: (xp.linalg.diagonal(matrix), matrix))
    with pytest.raises(DeviceError, match="eigensolver of cuda:0 failed"):
        model.fit(X)


@pytest.mark.parametrize(
    "X",
    [
        np.random.default_rng(0).random((40_000, 100), np.float32),
        np.random.default_rng(0).random((50, 40_000)),
        random_array((2000, 1500), density=0.005, rng=0, format="csr"),
    ],
    ids=["tall", "wide", "sparse"],
)
def test_no_centred_copy_and_the_same_bits_on_any_threads(monkeypatch, X):
    results = set()
    for n_threads in 7, 2, 1:
        monkeypatch.setattr(pool, "thread_count", lambda n=n_threads: n)
        if n_threads == 1:
            tracemalloc.start()
        results.add(PCA(2).fit_transform(X).tobytes())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(results) == 1
    assert peak < np.prod(X.shape) * X.dtype.itemsize / 2


@pytest.mark.parametrize(("shape", "k"), [((2600, 700), 75), ((900, 1100), 100)])
def test_many_components_of_a_thousand_columns_are_not_iterated_for(monkeypatch, shape, k):
    monkeypatch.delattr(spectrum, "_iterated")
    X = np.random.default_rng(0).standard_normal(shape, np.float32)
    assert_is_the_svd(PCA(k).fit(X), X)


def test_a_close_run_iteration_is_not_repeated_in_float64(monkeypatch):
    search, dtypes = spectrum.largest_eigenpairs, []

    def recorded(problem, *arguments, **options):
        if "known" in options:  # On the rows, and not on their cross product.
            dtypes.append(problem.dtype)
        return search(problem, *arguments, **options)

    monkeypatch.setattr(spectrum, "largest_eigenpairs", recorded)
    spreads = np.r_[1, 0.01 * 0.7 ** np.arange(20)]
    X = with_spreads(spreads, 1200, 700).astype(np.float32)
    assert_is_the_svd(PCA(4).fit(X), X)
    assert dtypes == [np.float32]


@pytest.mark.parametrize("n_stored", [0, 3, 200])
def test_new_sparse_rows_that_leave_columns_empty(backend, n_stored):
    X = with_spreads(SPREADS["gentle"](9), 20, 50) + 1
    model, new = PCA(3, device=backend.option).fit(X), X[:4].copy()
    new.flat[np.random.default_rng(0).permutation(200)[n_stored:]] = 0
    expected = (new - model.mean_) @ model.components_.T
    assert_allclose(model.transform(csr_array(new)), expected, atol=1e-12)
