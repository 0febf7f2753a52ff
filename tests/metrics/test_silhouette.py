"""Silhouettes against their definition on SciPy's distances, and against scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn import metrics as sklearn

from gpu_unsup import config_context, silhouette_samples, silhouette_score
from gpu_unsup._core import pool
from gpu_unsup._core.metric import TUNED
from gpu_unsup.kernels import selfcheck
from gpu_unsup.kernels.cpu import silhouette as cpu_body
from gpu_unsup.kernels.cuda import launching
from gpu_unsup.kernels.cuda import silhouette as cuda_body
from tests.metrics.test_distance_blocks import reference, sample
from tests.samples import blobs, documents


def by_definition(distances, labels):
    members = labels[:, None] == np.unique(labels)
    sums, sizes = distances @ members, members.sum(axis=0)
    own_size = members @ sizes
    a = sums[members] / np.maximum(own_size - 1, 1)
    b = np.where(members, np.inf, sums / sizes).min(axis=1)
    return np.where(own_size > 1, b - a, 0) / np.where(np.maximum(a, b) > 0, np.maximum(a, b), 1)


def uneven_labels(n, k):
    """Clusters of all sizes, in no order, the first of them a single row."""
    labels = 1 + ((k - 1) * np.random.default_rng(k).random(n) ** 3).astype(int)
    labels[n // 2] = 0
    return labels


def check(option, X, labels, metric="euclidean", atol=1e-5, layout=np.asarray):
    result = silhouette_samples(layout(X), labels, metric=metric, device=option)
    assert result.dtype == X.dtype
    assert_allclose(result, by_definition(reference(X, X, metric), labels), rtol=0, atol=atol)


@pytest.fixture
def as_if_large(monkeypatch):
    """Small input takes the CPU's centred float32 tiles, and several launches on a GPU."""
    monkeypatch.setattr(cpu_body, "_FEWEST_STEPS_TO_CENTRE", 0)
    monkeypatch.setattr(cuda_body, "_SWEPT_PER_LAUNCH", 75)
    monkeypatch.setattr(cuda_body, "_FEWEST_ROWS_PER_ORIGIN", 40)
    monkeypatch.setattr(launching, "MOST_ROWS_PER_LAUNCH", 140)


@pytest.mark.parametrize("metric", TUNED)
@pytest.mark.parametrize("layout", [np.asarray, csr_array])
def test_small_float64_input_is_right_to_rounding(backend, metric, layout):
    X = sample(70, 2 if metric == "haversine" else 19)
    check(backend.option, X, uneven_labels(70, 6), metric, 1e-13, layout)


@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize(("n", "d", "k"), [(3, 1, 2), (150, 3, 300), (161, 20, 4), (40, 1030, 2)])
def test_any_shape_and_number_of_clusters(backend, n, d, k):
    check(backend.option, sample(n, d, dtype=np.float32), uneven_labels(n, k))


def hard_rows(kind, dtype):
    X, labels = blobs(170, 14, 3, spread=5.0)
    if kind == "timestamps":
        X[:, 0] += 1.7e12 if dtype == np.float64 else 1e6
    elif kind == "tight and far":  # Two clusters overlap, a long way from the third.
        X = 1e-3 * X + 1e3 * (labels[:, None] > 0)
    elif kind == "duplicates":
        X = X[np.arange(len(X)) % 4]
    elif kind == "outliers":
        X[[5, 77]] *= 1e9
    elif kind == "two lumps":  # Every row is far from its cluster's mean.
        X = X + 1e4 * (np.arange(len(X))[:, None] % 2)
    return X.astype(dtype), labels


@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize(
    "kind", ["timestamps", "tight and far", "duplicates", "outliers", "two lumps"]
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_hard_rows(backend, kind, dtype):
    for metric in "euclidean", "manhattan", "sqeuclidean":
        check(backend.option, *hard_rows(kind, dtype), metric)


@pytest.mark.parametrize("spread", [0.3, 30.0])
def test_tensor_cores_vouch_for_ordinary_clusters_however_tight(emulated, monkeypatch, spread):
    monkeypatch.setattr(selfcheck, "verify", lambda gpu, family, layout: None)
    monkeypatch.setattr(cuda_body, "_FEWEST_ROWS_PER_ORIGIN", 100)
    X, labels = blobs(420, 20, 2, spread=spread, dtype=np.float32)
    check("cuda", X + np.float32(1000), labels, atol=2e-6)
    assert emulated.device.meter.launches["sum_clusters_split"] == 2
    assert not emulated.device.meter.launches["sum_clusters"]


@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize("d", [1024, 6000])
def test_long_sums_of_equal_terms(backend, d):
    labels = np.arange(132) % 3
    column = 0.13 * labels + 0.1 * np.random.default_rng(0).integers(0, 2, 132)
    check(backend.option, np.tile(column[:, None], d).astype(np.float32), labels)


@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize("scale", [1e-90, 1e90])
def test_scales_beyond_float32(backend, scale):
    X, labels = blobs(170, 14)
    for metric in "euclidean", "sqeuclidean", "cosine":
        check(backend.option, X * scale, labels, metric)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "sqeuclidean"])
@pytest.mark.parametrize("layout", [np.asarray, csr_array])
def test_equal_rows_score_zero(backend, metric, layout):
    X = layout(np.tile([0.1, 0.7, 1 / 3], (23, 1)))
    assert not silhouette_samples(X, np.arange(23) % 3, metric=metric, device=backend.option).any()


def test_correlation(backend):
    X, labels = np.random.default_rng(0).normal(3, size=(70, 9)), uneven_labels(70, 6)
    options = {"metric": "correlation", "device": backend.option}
    expected = sklearn.silhouette_samples(X, labels, metric="correlation")
    assert_allclose(silhouette_samples(X, labels, **options), expected, atol=1e-13)
    assert not silhouette_samples(X[:, :1] ** 2 * [1, 3, 7], labels, **options).any()


@pytest.mark.parametrize("layout", [np.asarray, csr_array])
@pytest.mark.parametrize("direction", [[1.0], [1, 3, 7]])
def test_parallel_rows_score_zero_by_cosine(backend, layout, direction):
    X = layout(np.outer(np.arange(1, 61) / 7, direction))
    assert not silhouette_samples(
        X, np.arange(60) % 3, metric="cosine", device=backend.option
    ).any()


@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize("scale", [1e-21, 1e-60])
def test_tiny_columns_beside_a_constant_one(backend, scale):
    X, labels = blobs(100, 14, 3, spread=5.0)
    for metric in "euclidean", "manhattan", "sqeuclidean":
        check(backend.option, np.c_[X * scale, np.ones(100)], labels, metric)


@pytest.mark.parametrize("layout", [np.asarray, csr_array])
@pytest.mark.parametrize("mebibytes", [1024, 0.01])
def test_cosine_with_blank_rows(backend, layout, mebibytes):
    X, labels = documents(40, 150).toarray(), uneven_labels(40, 5)
    X[[1, 2, 3, 30]] = 0
    with config_context(working_memory=mebibytes):
        result = silhouette_samples(layout(X), labels, metric="cosine", device=backend.option)
    assert_allclose(result, sklearn.silhouette_samples(X, labels, metric="cosine"), atol=1e-12)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_precomputed_distances_need_not_be_symmetric(backend, dtype):
    distances, labels = np.random.default_rng(0).integers(0, 256, (90, 90)), uneven_labels(90, 7)
    np.fill_diagonal(distances, 0)
    with config_context(working_memory=0.05):
        result = silhouette_samples(
            distances.astype(dtype), labels, metric="precomputed", device=backend.option
        )
    assert_allclose(result, by_definition(distances, labels), atol=1e-7)


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "l1"},
        {"metric": "minkowski", "p": 3},
        {"metric": "mahalanobis"},
        {"metric": "precomputed"},
        {"squared": True, "n_jobs": 1},
    ],
)
def test_a_sample_and_string_labels_match_scikit_learn(backend, options):
    X, groups = blobs(60, 4, spread=4.0)
    X = reference(X, X, "cityblock") if "precomputed" in options.values() else X
    labels, options = (
        np.array(list("dacb"))[groups],
        {"sample_size": 31, "random_state": 3, **options},
    )
    result = silhouette_score(X, labels, device=backend.option, **options)
    assert result == pytest.approx(sklearn.silhouette_score(X, labels, **options), abs=1e-12)


def test_more_than_two_to_the_31_pairs():
    """Two runs of consecutive integers, whose mean distances are sums of arithmetic series."""
    size = 23_300
    place = np.arange(size, dtype=np.float64)
    X, labels = np.concatenate([place, place + 2 * size])[:, None], np.arange(2 * size) // size
    a = (place * (place + 1) + place[::-1] * (place[::-1] + 1)) / 2 / (size - 1)
    b = 2 * size + place.mean() - place
    assert_allclose(silhouette_samples(X, labels)[:size], 1 - a / b, rtol=0, atol=1e-5)


@pytest.mark.usefixtures("as_if_large")
def test_the_bits_do_not_depend_on_the_threads(monkeypatch):
    X, labels = blobs(1500, 20, spread=0.1, dtype=np.float32)
    results = []
    for count in 1, 5:
        monkeypatch.setattr(pool, "thread_count", lambda count=count: count)
        results.append(silhouette_samples(X, labels % 3, device="cpu"))
    assert_array_equal(*results)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_rows_on_a_gpu_stay_there_in_little_memory(emulated, monkeypatch, metric):
    device, (X, labels) = emulated.device, blobs(600, 3, dtype=np.float32)
    monkeypatch.setattr(selfcheck, "verify", lambda gpu, family, layout: None)
    on_device, sizes, read = (device.put(X), device.put(labels)), [], device.read
    monkeypatch.setattr(device, "read", lambda array: (sizes.append(array.size), read(array))[1])
    device.meter.restart()
    result = silhouette_samples(*on_device, metric=metric)
    assert result.device == device.handle
    assert max(sizes) <= 2
    assert device.meter.peak_bytes < 300 * len(X)


@pytest.mark.parametrize(
    ("X", "labels", "options", "message"),
    [
        (np.eye(4), [0, 0, 0, 0], {}, "Number of labels is 1"),
        (np.eye(4), [0, 1, 2, 3], {}, "Number of labels is 4"),
        (np.eye(4), [0, 1, 1], {}, "3 labels for 4 rows"),
        (np.eye(4), [0, 0, 1, 1], {"sample_size": 0}, "sample_size"),
        (np.eye(4), [0, 0, 1, 1], {"metric": None}, "'metric' parameter"),
        (np.eye(4), [0, 0, 1, 1], {"metric": "precomputed"}, "non-zero elements on the diagonal"),
        (np.eye(4, 3), [0, 0, 1, 1], {"metric": "precomputed"}, "must have shape"),
        (np.eye(4) - 1, [0, 0, 1, 1], {"metric": "precomputed"}, "Negative values"),
        (np.diag([1, 1, np.nan, 1]), [0, 0, 1, 1], {}, "NaN.*row 2"),
    ],
)
def test_bad_input(X, labels, options, message):
    with pytest.raises(ValueError, match=message):
        silhouette_score(X, labels, **options)


def test_sparse_distances_may_leave_out_zeros_but_nothing_else():
    rows, labels = np.array([[0.0], [0], [1], [4], [4], [7]]), [0, 0, 0, 1, 1, 1]
    distances = abs(rows - rows.T)
    found = silhouette_samples(csr_array(distances), labels, metric="precomputed")
    assert_allclose(found, sklearn.silhouette_samples(rows, labels))
    with pytest.raises(ValueError, match="neighbour graph"):
        silhouette_samples(csr_array(distances * (distances < 5)), labels, metric="precomputed")
