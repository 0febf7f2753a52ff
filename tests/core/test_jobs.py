"""`n_jobs` caps the threads of fits and of what follows them."""

import pytest

import gpu_unsup
from gpu_unsup._core import jobs, pool
from tests.samples import blobs

X = blobs(3000, 3)[0]
CALLS = {
    "dbscan": lambda n: gpu_unsup.DBSCAN(n_jobs=n).fit(X).predict(X + 1),
    "hdbscan": lambda n: gpu_unsup.HDBSCAN(n_jobs=n).fit(X).predict(X + 1),
    "neighbors": lambda n: gpu_unsup.NearestNeighbors(n_jobs=n).fit(X).kneighbors(X + 1),
    "kernel_pca": lambda n: gpu_unsup.KernelPCA(2, kernel="rbf", n_jobs=n).fit(X).transform(X),
    "pairwise": lambda n: gpu_unsup.pairwise_distances(X, n_jobs=n),
}


@pytest.mark.parametrize("call", CALLS)
def test_one_job_starts_no_helper(monkeypatch, call):
    requests, executor = [], pool._executor
    monkeypatch.setattr(pool, "_usable_cores", lambda _: 4)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(pool, "_executor", lambda pid: requests.append(pid) or executor(pid))
    CALLS[call](1)
    assert not requests
    CALLS[call](None)
    assert requests
    with pytest.raises(ValueError, match="n_jobs"):
        CALLS[call](0)


@pytest.mark.parametrize(("n_jobs", "threads"), [(None, 8), (3, 3), (99, 8), (-2, 7), (-99, 1)])
def test_counts_are_joblibs(n_jobs, threads):
    with jobs.limited_to(n_jobs):
        assert jobs.allowed_threads(8) == threads
