"""Launches, host reads and memory of Gaussian mixtures, counted in the emulator."""

import math

import pytest

from gpu_unsup import GaussianMixture, config_context
from gpu_unsup.kernels.mixture import Gaussians, mixture_passes, precision_factors
from gpu_unsup.kernels.rows import Rows
from tests.kernels.cuda.test_costs import measure, noise
from tests.kernels.mixture_checks import STRUCTURES

pytestmark = [
    pytest.mark.usefixtures("no_self_check"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]


def measure_em(device, X, k, covariance_type, n_iter):
    options = {"init_params": "random_from_data", "reg_covar": 1.0, "tol": 0, "random_state": 0}
    model = GaussianMixture(
        k, covariance_type=covariance_type, max_iter=n_iter, device="cuda", **options
    )
    on_device = device.put(X)
    costs = measure(device, lambda: model.fit(on_device))
    assert model.n_iter_ == n_iter
    return costs


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("covariance_type", "launches"), [("full", 13), ("tied", 18), ("diag", 11), ("spherical", 11)]
)
def test_an_em_iteration_is_one_host_read_and_a_few_launches(
    emulated, covariance_type, launches, dtype
):
    X = noise(500, 6, dtype)
    short, long = (measure_em(emulated.device, X, 4, covariance_type, n) for n in (1, 4))
    assert (long[0] - short[0]).total() == 3 * launches
    assert long[1] - short[1] == 3
    assert short[1] <= 9


@pytest.mark.parametrize("structure", STRUCTURES)
def test_a_fit_holds_responsibilities_only_within_working_memory(emulated, structure):
    n, d, k, mebibytes = 8000, 2, 100, 0.25
    with config_context(working_memory=mebibytes):
        peak = measure_em(emulated.device, noise(n, d), k, structure, 1)[2]
    assert peak <= mebibytes * 2**20 + 16 * 8 * k * d * d < n * k * 4 / 10


def test_a_start_whose_weights_are_far_off_takes_one_pass(emulated):
    """Among wide rows, a component that starts on an outlying one keeps only that."""
    X = noise(2000, 40)
    X[0] += 3
    start = {"means_init": X[:2], "weights_init": [0.5, 0.5], "precisions_init": [1.0, 1.0]}
    model = GaussianMixture(
        2, covariance_type="spherical", reg_covar=0.1, max_iter=1, device="cuda", **start
    )
    launches = measure(emulated.device, lambda: model.fit(X))[0]
    assert model.weights_[0] * len(X) == pytest.approx(1)
    assert launches["sum_squares"] == 1


def plan_iteration(device, monkeypatch, shape, structure, dtype, multiprocessors):
    """At full size: the launches, as (function, blocks, named arguments), and the bytes taken."""
    (n, d, k), xp, plan, sizes = shape, device.xp, [], []

    def hollow(shape, dtype=xp.float64):
        shape = (shape,) if isinstance(shape, int) else shape
        return xp.broadcast_to(xp.zeros((), dtype=dtype, device=device.handle), shape)

    def allocate(shape, dtype):
        array = hollow(shape, dtype)
        sizes.append(math.prod(array.shape) * (8 if dtype == xp.float64 else 4))
        return array

    def record(kernel, blocks, *arguments):
        names = (parameter.name for parameter in kernel.parameters)
        plan.append((kernel.function, blocks, dict(zip(names, arguments, strict=True))))

    monkeypatch.setattr(device, "multiprocessors", multiprocessors)
    monkeypatch.setattr(device, "empty", allocate)
    monkeypatch.setattr(device, "full", lambda shape, _, dtype: allocate(shape, dtype))
    monkeypatch.setattr(device, "launch", record)
    factors = hollow({"full": (k, d, d), "tied": (1, d, d), "diag": (k, d)}[structure])
    rows = Rows(hollow((n, d), getattr(xp, dtype)), device, 1.0)
    passes = mixture_passes(rows, k, structure, precise=False)
    passes.expect(Gaussians(hollow((k, d)), factors, hollow(k)), hollow((k, d)), hollow(k))
    if structure != "diag":
        precision_factors(factors, device)
    return plan, sum(sizes)


@pytest.mark.parametrize(
    ("shape", "structure", "most_launches", "most_megabytes"),
    [
        ((10**6, 128, 1024), "diag", 44, 650),
        ((10**6, 32, 64), "full", 10, 600),
        *(((5 * 10**6, 16, 64), structure, 43, 550) for structure in STRUCTURES),
    ],
)
def test_launches_and_memory_at_the_benchmark_sizes_on_an_h100(
    emulated, monkeypatch, shape, structure, most_launches, most_megabytes
):
    plan, taken = plan_iteration(emulated.device, monkeypatch, shape, structure, "float32", 132)
    assert len(plan) <= most_launches
    assert taken <= most_megabytes * 10**6


# The arithmetic of one thread, which holds `side` rows or columns, from a launch's arguments.
OPERATIONS = {
    "measure_scaled": lambda side, d, parts, **_: 2 * side * 8 * d / parts,
    "measure_whitened": lambda side, d, parts, **_: side * d * (d + 8) / 2 / parts,
    "whiten_rows": lambda side, d, parts, **_: side * d * (d + 8) / 2 / parts,
    "sum_squares": lambda side, segment_rows, **_: 8.5 * side * segment_rows,
    "sum_drifts": lambda side, segment_rows, **_: 8.5 * side * segment_rows,
    "sum_products": lambda side, segment_rows, width, **_: (
        side * (side + 4) * segment_rows / (32 // width)
    ),
    "blend_gaps": lambda side, k, **_: 2 * 16 * k,
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("shape", [(8000, 1000, 4096), (50000, 1000, 3), (20000, 128, 4096)])
def test_no_launch_would_trip_a_consumer_cards_watchdog(
    emulated, monkeypatch, shape, structure, dtype
):
    multiprocessors, clock = 24, 1.5e9
    side, per_clock = {"float32": (8, 64), "float64": (4, 2)}[dtype]
    plan, _ = plan_iteration(emulated.device, monkeypatch, shape, structure, dtype, multiprocessors)
    clocks = []
    for function, blocks, given in plan:
        threads = 128 * math.ceil(blocks / multiprocessors)
        if function in OPERATIONS:
            clocks.append(threads * OPERATIONS[function](side, **given) / per_clock)
        elif function == "eliminate_panel":
            clocks.append(threads * 32 * (given["first"] + 16) / 2)
    assert 0 < max(clocks) / clock < 0.3


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("k", [1, 8, 4096])
@pytest.mark.parametrize("d", [1, 33, 1000])
def test_the_heavy_launches_fill_an_h100_at_any_shape(emulated, monkeypatch, structure, k, d):
    shape = 2 * 10**7 // (k + d), d, k
    plan, _ = plan_iteration(emulated.device, monkeypatch, shape, structure, "float32", 10**6)
    launches = [(b, b * OPERATIONS[f](8, **given)) for f, b, given in plan if f in OPERATIONS]
    most = max(work for _, work in launches)
    assert min(blocks for blocks, work in launches if work > most / 4) >= 132
