"""Bad input is refused with its cause, and costs the caller nothing."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from gpu_unsup import KMeans, MiniBatchKMeans, kmeans_plusplus
from tests.samples import blobs

X = blobs(40, 3)[0]
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])


def spoiled(value, dtype=np.float64):
    copy = X.astype(dtype)
    copy[7, 1] = value
    return copy


BAD_DATA = {
    "nan": (spoiled(np.nan), "NaN.*row 7, column 1.*impute"),
    "infinity": (spoiled(-np.inf, np.float32), "infinity.*row 7, column 1"),
    "sparse nan": (scipy.sparse.csr_array(spoiled(np.nan)), "NaN.*row 7, column 1"),
    "none": (spoiled(None, object), "missing.*row 7, column 1"),
    "pandas na": (spoiled(pd.NA, object), "missing value in row 7, column 1"),
    "nullable": (pd.DataFrame(spoiled(np.nan)).astype("Float64"), "missing.*row 7, column 1"),
    "masked": (np.ma.masked_invalid(spoiled(np.nan)), "masked"),
    "text": (spoiled("n/a", object), "text in row 7, column 1.*'n/a'.*encode"),
    "text in lists": (spoiled("x", object).tolist(), "text in row 7, column 1"),
    "pandas text": (FRAME.assign(c="Oslo"), "text in row 0, column 'c'.*'Oslo'"),
    "arrow text": (pa.table({"a": [1.0] * 5, "b": ["Oslo"] * 5}), "text.*column 'b'"),
    "dates": (FRAME.assign(b=pd.Timestamp(0)), "dates.*column 'b'.*convert"),
    "zoned dates": (FRAME.assign(b=pd.Timestamp(0, tz="UTC")), "date.*column 'b'.*convert"),
    "sentences": (["to be", "or not"], "text in row 0.*'to be'.*encode"),
    "complex": (X + 1j, "Complex"),
    "no rows": (X[:0], "empty.*0 sample"),
    "no columns": (X[:, :0], "empty.*0 feature"),
    "empty frame": (FRAME[:0], "empty"),
    "1-D": (X[:, 0], r"2D.*reshape\(-1, 1\)"),
    "1-D list": ([1.0, 2, 3, 4], r"2D.*reshape\(-1, 1\)"),
    "3-D": (X.reshape(4, 10, 3), "2D.*got 3D"),
    "too few rows": (X[:2], "n_samples=2 should be >= n_clusters=3.*fewer clusters"),
    "too large": (X * 1e200, "overflow.*Rescale"),
    "too small": (X * 1e-200, "vanish.*Rescale"),
    "too many rows": (np.broadcast_to(np.float32(0), (2**31, 1)), "limit is 2,147,483,647"),
}


@pytest.mark.parametrize("Estimator", [KMeans, MiniBatchKMeans])
@pytest.mark.parametrize("case", BAD_DATA)
def test_bad_data_is_named_and_the_earlier_fit_survives(backend, Estimator, case):
    bad, message = BAD_DATA[case]
    model = Estimator(3, max_iter=1, random_state=0, device=backend.option).fit(FRAME)
    before = dict(vars(model))
    with pytest.raises(ValueError, match=message):
        model.fit(bad)
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is value for name, value in before.items())


def test_text_in_a_polars_frame_is_named():
    with pytest.raises(ValueError, match=r"text.*column 'b'"):
        KMeans(3).fit(pytest.importorskip("polars").DataFrame({"a": [1.0] * 5, "b": ["Oslo"] * 5}))


@pytest.mark.parametrize("method", ["predict", "transform", "score", "partial_fit"])
def test_new_rows_are_checked(method):
    model = MiniBatchKMeans(3, random_state=0).partial_fit(X)
    centers = model.cluster_centers_.copy()
    with pytest.raises(ValueError, match=r"X has 2 features.*expecting 3"):
        getattr(model, method)(X[:, :2])
    with pytest.raises(ValueError, match="NaN"):
        getattr(model, method)(spoiled(np.nan))
    assert_array_equal(model.cluster_centers_, centers)
    assert model.n_steps_ == 1


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.ones(39), r"expected \(40,\)"),
        (np.ones((40, 1)), r"expected \(40,\)"),
        (np.r_[np.ones(39), -1], "-1 in row 39.*non-negative"),
        (np.r_[np.ones(39), np.nan], "sample_weight contains NaN"),
        (np.zeros(40), "zero"),
        (1e99, "at most"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(ValueError, match=message):
        KMeans(3).fit(X, sample_weight=weights)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_clusters": 0}, "'n_clusters'.*integer of at least 1"),
        ({"n_clusters": 2.5}, "'n_clusters'"),
        ({"tol": np.nan}, "'tol'.*finite"),
        ({"init": "kmeans++"}, r"'init'.*'k-means\+\+'"),
        ({"random_state": np.random.default_rng(0)}, "'random_state'.*RandomState"),
        ({"device": "gpu"}, "'auto', 'cpu', 'cuda' or 'cuda:N'"),
        ({"init": X[:2]}, "does not match the number of clusters 3"),
        ({"init": X[:3, :2]}, "does not match the number of features"),
        ({"init": spoiled(np.nan)[6:9]}, "init.*NaN"),
        ({"init": lambda X, k, random_state: X[:2]}, "does not match the number of clusters"),
    ],
)
def test_bad_parameters(options, message):
    with pytest.raises(ValueError, match=message):
        KMeans(3).set_params(**options).fit(X)


def test_random_start_needs_enough_rows_with_weight():
    with pytest.raises(ValueError, match=r"non-zero sample_weight.*found 2"):
        KMeans(3, init="random").fit(X, sample_weight=np.arange(40) < 2)


def test_kmeans_plusplus_checks_its_arguments():
    with pytest.raises(ValueError, match="n_clusters=41"):
        kmeans_plusplus(X, 41)
    with pytest.raises(ValueError, match="n_local_trials"):
        kmeans_plusplus(X, 3, n_local_trials=0)
    with pytest.raises(ValueError, match="length of x_squared_norms"):
        kmeans_plusplus(X, 3, x_squared_norms=np.ones(3))


def test_an_interrupted_fit_leaves_the_earlier_one():
    def interrupt(X, n_clusters, random_state):
        X[:] = 0
        raise KeyboardInterrupt

    model, other = KMeans(3, random_state=0).fit(X), np.ones((9, 2))
    with pytest.raises(KeyboardInterrupt):
        model.set_params(init=interrupt).fit(other)
    assert_array_equal(model.predict(X), model.labels_)
    assert other.all()
