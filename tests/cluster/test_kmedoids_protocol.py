"""KMedoids as an estimator: its protocol, its errors and its costs."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array
from sklearn.utils import estimator_checks

from gpu_unsup import KMedoids
from gpu_unsup._algorithms.medoids import costs
from tests.samples import blobs

X = blobs(20, 2)[0]


def expected_failures(estimator):
    failures = {
        "check_clustering": "it passes rows, not their distances",
        "check_estimators_nan_inf": "its wrong width is reported before its NaN",
    }
    return failures if estimator.metric == "precomputed" else {}


@estimator_checks.parametrize_with_checks(
    [KMedoids(2, init="build"), KMedoids(2, "precomputed")],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("options", "rows", "message"),
    [
        ({"n_clusters": 21}, X, "n_samples=20 should be >= n_clusters=21"),
        ({"method": "alternate"}, X, "'fasterpam', 'pam', 'clara'"),
        ({"sample_size": 10}, X, "Only method='clara'"),
        ({"method": "clara", "sample_size": 1}, X, "at least n_clusters=2"),
        ({"init": [3, 3]}, X, "different row numbers"),
        ({"init": [3, 20]}, X, "from 0 to 19"),
        ({"init": X[:2]}, X, "pairwise_distances_argmin"),
        ({"metric": "nearness"}, X, "Unknown metric"),
        ({"metric": "correlation"}, np.eye(4, 3), "from nan to nan"),
        ({"metric": lambda a, b: -a @ b}, abs(X), "not negative"),
        ({"metric": "haversine"}, X * 5, "degrees"),
        ({"metric": "precomputed"}, abs(X), r"must have shape \(20, 20\)"),
        ({"metric": "precomputed"}, np.eye(3) - 1, "Negative values"),
        ({"metric": "precomputed"}, csr_array(np.eye(3)), "must be dense"),
        ({"metric": "cosine"}, np.eye(5, 1), "only 1 rows qualify"),
        ({"metric": "cosine", "init": [0, 4]}, np.eye(5, 3), "init names row 4"),
    ],
)
def test_bad_input_names_its_cause(options, rows, message):
    with pytest.raises(ValueError, match=message):
        KMedoids(**{"n_clusters": 2, **options}).fit(rows)


def test_device_arrays_stay_there_and_a_pickle_holds_host_arrays(gpu_backend):
    device = gpu_backend.device
    rows = device.put(X)
    model = KMedoids(2, random_state=0).fit(rows)
    results = model.labels_, model.medoid_indices_, model.cluster_centers_, model.transform(rows)
    assert all(type(result) is type(rows) for result in results)
    loaded = pickle.loads(pickle.dumps(model)).set_params(device="cpu")
    assert isinstance(loaded.cluster_centers_, np.ndarray)
    assert_array_equal(loaded.predict(X), device.read(model.predict(rows)))


def test_a_pass_without_swaps_reads_the_device_once(emulated, monkeypatch):
    monkeypatch.setattr(costs, "_MOST_ROWS_STORED", 0)
    start, meter, reads = (
        KMedoids(2, random_state=0).fit(X).medoid_indices_,
        emulated.device.meter,
        [],
    )
    for max_iter in 0, 0, 1:  # The first also checks the device.
        meter.restart()
        KMedoids(2, init=start, max_iter=max_iter, device="cuda").fit(X)
        reads.append(meter.host_reads)
    assert reads[2] == reads[1] + 1


def test_memory_grows_with_the_rows_alone():
    rows = blobs(8000, 2)[0]
    KMedoids(200, random_state=0, device="cpu").fit(rows)  # So that no compiling is counted.
    tracemalloc.start()
    KMedoids(200, random_state=0, device="cpu").fit(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * 2**20  # The distances to the medoids alone would take 12 MiB.
