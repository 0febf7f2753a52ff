"""The kernels under every thread order, and on the paths that only large inputs take."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpu_unsup import config_context
from gpu_unsup.kernels import selfcheck
from gpu_unsup.kernels.cuda import csr, launching, means, mixture, moments, nearest, seeding
from gpu_unsup.kernels.cuda.catalog import KERNELS
from gpu_unsup.kernels.mixture import mixture_passes
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.seeding import seed_search
from tests.kernels import references
from tests.kernels.cases import DTYPES, Case, Recipe
from tests.kernels.checks import CHECKS
from tests.kernels.mixture_checks import (
    MIXTURE_CHECKS,
    STRUCTURES,
    MixtureRecipe,
    check_precision_factors,
)

RECIPES = [
    Recipe("near_ties", 300, 150, 70, "float32"),
    Recipe("exact_ties", 601, 20, 5, "float32"),
    Recipe("outliers", 2300, 3, 35, "float32"),
    Recipe("near_ties", 290, 19, 37, "float64"),
    Recipe("plain", 150, 201, 3, "float32", sparse=True),
    Recipe("plain", 80, 20, 3, "float64", sparse=True),
]
MIXTURE_RECIPES = [
    MixtureRecipe(*problem, structure, *precision)
    for structure in STRUCTURES
    for problem, precision in [
        (("overlapping", 600, 5, 6), ("float32", False)),
        (("separate", 140, 35, 1), ("float32", True)),
        (("twins", 20, 2, 270), ("float64", False)),
    ]
]


def run_checks(device, case, names=CHECKS):
    with device.active():
        for name in names:
            CHECKS[name](device, case)


def run_mixture_checks(device, recipe):
    with device.active():
        for check in MIXTURE_CHECKS.values():
            check(device, recipe.make())
        check_precision_factors(device, 5, recipe.d)


def record_reads(device, monkeypatch):
    reads, read = [], device.read

    def recording(array):
        reads.append(read(array))
        return reads[-1].copy()

    monkeypatch.setattr(device, "read", recording)
    return reads


@pytest.fixture
def short_launches(gpu_backend, monkeypatch):
    """Limits under which small inputs are split as huge ones are."""
    monkeypatch.setattr(gpu_backend.device, "multiprocessors", 1)
    monkeypatch.setattr(launching, "STEPS_PER_LAUNCH", {"float": 2**18, "double": 2**17})
    monkeypatch.setattr(launching, "MOST_ROWS_PER_LAUNCH", 201)
    monkeypatch.setattr(csr, "CSR_TRIPS_PER_LAUNCH", 7)
    monkeypatch.setattr(seeding, "MOST_SCORING_BLOCKS", 1)


@pytest.mark.parametrize("recipe", RECIPES, ids=str)
def test_every_thread_order_gives_the_same_bits(emulated, monkeypatch, recipe):
    device, outcomes = emulated.device, []
    reads = record_reads(device, monkeypatch)
    for device.order in "forward", "reversed", "shuffled":
        run_checks(device, recipe.make())
        outcomes.append([array.tobytes() for array in reads])
        reads.clear()
    assert outcomes[0] == outcomes[1] == outcomes[2] != []


@pytest.mark.cuda
@pytest.mark.parametrize("dtype", DTYPES)
def test_a_busy_card_gives_the_same_bits_twice(card, monkeypatch, dtype):
    case, reads = Recipe("near_ties", 40001, 40, 70, dtype).make(), record_reads(card, monkeypatch)
    for _ in range(2):
        run_checks(card, case, ["nearest", "means", "seed_search"])
    contents = [array.tobytes() for array in reads]
    assert contents[: len(reads) // 2] == contents[len(reads) // 2 :]


@pytest.mark.usefixtures("short_launches")
@pytest.mark.parametrize("recipe", RECIPES, ids=str)
def test_work_split_over_many_launches(gpu_backend, recipe):
    run_checks(gpu_backend.device, recipe.make())


def test_the_self_check_executes_every_instantiation(emulated, monkeypatch):
    monkeypatch.setattr(launching, "STEPS_PER_LAUNCH", {"float": 2**16, "double": 2**16})
    launched, run = set(), emulated.device._run
    monkeypatch.setattr(emulated.device, "_run", lambda k, *rest: (launched.add(k), run(k, *rest)))
    assert [f for f in selfcheck.compare_with_cpu(emulated.device) if not f.passed] == []
    assert launched == set(KERNELS.values())


@pytest.mark.parametrize("rows_per_launch", [37, 2**24])
def test_half_precision_copy_that_only_partly_fits(gpu_backend, monkeypatch, rows_per_launch):
    monkeypatch.setattr(nearest, "_FEWEST_PACKED_ROWS", 16)
    monkeypatch.setattr(nearest, "_FEW_STEPS", 0)
    monkeypatch.setattr(gpu_backend.device, "free_bytes", lambda: 0)
    monkeypatch.setattr(launching, "MOST_ROWS_PER_LAUNCH", rows_per_launch)
    case = Recipe("near_ties", 333, 40, 35, "float32").make()
    with config_context(working_memory=0.02):
        run_checks(gpu_backend.device, case, ["nearest", "nearest_as_centers_move"])


@pytest.mark.parametrize("dtype", DTYPES)
def test_rows_that_are_aligned_only_to_their_dtype(gpu_backend, monkeypatch, dtype):
    device, case = gpu_backend.device, Recipe("near_ties", 130, 32, 35, dtype).make()
    monkeypatch.setattr(device, "order", "reversed", raising=False)  # It keeps the misalignment.
    shifted = device.put(np.r_[case.X[0, :1], case.X.ravel()])[1:]
    rows = Rows(device.xp.reshape(shifted, case.X.shape), device, 100.0)
    monkeypatch.setattr(Case, "rows_on", lambda *_: rows)
    run_checks(device, case)


@pytest.mark.parametrize(
    ("recipe", "names"),
    [
        (Recipe("plain", 40001, 2, 3, "float32"), ["means", "seed_search"]),
        (Recipe("plain", 5, 20001, 3, "float32"), list(CHECKS)),
        (Recipe("plain", 1500, 2, 600, "float32"), ["nearest", "means"]),
    ],
    ids=["many_rows", "many_columns", "many_clusters"],
)
def test_one_large_dimension(gpu_backend, recipe, names):
    run_checks(gpu_backend.device, recipe.make(), names)


def check_sums_are_exact(device, n=2500, d=3, k=4, dtype="float32"):
    """Values from subnormal to huge pass through the clusters, and leave no trace."""
    rng = np.random.default_rng(0)
    powers = rng.uniform(*{"float32": (-44, 14), "float64": (-322, 99)}[dtype], (n, 1))
    X = (rng.normal(size=(n, d)) * 10**powers).astype(dtype)
    by_size = (np.argsort(np.argsort(abs(X).max(axis=1))) * k // n).astype(np.int32)
    with device.active():
        rows = Rows(device.put(X), device, float(abs(X).max()))
        used, fresh = (means.ExactMeans(rows, k) for _ in range(2))
        used.update(device.put(rng.integers(0, k, n, np.int32)))
        first, second = (device.read(sums.update(device.put(by_size))[0]) for sums in (used, fresh))
    assert_array_equal(first, second)
    for label, mean in enumerate(first):
        members = X[by_size == label].astype(np.float64)
        expected = [float(sum(map(Fraction, column)) / len(column)) for column in members.T]
        assert_allclose(mean, expected, rtol=3e-16, atol=1e-323)


@pytest.mark.parametrize(("n", "d", "k"), [(2500, 3, 4), (300, 130, 2), (17000, 1, 1100)])
@pytest.mark.parametrize("bits", [3, 4])
@pytest.mark.parametrize("dtype", DTYPES)
def test_unweighted_sums_are_exact(gpu_backend, monkeypatch, dtype, bits, n, d, k):
    monkeypatch.setattr(means, "_window_bits", lambda _: bits)
    check_sums_are_exact(gpu_backend.device, n, d, k, dtype)


@pytest.mark.cuda
@pytest.mark.parametrize("n", [2**24 - 1, 2**24 + 1])
@pytest.mark.parametrize("dtype", DTYPES)
def test_the_largest_exact_sums_do_not_overflow(card, dtype, n):
    value = 2 - float(np.finfo(dtype).eps)
    with card.active():
        rows = Rows(card.full((n, 1), value, getattr(card.xp, dtype)), card, value)
        mean = means.ClusterMeans(rows, 1).update(card.full(n, 0, card.xp.int32))[0]
        assert card.read(mean) == value


@pytest.mark.parametrize("d", [2, 17])
def test_a_hundred_thousand_centres(gpu_backend, d):
    device, case = gpu_backend.device, Recipe("plain", 20, d, 100_000, "float32").make()
    with device.active():
        search = nearest.NearestCenters(case.rows_on(device), len(case.centers), True)
        labels = device.read(search.assign(device.put(case.centers)))
    assert_array_equal(labels, references.sq_distances(case.centers, case.X).argmin(axis=0))


@pytest.mark.parametrize("trial", [15, 16, 36])
def test_more_candidates_than_one_pass_scores(gpu_backend, trial):
    device, case = gpu_backend.device, Recipe("plain", 200, 5, 1, "float64").make()
    candidates, seeds = np.arange(1, 38), [0]
    with device.active():
        search = seed_search(case.rows_on(device), 0, 3, len(candidates))
        for _ in range(2):
            gains = device.read(search.gains(device.put(candidates)))
            expected = references.seed_gains(case.X, case.every_weight, seeds, candidates)
            assert_allclose(gains, expected, rtol=1e-11, atol=1e-11)
            search.accept(device.put(np.array([trial])))
            seeds.append(candidates[trial])


@pytest.mark.parametrize("recipe", RECIPES, ids=str)
def test_k_means_bits_do_not_depend_on_the_cards_size(emulated, monkeypatch, recipe):
    device, outcomes = emulated.device, []
    reads = record_reads(device, monkeypatch)
    monkeypatch.setattr(launching, "STEPS_PER_LAUNCH", {"float": 2**18, "double": 2**15})
    for multiprocessors in 1, 132:
        monkeypatch.setattr(device, "multiprocessors", multiprocessors)
        run_checks(device, recipe.make(), ["nearest", "means", "seed_search"])
        outcomes.append([array.tobytes() for array in reads])
        reads.clear()
    assert outcomes[0] == outcomes[1] != []


@pytest.mark.parametrize("recipe", MIXTURE_RECIPES, ids=str)
def test_a_mixtures_bits_depend_on_neither_thread_order_nor_card(emulated, monkeypatch, recipe):
    device, outcomes, launches = emulated.device, [], []
    reads = record_reads(device, monkeypatch)
    monkeypatch.setattr(launching, "STEPS_PER_LAUNCH", {"float": 2**12, "double": 2**12})
    for device.order, multiprocessors in ("forward", 1), ("reversed", 30), ("shuffled", 10**6):
        monkeypatch.setattr(device, "multiprocessors", multiprocessors)
        device.meter.restart()
        run_mixture_checks(device, recipe)
        outcomes.append([array.tobytes() for array in reads])
        launches.append(device.meter.launches.total())
        reads.clear()
    assert outcomes[0] == outcomes[1] == outcomes[2] != []
    assert launches[0] > launches[2]


@pytest.fixture
def long_mixture_segments(monkeypatch):
    """Limits under which a block or a warp takes many rows, as it does in a large fit."""
    monkeypatch.setattr(moments, "WANTED_WARPS", 1)
    monkeypatch.setattr(mixture, "MOST_NORMALISING_BLOCKS", 2)


@pytest.mark.usefixtures("long_mixture_segments")
@pytest.mark.parametrize("kind", ["overlapping", "separate"])
@pytest.mark.parametrize("structure", STRUCTURES)
def test_mixture_segments_that_carry_several_times(gpu_backend, structure, kind):
    recipe = MixtureRecipe(kind, 1300, 9, 5, structure, "float32", False)
    run_mixture_checks(gpu_backend.device, recipe)


def check_equal_terms_do_not_drift(device, structure):
    """One float32 sum of them all, in a lane that has every row, would be off by over 1e-5."""
    n, d, value = 4000, 65, np.float32(0.1)
    with device.active():
        rows = Rows(device.put(np.full((n, d), value)), device, 1.0)
        passes = mixture_passes(rows, 1, structure, precise=False)
        sums = passes.weigh_labels(device.put(np.zeros(n, np.int32)), device.put(np.zeros((1, d))))
        assert_allclose(device.read(sums.first), n * float(value), rtol=5e-6)
        assert_allclose(device.read(sums.second), n * float(value) ** 2, rtol=5e-6)


@pytest.mark.usefixtures("long_mixture_segments")
@pytest.mark.parametrize("structure", STRUCTURES)
def test_long_float32_sums_are_carried_to_float64(gpu_backend, structure):
    check_equal_terms_do_not_drift(gpu_backend.device, structure)


@pytest.mark.parametrize("primitive", ["weigh_labels", "expect"])
def test_tied_moments_of_components_that_lie_far_apart(gpu_backend, primitive):
    precise = primitive == "expect"  # Whitening so far out is not for float32.
    case = MixtureRecipe("overlapping", 200, 4, 6, "tied", "float32", precise).make()
    case.X[::2] += 1e4
    case.gaussians.means[::2] += 1e4
    with gpu_backend.device.active():
        MIXTURE_CHECKS[primitive](gpu_backend.device, case)


@pytest.mark.cuda
@pytest.mark.parametrize("structure", STRUCTURES)
def test_a_busy_card_gives_a_mixture_the_same_bits_twice(card, monkeypatch, structure):
    recipe = MixtureRecipe("overlapping", 40001, 20, 30, structure, "float32", False)
    reads = record_reads(card, monkeypatch)
    for _ in range(2):
        run_mixture_checks(card, recipe)
    contents = [array.tobytes() for array in reads]
    assert contents[: len(reads) // 2] == contents[len(reads) // 2 :]


@pytest.mark.cuda
def test_offsets_beyond_32_bits(card):
    n, d, xp = 2**25 + 3, 65, card.xp
    if card.free_bytes() < 14 * 2**30:
        pytest.skip("needs 14 GiB of GPU memory")
    with card.active():
        X = card.full((n, d), 0, xp.float32)
        X[-1, :] = 1
        rows, centers = Rows(X, card, 1.0), card.put(np.repeat([[0.0], [1.0]], d, axis=1))
        labels = nearest.NearestCenters(rows, 2, True).assign(centers)
        averages, weights, _ = map(card.read, means.ClusterMeans(rows, 2).update(labels))
        second = (
            mixture_passes(rows, 2, "diag", precise=False).weigh_labels(labels, 0 * centers).second
        )
        assert_array_equal(card.read(second), card.read(centers))
        sampled = card.read(seed_search(rows, 0, 2, 1).sample(card.put(np.array([0.5]))))
    assert_array_equal(averages, card.read(centers))
    assert weights.tolist() == [n - 1, 1]
    assert sampled.tolist() == [n - 1]
