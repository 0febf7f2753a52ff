"""KernelPCA gives scikit-learn's answers, and right ones where float32 would lose them."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array, random_array
from sklearn.datasets import load_iris, make_circles
from sklearn.decomposition import KernelPCA as Reference
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics.pairwise import rbf_kernel

from gpu_unsup import KernelPCA, config_context
from gpu_unsup._core import pool

KERNELS = ["linear", "cosine", "rbf", "poly", "sigmoid"]
WHOLE, ITERATED = 40, 330  # Numbers of rows that take each route, for a few components.


def sample(n, d=5, dtype=np.float64, seed=0):
    spreads = np.linspace(1, 0.3, d)
    return (np.random.default_rng(seed).normal(size=(n, d)) * spreads + 0.2).astype(dtype)


def assert_close(found, expected, share):
    assert found.shape == expected.shape
    assert_allclose(found, expected, rtol=0, atol=share * np.abs(expected).max())


def assert_matches(X, new, share, device="cpu", **options):
    """scikit-learn gets the same values as float64, and solves the whole matrix."""
    ours = KernelPCA(device=device, **options)
    theirs = Reference(**options | {"eigen_solver": "dense"})
    found, moved = ours.fit_transform(X), ours.transform(new)
    assert_close(found, theirs.fit_transform(X.astype(np.float64)), share)
    assert_close(moved, theirs.transform(new.astype(np.float64)), share)
    assert_allclose(ours.eigenvalues_, theirs.eigenvalues_, rtol=share)
    assert found.dtype == moved.dtype == ours.eigenvalues_.dtype == X.dtype
    assert ours.eigenvectors_.dtype == X.dtype
    assert ours.gamma_ == theirs.gamma_
    return ours, theirs


@pytest.mark.parametrize(("dtype", "share"), [(np.float32, 1e-4), (np.float64, 1e-8)])
@pytest.mark.parametrize("n", [WHOLE, ITERATED])
@pytest.mark.parametrize("kernel", KERNELS)
def test_each_kernel(backend, kernel, n, dtype, share):
    if backend.name == "emulated" and (n, dtype) == (ITERATED, np.float64):
        n = 160
    X, new = sample(n, dtype=dtype), sample(7, dtype=dtype, seed=1)
    ours, theirs = assert_matches(X, new, share, backend.option, n_components=3, kernel=kernel)
    assert_close(ours.eigenvectors_, theirs.eigenvectors_, share)


@pytest.mark.parametrize("seed", range(12))
def test_random_shapes_and_parameters(seed):
    rng = np.random.default_rng(seed)
    n, d = rng.integers(20, 500), rng.integers(8, 60)
    options = {
        "kernel": KERNELS[seed % 4],
        "n_components": rng.integers(1, 8),
        "gamma": rng.uniform(0.1, 1) / d,
        "degree": rng.choice([1, 2, 2.5]),
        "coef0": rng.uniform(3, 4),
        "eigen_solver": rng.choice(["auto", "dense", "arpack", "randomized"]),
        "random_state": seed,
    }
    assert_matches(sample(n, d, seed=seed), sample(5, d, seed=99), 1e-7, **options)


@pytest.mark.parametrize("n", [WHOLE, ITERATED])
def test_precomputed(backend, n):
    X = sample(n)
    kernels = rbf_kernel(X), rbf_kernel(X[:4] + 1, X)
    assert_matches(*kernels, 1e-8, backend.option, n_components=3, kernel="precomputed")


@pytest.mark.parametrize("n", [WHOLE, 160])
def test_a_callable(backend, n):
    def overlap(x, y, power):
        return min(x[0], y[0]) ** power

    X, options = np.abs(sample(n)), {"kernel": overlap, "kernel_params": {"power": 2}}
    assert_matches(X, X[:4] + 1, 1e-8, backend.option, n_components=2, **options)


@pytest.mark.parametrize("kernel", ["linear", "cosine", "rbf"])
def test_sparse_rows_with_an_empty_one(backend, kernel):
    X = sample(WHOLE) * (sample(WHOLE, seed=1) > 0)
    X[3] = 0
    options = {"n_components": 3, "kernel": kernel}
    ours = assert_matches(csr_array(X), csr_array(X[:5]), 1e-8, backend.option, **options)[0]
    assert_close(ours.transform(X), KernelPCA(**options).fit_transform(X), 1e-8)


@pytest.mark.parametrize("kernel", KERNELS[1:])
@pytest.mark.parametrize("mebibytes", [4, 0.5])  # The kernel matrix is kept, and is not.
def test_wide_sparse_rows_are_not_made_dense(kernel, mebibytes):
    X = random_array((300, 4000), density=0.01, rng=0, format="csr")
    with config_context(working_memory=mebibytes):
        assert_matches(X, X[:3] * 2, 1e-6, n_components=2, kernel=kernel, gamma=0.05)


def test_fuller_sparse_rows_are_made_dense_within_the_budget():
    X = random_array((300, 4000), density=0.2, rng=0, format="csr")
    with config_context(working_memory=4), pytest.raises(ValueError, match="dense copy"):
        KernelPCA(2, kernel="rbf").fit(X)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "options",
    [{"kernel": "rbf"}, {"kernel": "sigmoid"}, {"kernel": "poly", "degree": 1.5, "coef0": 0}],
    ids=lambda options: options["kernel"],
)
def test_wide_sparse_rows_mix_with_dense_ones(backend, options, dtype):
    X = random_array((WHOLE, 400), density=0.03, rng=0, dtype=dtype).toarray()
    X[3], X[5] = 0, X[6]
    options = {"n_components": 3, "gamma": 0.1, **options}
    expected = Reference(**options).fit_transform(X.astype(np.float64))
    for fitted in (X, csr_array(X)):
        model = KernelPCA(**options, device=backend.option)
        assert_close(model.fit_transform(fitted), expected, 1e4 * np.finfo(dtype).eps)
        for new in (X, csr_array(X), csr_array(X[3:4])):
            found = model.transform(new)
            assert found.dtype == dtype
            wanted = expected if len(found) > 1 else expected[3:4]
            assert_allclose(found, wanted, atol=1e4 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    ("kernel", "d", "rank"), [("linear", 5, 5), ("linear", 70, 39), ("poly", 2, 9)]
)
def test_components_of_zero_eigenvalue(backend, kernel, d, rank):
    X, options = sample(WHOLE, d), {"kernel": kernel, "device": backend.option}
    assert assert_matches(X, X[:3] + 1, 1e-6, **options)[0].eigenvalues_.shape == (rank,)
    assert KernelPCA(99, remove_zero_eig=True, **options).fit_transform(X).shape == (WHOLE, rank)

    model = KernelPCA(99, **options).fit(X)
    assert_array_equal(model.eigenvalues_ > 0, np.arange(WHOLE) < rank)
    assert not model.transform(X + 1)[:, rank:].any()
    assert_allclose(model.eigenvectors_.T @ model.eigenvectors_, np.eye(WHOLE), atol=1e-9)


@pytest.mark.parametrize("n", [1, WHOLE, ITERATED])
@pytest.mark.parametrize("kernel", KERNELS)
def test_equal_rows_have_no_components(kernel, n):
    X = np.full((n, 3), 7.3)
    assert not KernelPCA(2, kernel=kernel).fit(X).transform(X + 1).any()
    assert KernelPCA(2, kernel=kernel, remove_zero_eig=True).fit(X).transform(X).shape == (n, 0)


@pytest.mark.parametrize("n", [WHOLE, 150, ITERATED])
def test_rows_too_far_apart_to_see_each_other(n):
    assert_allclose(KernelPCA(3, kernel="rbf").fit(1e3 * sample(n)).eigenvalues_, [1, 1, 1])


def test_the_largest_eigenvalues_of_an_indefinite_kernel():
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(ITERATED, 40)))[0]
    K = axes * np.r_[3, 2, 1, -np.arange(10, 47)] @ axes.T
    options = {"kernel": "precomputed", "eigen_solver": "randomized"}
    assert_matches(K, K[:3], 1e-8, n_components=3, **options)
    with pytest.raises(ValueError, match="significant negative eigenvalues"):
        KernelPCA(**options).fit(K)


@pytest.mark.parametrize("n", [WHOLE, ITERATED])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_an_offset_changes_nothing(kernel, n):
    near = np.round(sample(n) * 8) / 8
    far, model = (near + 1e6).astype(np.float32), KernelPCA(3, kernel=kernel)
    expected = Reference(3, kernel=kernel).fit_transform(near)
    assert_close(model.fit_transform(far), expected, 1e-4)
    assert_close(model.transform(far), expected, 1e-4)


@pytest.mark.parametrize(
    ("options", "scale", "offset"),
    [
        ({"kernel": "rbf"}, 1e-3, 0),
        ({"kernel": "sigmoid"}, 1e-3, 0),
        ({"kernel": "poly"}, 1, 1e3),
        ({"kernel": "poly", "coef0": 0}, 1e-8, 0),
        ({"kernel": "cosine"}, 1, 1e3),
    ],
)
def test_float32_kernels_that_cancel_or_underflow(options, scale, offset):
    X = (sample(ITERATED) * scale + offset).astype(np.float32)
    expected, model = (
        Reference(3, **options).fit_transform(X.astype(float)),
        KernelPCA(3, **options),
    )
    assert_close(model.fit_transform(X), expected, 1e-4)
    assert_close(model.transform(X), expected, 1e-4)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "precomputed"])
def test_a_matrix_that_centring_leaves_visibly_asymmetric(backend, kernel):
    X = sample(WHOLE)
    if kernel == "precomputed":
        X = rbf_kernel(X) + 1e-7 * sample(WHOLE, WHOLE)
    options = {"n_components": 2, "kernel": kernel, "gamma": 1e-10, "coef0": 0.9}
    assert_matches(X, X[:3], 1e-4, backend.option, **options)


@pytest.mark.parametrize("n", [WHOLE, ITERATED])
def test_constants_added_to_a_kernels_rows_and_columns_are_centred_away(backend, n):
    kernel, offsets = rbf_kernel(sample(n)), sample(n, 2)
    shifted = kernel + offsets[:, :1] + offsets[:, 1]
    model = KernelPCA(2, kernel="precomputed", device=backend.option)
    expected = Reference(2, kernel="precomputed", eigen_solver="dense").fit_transform(kernel)
    assert_close(model.fit_transform(shifted), expected, 1e-6)
    assert_close(model.transform(shifted), expected, 1e-6)


def test_one_component_separates_concentric_circles():
    X, ring = make_circles(400, factor=0.3, noise=0.05, random_state=0)
    first = KernelPCA(1, kernel="rbf", gamma=2).fit_transform(X)[:, 0]
    assert len(set(zip(first > 0, ring, strict=True))) == 2


@pytest.mark.parametrize("kernel", KERNELS)
def test_inverse_transform(backend, kernel):
    X = load_iris().data[::3] / 5
    options = {"n_components": 3, "kernel": kernel, "fit_inverse_transform": True, "alpha": 0.1}
    ours, theirs = assert_matches(X, X[:3], 1e-8, backend.option, **options)
    assert_close(ours.dual_coef_, theirs.dual_coef_, 1e-8)
    assert_close(ours.X_transformed_fit_, theirs.X_transformed_fit_, 1e-8)
    Z = theirs.transform(X[:9] + 0.1)
    assert_close(ours.inverse_transform(Z), theirs.inverse_transform(Z), 1e-8)


@pytest.mark.parametrize(("kernel", "dtype"), [("rbf", np.float32), ("poly", np.float64)])
def test_inverse_transform_by_iteration(backend, monkeypatch, kernel, dtype):
    monkeypatch.setattr("gpu_unsup._algorithms.kernel_pca.preimage._MOST_DEFLATED", 8)
    X = np.c_[sample(130, 2), np.zeros(130)].astype(dtype)
    options = {"n_components": 2, "kernel": kernel, "fit_inverse_transform": True, "alpha": 0.01}
    ours, theirs = assert_matches(X, X[:3], 1e-5, backend.option, **options)
    Z = theirs.transform(X[:9]).astype(dtype)
    assert ours.inverse_transform(Z).dtype == ours.dual_coef_.dtype == dtype
    assert_close(ours.inverse_transform(Z), theirs.inverse_transform(Z), 1e-5)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_memory_does_not_grow_with_the_square(kernel):
    X, model = sample(3000, 2), KernelPCA(2, kernel=kernel, fit_inverse_transform=True)
    model.fit(X[:600])  # Compiling takes memory too.
    with config_context(working_memory=8):
        tracemalloc.start()
        model.inverse_transform(model.fit(X).transform(X))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 8 * 2**20


def test_the_bits_do_not_depend_on_the_threads(monkeypatch):
    def fit(threads):
        monkeypatch.setattr(pool, "thread_count", lambda: threads)
        return KernelPCA(3, kernel="rbf").fit_transform(sample(1500, 8, np.float32))

    assert_array_equal(fit(1), fit(3))


def test_a_flat_spectrum_goes_to_the_whole_matrix_or_else_warns():
    grid, model = np.arange(float(ITERATED))[:, None], KernelPCA(3, kernel="rbf", max_iter=1)
    expected = Reference(3, kernel="rbf", eigen_solver="dense").fit(grid).eigenvalues_
    assert_allclose(model.fit(grid).eigenvalues_, expected, rtol=1e-12)
    with config_context(working_memory=1), pytest.warns(ConvergenceWarning, match="max_iter"):
        model.fit(grid)


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({"kernel": "laplacian"}, sample(9), "'kernel' parameter"),
        ({"coef0": np.inf}, sample(9), "must be a finite number"),
        ({"kernel": "rbf"}, sample(9) * np.nan, "NaN"),
        ({"kernel": "precomputed"}, sample(9), "square"),
        ({"kernel": "precomputed"}, sample(9, 9), "not symmetric"),
        ({"kernel": "precomputed"}, sample(ITERATED, ITERATED), "not symmetric"),
        ({"kernel": "precomputed", "fit_inverse_transform": True}, np.eye(3), "precomputed"),
        ({"kernel": "poly", "degree": 0.5, "coef0": -1}, sample(9), "fractional"),
        ({"kernel": "poly", "degree": 0.5, "coef0": -1}, sample(ITERATED), "fractional"),
        ({"kernel": "poly", "degree": 9}, 1e4 * sample(ITERATED, dtype=np.float32), "too large"),
        ({"kernel": "rbf", "n_components": None}, sample(20_000), "small n_components"),
        ({"kernel": min}, sample(20_000), "named kernel"),
        ({"fit_inverse_transform": True, "alpha": 0}, sample(9), "Raise alpha"),
        ({"kernel": "rbf", "fit_inverse_transform": True, "alpha": 0}, sample(600), "Raise alpha"),
        ({"fit_inverse_transform": True, "remove_zero_eig": True}, np.ones((9, 2)), "is zero"),
    ],
)
def test_bad_input(options, X, message):
    with pytest.raises(ValueError, match=message):
        KernelPCA(**{"n_components": 2} | options).fit(X)


def test_bad_calls_of_inverse_transform():
    with pytest.raises(NotFittedError, match="fit_inverse_transform=True"):
        KernelPCA(2).fit(sample(9)).inverse_transform(sample(9, 2))
    with pytest.raises(ValueError, match="2 components"):
        KernelPCA(2, fit_inverse_transform=True).fit(sample(9)).inverse_transform(sample(9))
