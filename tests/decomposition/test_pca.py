"""PCA works wherever scikit-learn's does, and gives its answers."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csc_array, csr_array
from scipy.stats import multivariate_normal
from sklearn import decomposition
from sklearn.datasets import load_digits, load_iris
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.utils import estimator_checks

from gpu_unsup import PCA, KMeans, StandardScaler, config_context
from tests.samples import blobs, documents

ATTRIBUTES = (
    *("components_", "explained_variance_", "explained_variance_ratio_", "singular_values_"),
    *("mean_", "noise_variance_", "n_components_", "n_samples_"),
)


def assert_same_fit(ours, theirs):
    for name in ATTRIBUTES:
        assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-9, 1e-10, err_msg=name)


def test_textbook_covariance(backend):
    line = np.outer([1, 2, 3, 4], [1, 2, 3])
    covariance = PCA(device=backend.option).fit(line).get_covariance()
    assert_allclose(covariance, 5 / 3 * np.outer([1, 2, 3], [1, 2, 3]))


def test_textbook_axes(backend):
    X, model = [[1, 2], [2, 3], [4, 5], [5, 4]], PCA(device=backend.option)
    assert_allclose(model.fit_transform(X)[:, 0], np.array([-9, -4, 6, 7]) / 13**0.5)
    assert_allclose(model.singular_values_, [14**0.5, 1])
    assert_allclose(model.components_[0], np.array([3, 2]) / 13**0.5)
    assert_allclose(model.explained_variance_ratio_, [14 / 15, 1 / 15])
    counts = [model.set_params(n_components=share).fit(X).n_components_ for share in (0.9, 0.95)]
    assert counts == [1, 2]


def test_textbook_iris(backend):
    X = load_iris().data
    for rows, ratio in (
        (X, 0.9246),
        (StandardScaler(device=backend.option).fit_transform(X), 0.7296),
    ):
        assert round(PCA(device=backend.option).fit(rows).explained_variance_ratio_[0], 4) == ratio


def test_textbook_digits(backend):
    X, digits = load_digits(return_X_y=True)
    scaled = StandardScaler(device=backend.option).fit_transform(X)
    plane = PCA(2, device=backend.option).fit_transform(scaled)
    labels = KMeans(10, n_init=10, random_state=42, device="cpu").fit_predict(plane)
    assert round(silhouette_score(plane, labels), 3) == 0.378
    assert round(adjusted_rand_score(digits, labels), 3) == 0.326


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((80, 6), {}),
        ((80, 9), {"n_components": "mle"}),
        ((80, 6), {"n_components": 0.97, "svd_solver": "covariance_eigh"}),
        ((80, 6), {"n_components": 2, "svd_solver": "randomized", "iterated_power": 0}),
        ((12, 30), {"n_components": 5, "svd_solver": "arpack"}),
        ((12, 30), {"n_components": 0.8, "svd_solver": "full"}),
        ((80, 6), {"n_components": 0}),
    ],
    ids=str,
)
def test_matches_scikit_learn(backend, shape, options):
    X, new = np.split(blobs(shape[0] + 9, shape[1])[0], [-9])
    ours = PCA(copy=False, device=backend.option, **options)
    theirs = decomposition.PCA(options.get("n_components"), svd_solver="full")
    X.setflags(write=False)
    assert_allclose(ours.fit_transform(X), theirs.fit_transform(X), atol=1e-9)
    assert_same_fit(ours, theirs)
    for method in "transform", "score_samples", "score":
        assert_allclose(getattr(ours, method)(new), getattr(theirs, method)(new), 1e-9, 1e-9)
    assert_allclose(ours.get_covariance(), theirs.get_covariance(), atol=1e-9)
    assert_allclose(ours.get_precision(), theirs.get_precision(), atol=1e-9)


@pytest.mark.parametrize("container", [csr_array, csc_array])
@pytest.mark.parametrize("k", [3, None])
def test_sparse_rows_match_scikit_learn(backend, container, k):
    X = container(documents(60, 14) + np.eye(60, 14) * np.arange(14))
    ours, theirs = PCA(k, device=backend.option), decomposition.PCA(k, random_state=0)
    assert_allclose(ours.fit_transform(X), theirs.fit_transform(X), atol=1e-9)
    assert_same_fit(ours, theirs)
    assert_allclose(ours.score_samples(X), theirs.score_samples(X.toarray()))


@pytest.mark.parametrize("seed", range(6))
def test_the_most_likely_rank_is_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(40, 14)) * (1 + rng.exponential(size=14) ** 2)
    rank = decomposition.PCA("mle").fit(X).n_components_
    assert [PCA("mle").fit(X * unit).n_components_ for unit in (1, 1e-20)] == [rank, rank]
    assert PCA("mle").fit(X[:, :3] @ rng.normal(size=(3, 9))).n_components_ == 3


@pytest.mark.parametrize("whiten", [False, True])
def test_reconstruction_loses_the_discarded_variance(backend, whiten):
    X, model = blobs(70, 6)[0], PCA(2, whiten=whiten, device=backend.option)
    scores = model.fit_transform(X)
    lost = ((model.inverse_transform(scores) - X) ** 2).sum() / 69
    assert_allclose([lost, 4 * model.noise_variance_], np.linalg.eigvalsh(np.cov(X.T))[:4].sum())
    assert_allclose(scores.var(axis=0, ddof=1), 1 if whiten else model.explained_variance_)
    # Whitening changes the output, and not the model of the input.
    covariance = decomposition.PCA(2).fit(X).get_covariance()
    assert_allclose(model.get_covariance(), covariance)
    assert_allclose(model.score_samples(X), multivariate_normal(X.mean(0), covariance).logpdf(X))


@pytest.mark.parametrize(
    ("d", "cuts", "k", "container"),
    [
        (5, [1, 2, 4, 150, 290, 600], 4, np.asarray),
        (5, [300], "mle", csr_array),
        (700, [1, 9], 0.9, np.asarray),
    ],
)
def test_batches_give_the_answer_of_one_fit(backend, d, cuts, k, container):
    X, model = blobs(2 * cuts[-1], d)[0] + 1e3, PCA(k, device=backend.option)
    for batch in np.split(X, cuts):
        model = pickle.loads(pickle.dumps(model.partial_fit(container(batch))))
        assert "components_" not in vars(model)
        assert model.transform(X[:2]).shape[1] <= model.n_samples_
    assert_same_fit(model, decomposition.PCA(k, svd_solver="full").fit(X))


def test_batches_may_follow_a_fit():
    X = blobs(60, 30)[0]
    assert_same_fit(PCA().fit(X[:40]).partial_fit(X[40:]), decomposition.PCA().fit(X))
    model = PCA(3).fit(X[:55])
    with pytest.warns(UserWarning, match="approximate"):
        model.set_params(n_components=12).partial_fit(X[55:])
    expected = decomposition.PCA(3).fit(X).explained_variance_ratio_
    assert_allclose(model.explained_variance_ratio_[:3], expected, rtol=1e-3)
    assert_same_fit(model.fit(X[:20]), decomposition.PCA(12).fit(X[:20]))


@pytest.mark.parametrize("container", [np.asarray, csr_array])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity")])
@pytest.mark.filterwarnings("error")
def test_nan_and_infinity_are_refused_and_located(backend, container, value, word):
    X, model = blobs(30)[0], PCA(2, device=backend.option)
    before = model.partial_fit(X).components_
    X[17, 3] = value
    for call in model.fit, model.partial_fit, model.transform, model.score:
        with pytest.raises(ValueError, match=f"{word}.* row 17, column 3"):
            call(container(X))
    assert model.components_ is before


def test_other_bad_input_names_its_cause():
    X = blobs(4, 9)[0]
    for call, message in [
        (lambda: PCA(5).fit(X), r"n_components=5 must be between 0 and .*=4"),
        (lambda: PCA(10).partial_fit(X), "n_components=10 must be"),
        (lambda: PCA(1.0).fit(X), "'n_components' parameter"),
        (lambda: PCA("mle").fit(X), "n_samples >= n_features"),
        (lambda: PCA(4, svd_solver="arpack").fit(X), "between 1 and .* - 1 = 3"),
        (lambda: PCA(0, svd_solver="randomized").fit(X), "between 1 and .* = 4"),
        (lambda: PCA(0.5, svd_solver="randomized").fit(X), "is a count"),
        (lambda: PCA().fit(X[:1]), "only 1 sample"),
        (lambda: PCA().fit(X * 1e-200), "Rescale the data"),
        (lambda: PCA(2).fit(X).inverse_transform(X), "9 columns, but the model has 2 components"),
        (lambda: PCA().fit(X).score(X), "covariance is singular"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with config_context(working_memory=1), pytest.raises(ValueError, match="Use fit"):
        PCA(2).partial_fit(documents(200, 1000))


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_edited_attributes_are_the_ones_used(method):
    X = blobs(dtype=np.float32)[0]
    model = getattr(PCA(2), method)(X)
    model.components_ = np.eye(3, 5)
    model.mean_[:] = 0
    assert_array_equal(model.transform(X), X[:, :3])


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_device_arrays_stay_on_the_device(gpu_backend, monkeypatch, method):
    device, X = gpu_backend.device, blobs(200, 3, dtype=np.float32)[0]
    on_device, sizes, read = device.put(X), [], device.read
    PCA(2).fit(on_device)  # The self-check reads its own sample.
    monkeypatch.setattr(device, "read", lambda array: (sizes.append(array.size), read(array))[1])
    scaled = StandardScaler().fit_transform(on_device)
    model = getattr(PCA(2, whiten=True), method)(scaled)
    scores = model.transform(scaled)
    results = scores, model.inverse_transform(scores), model.score_samples(scaled)
    assert max(sizes) <= 12
    for result in *results, model.components_, model.get_precision():
        assert (type(result), result.dtype) == (type(on_device), on_device.dtype)

    loaded = pickle.loads(pickle.dumps(model))
    assert type(loaded.components_) is np.ndarray
    assert all(type(piece) is np.ndarray for piece in loaded._stream.pieces)
    assert_allclose(loaded.transform(read(scaled)), read(scores), atol=1e-5)


@estimator_checks.parametrize_with_checks([PCA()])
@pytest.mark.filterwarnings("ignore:partial_fit is continuing")
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
    ],
)
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_scikit_learn_checks_of_frames(check):
    check("PCA", PCA())
