"""The limit on BLAS's threads."""

from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_info

from gpu_unsup._core.blas import single_threaded_blas


def counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_any_thread_can_set_the_limit_and_lift_it():
    before, limited_counts = counts(), single_threaded_blas()(counts)
    assert limited_counts() <= {1}
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(limited_counts).result() <= {1}
    assert counts() == before
