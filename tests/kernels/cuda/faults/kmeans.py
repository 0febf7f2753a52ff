"""Faults in the kernels of k-means."""

from gpu_unsup import config_context
from tests.kernels.cases import Recipe
from tests.kernels.checks import CHECKS
from tests.kernels.cuda import test_error_bounds as bounds
from tests.kernels.cuda.test_execution import check_sums_are_exact


def check(name, *recipe, sparse=False):
    return lambda device: CHECKS[name](device, Recipe(*recipe, "float32", sparse).make())


def check_bounds(make):
    return lambda device: bounds.check_tensor_bounds(device, make())


DIRECT = check("nearest", "near_ties", 300, 16, 70)
PARTS = check("nearest", "near_ties", 100, 16, 70)
TENSOR = check("nearest_as_centers_move", "near_ties", 140, 140, 70)
TIES = check("nearest", "exact_ties", 140, 4, 40)
MEANS = check("means", "plain", 1100, 5, 2)
MOVES = check("means", "plain", 1100, 4, 70)
SEEDS = check("seed_search", "plain", 300, 5, 2)
CSR_MEANS = check("means", "plain", 90, 21, 2, sparse=True)


def three_way_calls(device):
    case = Recipe("plain", 50, 4, 6, "float32").make()
    CHECKS["nearest"](device, case._replace(centers=1 + 1e-9 * case.centers))


def equal_doubles(device):
    case = Recipe("plain", 300, 40, 9, "float64").make()
    case.X[:] = case.X[0]
    CHECKS["means"](device, case)


def twins_in_one_lane(device):
    case = Recipe("plain", 50, 4, 5, "float32").make()
    case.centers[4] = case.centers[0] + 1e-9
    CHECKS["nearest"](device, case)


def nearly_covered(name):
    """CSR rows that differ from their centres only by traces, some in columns of their own."""

    def run(device):
        case = Recipe("plain", 40, 21, 24, "float64", sparse=True).make()
        centers = case.X[:8].repeat(3, axis=0) + 1e-9 * case.centers
        CHECKS[name](device, case._replace(centers=centers))

    return run


def long_segments(device):
    with config_context(working_memory=0):
        check("means", "plain", 600, 300, 1)(device)


# Each barrier, named by its comment, and a check that needs it.
BARRIERS = {
    "The last call's sums have been read.": SEEDS,
    "This call's sums are written.": MEANS,
    "The last stage has been read.": DIRECT,
    "This stage is written.": DIRECT,
    "This stage is written, and the other has been read.": TENSOR,
    "They have been read.": MEANS,
    "Every run is counted.": MEANS,
    "The room is claimed.": MEANS,
    "The bins are empty.": MOVES,
    "The moves are counted.": MOVES,
    "The bins are laid out.": MOVES,
    "The moves are listed.": MOVES,
    "This stretch is staged.": MEANS,
    "The last stretch has been read.": long_segments,
    "The costs are written, and the last choice has been read.": SEEDS,
    "The choice is made.": SEEDS,
}
# A shuffle, ballot or match stands beside each of these. In the emulator it orders memory; CUDA
# does not promise that it will.
MASKED_BARRIERS = {
    "The tallies so far are written.",
    "This row is added.",
}

# What is replaced, by what, and a check that must notice.
FAULTS = {
    "copies not awaited": ("      finish_copies();\n", "", check_bounds(bounds.unequal_lengths)),
    "a row too few": ("position < rows.count}", "position < rows.count - 1}", DIRECT),
    "a read past the rows": ("min(position, count - 1)", "min(position, count)", DIRECT),
    "a centre too many": (
        "center_in(slot) < centers.count",
        "center_in(slot) <= centers.count",
        check("nearest", "plain", 99, 5, 5),
    ),
    "a column too few": ("level < depth; ++level", "level < depth - 1; ++level", DIRECT),
    "a slab too few": ("s >= slabs_left)", "s >= slabs_left - 2)", TENSOR),
    "shared overrun": ("i < STRETCH; i += WARP", "i <= STRETCH; i += WARP", MEANS),
    "a CSR value too few": ("i < end; i += WARP", "i < end - 1; i += WARP", CSR_MEANS),
    "a centre's column too many": (
        "column < d; column += THREADS) {\n    own",
        "column <= d; column += THREADS) {\n    own",
        nearly_covered("assigned_distances"),
    ),
    "a CSR centre too few": (
        "member; center < k;",
        "member; center < k - 1;",
        check("nearest", "near_ties", 40, 9, 3, sparse=True),
    ),
    "a centre's first column left out": (
        "long long column = threadIdx.x;",
        "long long column = threadIdx.x + 1;",
        nearly_covered("all_distances"),
    ),
    "cancelled pairs kept": ("pair.doubtful ? row", "false ? row", nearly_covered("all_distances")),
    "cancelled labels kept": (
        "width) > 1) search",
        "width) > k) search",
        nearly_covered("nearest"),
    ),
    "cancelled norms kept": (
        "(whole.low - covered.low)",
        "0",
        nearly_covered("assigned_distances"),
    ),
    "ties to the highest": ("other.center < center", "other.center > center", TIES),
    "no duels": ("state.second <= limit", "false", TENSOR),
    "no full scans": ("state.rest <= limit", "false", three_way_calls),
    "a lane's runner-up dropped": ("Key(next - shift)", "state.rest", twins_in_one_lane),
    "a duel's order of terms trusted": ("to_second) <= doubt", "to_second) < 0", TIES),
    "a part of the centres too few": (
        "other < parts; ++other",
        "other < parts - 1; ++other",
        PARTS,
    ),
    "parts joined too soon": ("1) < parts - 1) return", "1) != 0) return", PARTS),
    "narrow centres not padded": (
        "column] : infinity()",
        "column] : 0",
        check("nearest", "plain", 300, 3, 31),
    ),
    "a shift's term too few": (
        "i < size; i += grid_threads())\n    shift",
        "i < size - 1; i += grid_threads())\n    shift",
        check("shift", "plain", 5, 4, 6),
    ),
    "a move too few": ("i + m < stop &&", "i + m < stop - 1 &&", MOVES),
    "a window too few": ("window + 1);", "window);", check_sums_are_exact),
    "a sum's roundings lost": (" + total.lost", "", equal_doubles),
    "moved rows counted twice": (", totals[MOVED] = 0", "", MOVES),
    "centres' rounding ignored": (
        "per_norm * norms[center]",
        "0",
        check("nearest", "offset", 300, 3, 9),
    ),
    "halves' rounding halved": (
        "1.01f * sqrt",
        "0.5f * sqrt",
        check_bounds(bounds.aligned_roundings),
    ),
    "accumulation ignored": (
        "rounding + accumulation",
        "rounding",
        check_bounds(bounds.dropped_products),
    ),
    "lengths' rounding ignored": ("(d / 16 + 40) *", "0 *", check_bounds(bounds.unequal_lengths)),
    "underflow ignored": ("d * 0x1p-120f", "0", check_bounds(bounds.underflowing_squares)),
}
