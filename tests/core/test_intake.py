"""Container, layout and dtype do not matter, and the caller's arrays stay the caller's."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import decomposition

from gpu_unsup import PCA, GaussianMixture, KMeans, MiniBatchKMeans, NearestNeighbors
from gpu_unsup._core.intake import take_in
from tests.samples import blobs

X = np.rint(6 * blobs(90, spread=2)[0] + 120)  # Exact in every dtype below.


def strided_fortran(X):
    store = np.full((2 * len(X), 11), np.nan, order="F")
    store[::-2, 1::2] = X
    return store[::-2, 1::2]


def unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape)


def unsorted_with_repeats(X):
    n, d = X.shape
    columns = np.tile(np.arange(d)[::-1], 2 * n)
    halves = np.tile(X[:, ::-1] / 2, 2).ravel()
    return scipy.sparse.csr_matrix((halves, columns, np.arange(n + 1) * 2 * d), X.shape)


CONTAINERS = {
    "lists": np.ndarray.tolist,
    "strided Fortran": strided_fortran,
    "unaligned": unaligned,
    "big-endian": lambda X: X.astype(">f8"),
    "uint8": lambda X: X.astype(np.uint8),
    "float16": lambda X: X.astype(np.float16),
    "object": lambda X: X.astype(object),
    "unmasked": np.ma.masked_array,
    "pandas": pd.DataFrame,
    "pandas nullable": lambda X: pd.DataFrame(X).astype("Int64").astype({4: "Float64"}),
    "polars": lambda X: pytest.importorskip("polars").DataFrame(X, orient="row"),
    "pandas sparse": lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
    "pandas sparse about 120": lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 120)),
    "csr matrix": scipy.sparse.csr_matrix,
    "csr with repeats": unsorted_with_repeats,
    "integer csc": lambda X: scipy.sparse.csc_array(X.astype(int)),
    "coo": scipy.sparse.coo_array,
    "lil": scipy.sparse.lil_array,
}


def contents(container):
    return np.array(container.data if hasattr(container, "indptr") else take_dense(container))


def take_dense(container):
    return container.toarray() if scipy.sparse.issparse(container) else container


@pytest.mark.parametrize("Estimator", [KMeans, MiniBatchKMeans])
@pytest.mark.parametrize("name", CONTAINERS)
def test_every_container_gives_the_plain_answer(Estimator, name):
    container = CONTAINERS[name](X)
    before = contents(container)
    model, plain = (Estimator(4, random_state=0).fit(rows) for rows in (container, X))
    assert type(model.labels_) is type(model.cluster_centers_) is np.ndarray
    assert_array_equal(model.predict(container), plain.labels_)
    assert_allclose(model.cluster_centers_, plain.cluster_centers_)
    assert_array_equal(contents(container), before)


def test_a_read_only_memory_map_is_used_in_place(backend, tmp_path):
    np.save(tmp_path / "rows.npy", X.astype(np.float32))
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    assert np.shares_memory(take_in(mapped).values, mapped)
    model = KMeans(4, random_state=0, device=backend.option).fit(mapped)
    assert_array_equal(model.labels_, KMeans(4, random_state=0).fit(X).labels_)


@pytest.mark.parametrize(
    "frame", [pd.DataFrame, lambda X: pytest.importorskip("polars").from_numpy(X)]
)
def test_a_float32_frame_stays_float32(frame):
    assert take_in(frame(X.astype(np.float32))).dtype == np.float32


@pytest.mark.parametrize("Estimator", [KMeans, MiniBatchKMeans, GaussianMixture])
def test_parameters_may_be_narrow_numpy_integers(Estimator):
    rows = blobs(400)[0]
    narrow = Estimator(np.int8(100), max_iter=np.int8(127), n_init=np.int8(2), random_state=0)
    plain = Estimator(100, max_iter=127, n_init=2, random_state=0)
    assert_array_equal(narrow.fit_predict(rows), plain.fit_predict(rows))


def test_results_share_no_memory_with_the_arguments():
    start = X[:4].copy()
    for model in KMeans(4, init=start, max_iter=1), MiniBatchKMeans(4, init=start):
        model.fit(X).cluster_centers_[:] = 0
    assert_array_equal(start, X[:4])


def test_another_librarys_host_array_comes_back_as_such():
    strict = pytest.importorskip("array_api_strict")
    foreign = strict.asarray(X)
    labels = KMeans(4, random_state=0).fit_predict(foreign)
    assert type(labels) is type(foreign)
    assert_array_equal(np.from_dlpack(labels), KMeans(4, random_state=0).fit_predict(X))


@pytest.mark.parametrize("place", ["CPU_DEVICE", "device2"])
def test_another_librarys_float32_stays_float32(place):
    strict = pytest.importorskip("array_api_strict")
    foreign = strict.asarray(X.astype(np.float32), device=strict.Device(place))
    reduced = PCA(2).fit_transform(foreign)
    assert (reduced.dtype, reduced.device) == (strict.float32, foreign.device)
    assert_array_equal(np.from_dlpack(reduced), PCA(2).fit_transform(X.astype(np.float32)))


def test_results_are_narrowed_for_a_device_without_64_bits():
    strict = pytest.importorskip("array_api_strict", "2.6.1")
    foreign = strict.asarray(X.astype(np.float32), device=strict.Device("no_x64"))
    found = NearestNeighbors().fit(foreign).kneighbors()
    expected = NearestNeighbors().fit(X).kneighbors()
    for ours, wide, dtype in zip(found, expected, (np.float32, np.int32), strict=True):
        assert_array_equal(np.from_dlpack(ours), wide.astype(dtype), strict=True)


def test_numpy_float16_is_widened_as_scikit_learn_does():
    half = X.astype(np.float16)
    assert PCA(2).fit_transform(half).dtype == decomposition.PCA(2).fit_transform(half).dtype
