"""Data past the memory budget: `python -m bench.large_data --gigabytes 8`. It reads Linux's /proc.

Each fit has a process of its own, and the file is in the page cache. A missed target exits with 1.
"""

import argparse
import os
import re
import sys
import threading
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import gpu_unsup

N_COLUMNS, N_CLUSTERS = 128, 32
_MOST_MEGABYTES, _MOST_SLOWDOWN, _LEAST_SPEEDUP = 1000, 1.5, 3


def write_blobs(path: Path, n_rows: int) -> None:
    """Overlapping clusters, so that rows go on moving."""
    rng = np.random.default_rng(0)
    centers = 0.4 * rng.standard_normal((N_CLUSTERS, N_COLUMNS), np.float32)
    X = np.lib.format.open_memmap(path, "w+", np.float32, (n_rows, N_COLUMNS))
    for start in range(0, n_rows, 2**16):
        block = X[start : start + 2**16]
        rng.standard_normal(dtype=np.float32, out=block)
        block += centers[rng.integers(N_CLUSTERS, size=len(block))]
    X.flush()


def _model(name: str, X: np.ndarray, *, seeds: bool = False) -> Any:
    """Without `seeds`, the same work on every source."""
    start = np.array(X[:N_CLUSTERS])
    if name == "KMeans":
        init = "k-means++" if seeds else start
        return gpu_unsup.KMeans(N_CLUSTERS, init=init, max_iter=10, tol=0, random_state=0)
    if name == "PCA":
        return gpu_unsup.PCA(16)
    given = {
        "means_init": start,
        "weights_init": np.full(N_CLUSTERS, 1 / N_CLUSTERS),
        "precisions_init": np.ones_like(start),
    }
    options = {"covariance_type": "diag", "max_iter": 2, "tol": 0, "random_state": 0}
    return gpu_unsup.GaussianMixture(N_CLUSTERS, **options, **({} if seeds else given))


def _seconds(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _peak_anonymous_megabytes(call: Callable[[], Any]) -> float:
    peak, done = 0, threading.Event()

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.005):
            status = Path("/proc/self/status").read_text()
            peak = max(peak, int(re.findall(r"RssAnon:\s+(\d+)", status)[0]))

    threading.Thread(target=watch, daemon=True).start()
    call()
    done.set()
    return peak * 1024 / 1e6


def measure_file(name: str, path: Path, budget: float) -> tuple[float, float, float, float]:
    """Megabytes and seconds of a fit with its own start; seconds from the file and in memory."""
    warnings.simplefilter("ignore")  # So few iterations do not converge.
    gpu_unsup.set_config(working_memory=budget)
    mapped = np.load(path, mmap_mode="r")
    with gpu_unsup.config_context(working_memory=8):  # Compiles.
        _model(name, mapped, seeds=True).fit(mapped[:50_000])
    start = time.perf_counter()
    megabytes = _peak_anonymous_megabytes(lambda: _model(name, mapped, seeds=True).fit(mapped))
    whole = time.perf_counter() - start
    from_file = _seconds(lambda: _model(name, mapped).fit(mapped))
    loaded = np.array(mapped)
    return megabytes, whole, from_file, _seconds(lambda: _model(name, loaded).fit(loaded))


def race_on_dask(path: Path, n_rows: int) -> dict[str, tuple[float, float]]:
    """Seconds and inertia of whole fits on two worker processes, and of their iterations alone."""
    import dask.array as da
    from dask_ml.cluster import KMeans as Rival
    from distributed import Client, LocalCluster, wait

    X, results = np.load(path, mmap_mode="r")[:n_rows], {}
    starts = {"own start": "k-means||", "given start": np.array(X[:N_CLUSTERS])}
    loopback = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None, **loopback) as here,
        Client(here),
    ):
        rows = da.empty_like(X, chunks=(2**17, -1), name=False).map_blocks(_read, path, meta=X[:0])
        wait(rows := rows.persist())
        for name, Estimator in ("gpu_unsup", gpu_unsup.KMeans), ("dask-ml", Rival):
            Estimator(N_CLUSTERS, init=starts["given start"], max_iter=1).fit(rows)  # Compiles.
            for start, init in starts.items():
                model = Estimator(N_CLUSTERS, init=init, max_iter=10, tol=0, random_state=0)
                seconds = _seconds(lambda model=model: model.fit(rows))
                results[f"{name}, {start}"] = seconds, _inertia(X, model.cluster_centers_)
    return results


def _read(_: np.ndarray, path: Path, block_info: Any = None) -> np.ndarray:
    return np.array(np.load(path, mmap_mode="r")[slice(*block_info[0]["array-location"][0])])


def _inertia(X: np.ndarray, centers: np.ndarray) -> float:
    from sklearn.metrics import pairwise_distances_argmin_min

    distances = pairwise_distances_argmin_min(X, np.asarray(centers, X.dtype))[1]
    return float(np.square(distances, dtype=np.float64).sum())


def _apart(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> int:
    names = ("KMeans", "GaussianMixture", "PCA", "dask")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=8)
    parser.add_argument("--dask-gigabytes", type=float, default=0.5)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    options, met = parser.parse_args(), []
    os.environ["GPU_UNSUP_DEVICE"] = "cpu"
    n_rows = int(options.gigabytes * 1e9) // (4 * N_COLUMNS)
    # The default budget, unless the file would fit in it.
    budget = min(1024, options.gigabytes * 900)

    with TemporaryDirectory() as folder:
        write_blobs(path := Path(folder, "rows.npy"), n_rows)
        for name in options.only:
            if name == "dask":
                n_shared = min(n_rows, int(options.dask_gigabytes * 1e9) // (4 * N_COLUMNS))
                race = _apart(race_on_dask, path, n_shared)
                for start in "own start", "given start":
                    ours, theirs = race[f"gpu_unsup, {start}"], race[f"dask-ml, {start}"]
                    print(
                        f"KMeans on Dask, {start}: {ours[0]:.1f} s against dask-ml's "
                        f"{theirs[0]:.1f} s, with {ours[1] / theirs[1]:.4f} of its inertia."
                    )
                    met += [theirs[0] >= _LEAST_SPEEDUP * ours[0], ours[1] <= 1.001 * theirs[1]]
                continue
            megabytes, whole, from_file, in_memory = _apart(measure_file, name, path, budget)
            print(
                f"{name}: {megabytes:.0f} MB of anonymous memory and {whole:.1f} s. The same "
                f"passes take {from_file:.2f} s from the file, {in_memory:.2f} s in memory.",
                flush=True,
            )
            met += [megabytes < _MOST_MEGABYTES, from_file <= _MOST_SLOWDOWN * in_memory]
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
