"""Dask collections, on local schedulers and on a cluster of worker processes."""

import os
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

from gpu_unsup import (
    PCA,
    GaussianMixture,
    KMeans,
    MiniBatchKMeans,
    StandardScaler,
    describe_clusters,
    load,
    save,
)
from gpu_unsup._algorithms.kmeans import lloyd
from gpu_unsup.kernels.parts import Shelf
from tests.samples import blobs

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
partitions = pytest.importorskip("gpu_unsup._core.partitions")
dask_parts = pytest.importorskip("gpu_unsup.kernels.dask_parts")

X = blobs(2000, 5, 6, spread=5.0)[0]
KEPT = (X[:, 0] > 0) & (np.arange(len(X)) >= 500)


def kmeans(**options):
    return KMeans(6, init=X[:6], tol=0, **options)


def filtered(array):
    """Unknown chunks, of which the first two are empty."""
    return da.from_array(array, 250)[da.from_array(KEPT, 250)]


def watched(calls):
    def note(block):
        calls.append(len(block))
        return block

    return da.from_array(X, 500).map_blocks(note, meta=X[:0])


def assert_same_fit(found, expected):
    assert found.n_iter_ == expected.n_iter_
    assert_allclose(found.cluster_centers_, expected.cluster_centers_, rtol=1e-10)
    assert_array_equal(np.asarray(found.labels_), expected.labels_)


def test_unknown_chunks_of_rows_and_weights():
    weights, rows = np.arange(len(X)) % 3, filtered(X)
    found = kmeans().fit(rows, sample_weight=filtered(weights))
    assert_same_fit(found, kmeans().fit(X[KEPT], sample_weight=weights[KEPT]))
    assert np.isnan(rows.shape[0])  # The caller's array is as it was.


def test_merges_in_a_tree():
    rows = da.from_array(X, 50)
    assert rows.npartitions > 2 * dask_parts._MERGED_AT_ONCE
    assert_same_fit(kmeans(max_iter=3).fit(rows), kmeans(max_iter=3).fit(X))


def test_results_are_lazy_and_ignore_later_edits():
    calls, scaler = [], StandardScaler().fit(X)
    expected, model = scaler.transform(X), kmeans().fit(X)
    scaled, labels = scaler.transform(watched(calls)), model.predict(watched(calls))
    scaler.mean_[:] = model.cluster_centers_[:] = 0
    assert not calls
    assert (labels.dtype, labels.chunks, scaled.shape) == (np.int32, ((500,) * 4,), X.shape)
    assert_array_equal(scaled.compute(), expected)
    assert_array_equal(labels.compute(), model.labels_)


def test_the_graph_runs_once_unless_its_result_might_not_fit(monkeypatch):
    calls = []
    held = kmeans().fit(watched(calls))
    assert sum(calls) == len(X)
    monkeypatch.setattr(partitions, "fits_in_memory", lambda n_bytes: False)
    assert_array_equal(kmeans().fit(watched(calls)).cluster_centers_, held.cluster_centers_)
    assert sum(calls) > held.n_iter_ * len(X)


def test_a_stored_model_says_where_its_lazy_labels_went(tmp_path):
    model = kmeans().fit(da.from_array(X, 500))
    save(model, tmp_path / "lazy")
    for copy in pickle.loads(pickle.dumps(model)), load(tmp_path / "lazy"):
        with pytest.raises(AttributeError, match=r"left out.*Call predict"):
            _ = copy.labels_
        assert_array_equal(copy.predict(X), kmeans().fit_predict(X))
    model.labels_ = model.labels_.compute()
    save(model, tmp_path / "whole")
    assert_array_equal(load(tmp_path / "whole").labels_, model.labels_)


def test_lost_memos_change_no_bit(monkeypatch):
    rows, honest, rng = da.from_array(X, 500), Shelf.__init__, np.random.default_rng(0)
    expected = kmeans().fit(rows)

    class Leaky(dict):
        def pop(self, *arguments):
            return super().pop(*arguments) if rng.random() < 0.5 else None

    def leaky(shelf, *arguments):
        honest(shelf)
        shelf.memos = Leaky()

    monkeypatch.setattr(Shelf, "__init__", leaky)
    found = kmeans().fit(rows)
    assert_array_equal(found.cluster_centers_, expected.cluster_centers_)
    assert (found.n_iter_, found.inertia_) == (expected.n_iter_, expected.inertia_)


def test_an_unknown_number_of_columns():
    rows = da.from_array(X, 500).map_blocks(lambda b: b[:, :3], chunks=((500,) * 4, (np.nan,)))
    model = StandardScaler().fit(rows)
    assert model.n_features_in_ == 3
    assert_allclose(model.transform(rows).compute(), model.transform(X[:, :3]))


def test_partitions_narrower_than_dask_believes():
    rows, model = da.from_array(X, 500).map_blocks(lambda b: b[:, :2]), kmeans().fit(X)
    for call in model.fit, model.score, lambda rows: model.predict(rows).compute():
        with pytest.raises(ValueError, match=r"shape \(500, 2\), but its chunks say \(500, 5\)"):
            call(rows)


def test_a_frame_keeps_its_names_and_takes_a_series_of_weights():
    pd, dd = pytest.importorskip("pandas"), pytest.importorskip("dask.dataframe")
    eager = pd.DataFrame(X, columns=list("abcde")).astype({"a": np.float32})
    eager["e"] = (eager["e"] > 0).astype("Int64")
    frame = dd.from_pandas(eager, npartitions=4)
    found = StandardScaler().fit(frame[frame.b > 0], sample_weight=frame[frame.b > 0].e)
    expected = StandardScaler().fit(eager[eager.b > 0], sample_weight=eager[eager.b > 0].e)
    assert_allclose(found.var_, expected.var_)
    assert list(found.feature_names_in_) == list("abcde")
    labels = (eager.b > 0).to_numpy()
    assert str(describe_clusters(frame, labels)) == str(describe_clusters(eager, labels))
    with pytest.raises(ValueError, match="feature names should match"):
        found.transform(frame[list("edcba")])
    with pytest.raises(ValueError, match="in column 'f'"):
        found.fit(frame.assign(f="text"))
    eager.loc[700, "e"] = pd.NA
    with pytest.raises(ValueError, match="row 700, column 4"):
        PCA().fit(dd.from_pandas(eager, npartitions=4))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: (filtered(X)[filtered(X)[:, 0] < 0], None), "is empty"),
        (lambda: (da.from_array(X[0]), None), "Expected a 2D"),
        (lambda: (da.from_array(X * 1j), None), "complex"),
        (lambda: (da.from_array(X, 500).map_blocks(lambda b: b[1:]), None), r"shape \(499, 5\)"),
        (lambda: (da.from_array(X, 500), da.ones(7)), "one weight per row"),
        (lambda: (da.from_array(X, 500), da.zeros(len(X))), "Every sample_weight is zero"),
        (lambda: (da.from_array(X, 500), 1998 - da.arange(len(X))), "is -1 in row 1999"),
    ],
)
def test_bad_input(make, message):
    rows, weights = make()
    with pytest.raises(ValueError, match=message):
        kmeans().fit(rows, sample_weight=weights)


def test_partitions_on_a_gpu_stay_there(gpu_backend):
    device = gpu_backend.device
    blocks = [dask.delayed(device.put, traverse=False)(part) for part in np.split(X[:400], 2)]
    meta = device.put(X[:0]) if gpu_backend.name == "cuda" else X[:0]
    rows = da.concatenate([da.from_delayed(block, (200, 5), meta=meta) for block in blocks])
    with dask.config.set(scheduler="sync"):
        found, expected = kmeans(max_iter=2).fit(rows), kmeans(max_iter=2).fit(X[:400])
        labels = dask.compute(*found.labels_.to_delayed())
    assert_allclose(found.cluster_centers_, expected.cluster_centers_)
    assert_array_equal(np.concatenate([device.read(part) for part in labels]), expected.labels_)


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # Any free port will do.
    with (
        distributed.LocalCluster(n_workers=2, processes=True, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_on_worker_processes(client, monkeypatch):
    """One test, so that parallel test runners start one cluster."""
    with dask.config.set(scheduler=client):
        rows = da.from_array(X, 500)
        every_estimator_gives_the_answer_in_memory(rows)
        a_fit_is_set_up_once(rows, monkeypatch)
        a_fit_survives_a_killed_worker(client, rows, monkeypatch)


def every_estimator_gives_the_answer_in_memory(rows):
    def pipeline():
        last = KMeans(4, init="k-means||", max_iter=3, random_state=0)
        return make_pipeline(StandardScaler(), PCA(3), last)

    assert_same_fit(pipeline().fit(filtered(X))[-1], pipeline().fit(X[KEPT])[-1])
    batches = MiniBatchKMeans(3, reassignment_ratio=0, max_iter=3, random_state=0)
    assert_allclose(batches.fit(rows).cluster_centers_, batches.fit(X).cluster_centers_)
    start = {"weights_init": [0.5, 0.5], "means_init": X[:2], "precisions_init": np.ones(2)}
    mixture = GaussianMixture(2, covariance_type="spherical", tol=0.01, **start)
    assert_allclose(
        mixture.fit(rows).predict_proba(rows).compute(), mixture.fit(X).predict_proba(X)
    )


def a_fit_is_set_up_once(rows, monkeypatch):
    held, calls = partitions.Partitions.held, []
    monkeypatch.setattr(partitions.Partitions, "held", lambda self: calls.append(1) or held(self))
    assert kmeans().fit(rows).n_iter_ > 1 == len(calls)


def a_fit_survives_a_killed_worker(client, rows, monkeypatch):
    with dask.config.set(scheduler="sync"):
        expected = kmeans().fit(rows)
    honest, shifts, killed = lloyd.read_shift, [], []

    def kill_at_the_third_iteration(*arguments):
        shifts.append(honest(*arguments))
        if len(shifts) == 3:
            holdings, pids = client.has_what(), client.run(os.getpid)
            killed.append(max(holdings, key=lambda worker: len(holdings[worker])))
            assert holdings[killed[0]]
            pytest.importorskip("psutil").Process(pids[killed[0]]).kill()
        return shifts[-1]

    monkeypatch.setattr(lloyd, "read_shift", kill_at_the_third_iteration)
    assert_array_equal(kmeans().fit(rows).cluster_centers_, expected.cluster_centers_)
    assert len(shifts) > 5
    assert killed[0] not in client.scheduler_info()["workers"]
