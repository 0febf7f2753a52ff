"""Launches, host reads and memory of whole fits, counted in the emulator."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from gpu_unsup import KMeans, config_context, kmeans_plusplus
from gpu_unsup.kernels.cuda.nearest import NearestCenters
from gpu_unsup.kernels.rows import Rows

pytestmark = pytest.mark.usefixtures("no_self_check")


def noise(n, d, dtype="float32"):
    return np.random.default_rng(0).normal(size=(n, d)).astype(dtype)


def measure(device, work):
    """The launches, host reads and peak bytes of `work()`."""
    device.meter.restart()
    work()
    return device.meter.launches.copy(), device.meter.host_reads, device.meter.peak_bytes


def measure_lloyd(device, X, k, n_iter):
    on_device, model = device.put(X), KMeans(k, init=X[:k], max_iter=n_iter, tol=0, device="cuda")
    costs = measure(device, lambda: model.fit(on_device))
    assert model.n_iter_ == n_iter
    return costs


@pytest.mark.parametrize(
    ("d", "dtype", "launches"), [(64, "float32", 7), (3, "float32", 6), (20, "float64", 7)]
)
def test_a_lloyd_iteration_is_one_host_read_and_a_few_launches(emulated, d, dtype, launches):
    short, long = (measure_lloyd(emulated.device, noise(700, d, dtype), 8, n) for n in (1, 4))
    assert (long[0] - short[0]).total() == 3 * launches
    assert long[0]["pack_rows"] == (d > 16)
    assert long[1] - short[1] == 3
    assert short[1] <= 6


def test_a_seed_is_four_launches_and_no_host_read(emulated):
    X = emulated.device.put(noise(500, 20))
    few, many = (
        measure(emulated.device, lambda k=k: kmeans_plusplus(X, k, random_state=0, device="cuda"))
        for k in (3, 13)
    )
    assert (many[0] - few[0]).total() == 10 * 4
    assert many[1] == few[1] <= 3


def measure_csr_fit(device, k, n_iter):
    X = noise(400, 30)
    model = KMeans(k, n_init=1, max_iter=n_iter, tol=0, random_state=0, device="cuda")
    costs = measure(device, lambda: model.fit(csr_array(X * (X > 0))))
    assert model.n_iter_ == n_iter
    return costs


def test_a_csr_fit_reads_once_an_iteration_and_never_for_a_seed(emulated):
    short, long, wide = (measure_csr_fit(emulated.device, *run) for run in [(3, 1), (3, 4), (9, 1)])
    assert (long[0] - short[0]).total() == 3 * 8
    assert long[1] - short[1] == 3
    assert (wide[0] - short[0]).total() == 6 * 3
    assert wide[1] == short[1]


def test_a_fit_holds_no_matrix_of_distances(emulated):
    n, d, k = 6000, 2, 300
    peak = measure_lloyd(emulated.device, noise(n, d), k, 1)[2]
    assert 4 * n <= peak <= 64 * n + 32 * 8 * k * d < n * k * 4 / 10


@pytest.mark.parametrize(("mebibytes", "packs"), [(1024, 1), (0.7, 4), (0.05, 0)])
def test_a_full_card_packs_within_working_memory(emulated, monkeypatch, mebibytes, packs):
    n, d, k = 2100, 160, 2
    monkeypatch.setattr(emulated.device, "free_bytes", lambda: 0)
    with config_context(working_memory=mebibytes):
        launches, _, peak = measure_lloyd(emulated.device, noise(n, d), k, 2)
    assert launches["pack_rows"] == packs
    assert peak <= min(mebibytes * 2**20, 2 * n * d) + 80 * n + 32 * 8 * k * d


def test_a_card_with_room_packs_the_rows_once(emulated):
    with config_context(working_memory=0.7):
        assert measure_lloyd(emulated.device, noise(2100, 160), 2, 2)[0]["pack_rows"] == 1


class Shaped:
    """An array with a shape and no contents."""

    def __init__(self, shape, dtype):
        self.shape, self.dtype = (shape,) if isinstance(shape, int) else shape, dtype

    def __getitem__(self, key):
        rows = range(self.shape[0])[key[0] if isinstance(key, tuple) else key]
        return Shaped((len(rows), *self.shape[1:]), self.dtype)


def plan_assignment(device, monkeypatch, n, d, k, dtype, multiprocessors):
    """The launches of a second assignment at full size, as (function, named arguments)."""
    plan, xp = [], device.xp

    def record(kernel, blocks, *arguments):
        names = (parameter.name for parameter in kernel.parameters)
        plan.append((kernel.function, dict(zip(names, arguments, strict=True))))

    monkeypatch.setattr(device, "multiprocessors", multiprocessors)
    monkeypatch.setattr(device, "empty", Shaped)
    monkeypatch.setattr(device, "launch", record)
    search = NearestCenters(Rows(Shaped((n, d), getattr(xp, dtype)), device, 1.0), k, True)
    for _ in range(2):
        plan.clear()
        search.assign(Shaped((k, d), xp.float64))
    return plan


@pytest.mark.parametrize(("n", "d", "k", "most"), [(10**6, 64, 64, 4), (10**7, 128, 1024, 56)])
def test_launches_at_the_benchmark_sizes_on_an_h100(emulated, monkeypatch, n, d, k, most):
    assert len(plan_assignment(emulated.device, monkeypatch, n, d, k, "float32", 132)) <= most


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("n", "d", "k"), [(10**8, 2, 500), (10**5, 128, 10**5), (10**4, 30000, 999)]
)
def test_no_launch_would_trip_a_consumer_cards_watchdog(emulated, monkeypatch, n, d, k, dtype):
    multiprocessors, clock, per_clock = 24, 1.5e9, {"float32": 64, "float64": 2}
    seconds = []
    for function, given in plan_assignment(emulated.device, monkeypatch, n, d, k, dtype, 24):
        if function in ("screen_direct", "screen_narrow"):  # Two operations a step; whole tiles.
            rows = -(-given["n"] // (128 * multiprocessors)) * 128
            seconds.append(2 * rows * given["k"] * d / per_clock[dtype] / clock)
        elif function == "settle":  # And a conversion.
            rows = (given["stop"] - given["start"]) / multiprocessors
            seconds.append(3 * rows * given["k"] * d / per_clock["float64"] / clock)
    assert 0.05 < max(seconds) < 0.3
