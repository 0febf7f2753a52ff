"""Faults in the kernels of the neighbour index."""

from functools import partial

from tests.kernels.cuda import test_buckets
from tests.kernels.cuda import test_index_execution as execution
from tests.kernels.cuda.test_costs import noise
from tests.kernels.cuda.test_links_and_cells import check_remembered_targets
from tests.kernels.cuda.test_sieve import check_sifting, check_stale_padding, tight_groups
from tests.kernels.index_checks import INDEX_CHECKS, Recipe
from tests.kernels.test_cells import check_cells
from tests.kernels.test_links import check_links


def check(name, *recipe):
    return lambda device: INDEX_CHECKS[name](next(Recipe(*recipe).searches(device)))


def close_calls(name):
    return partial(execution.check_close_calls, X=execution.CLOSE_CALLS[name])


def sifting(name, X):
    return partial(check_sifting, name=name, X=X)


BARRIERS = {
    "The waiting pairs are written.": sifting("nearest", noise(100, 9)),
    "The candidates are measured.": sifting("nearest", noise(100, 9)),
    "The chunk's rows are in place.": execution.check_kd_order,
    "The keys are ready for this step of the network.": execution.check_kd_order,
}
MASKED_BARRIERS = [
    "Their places in the ring are free.",
    "These candidates have been read.",
    "The lines have this leaf's rows.",
]
FAULTS = {
    "a run cut off at the table's end": (
        "starts[last + 1] + 0u + n",
        "n",
        test_buckets.check_a_line,
    ),
    "buckets without a margin": (
        "sum <= sure || is_exactly_within",
        "sum <= T(limit) || is_exactly_within",
        test_buckets.check_close_calls,
    ),
    "a cutoff from the lower bounds": (
        "{pair.value, tile.cutoff(pair.query, pair.place, pair.value)}",
        "{pair.value, fmax(pair.value, 0.0f)}",
        sifting("nearest", tight_groups(100, apart=60)),
    ),
    "a doubtful pair taken as sure": (
        "bounds.upper <= sure",
        "bounds.lower <= sure",
        sifting("list_within", tight_groups(60)),
    ),
    "padding that can pass its cutoff": (
        "cutoff_of(query + r) : nothing_passes",
        "cutoff_of(query + r) : -infinity()",
        check_stale_padding,
    ),
    "a line without its margin": (
        "lower = search.margin.below(root), upper = search.margin.above(root);",
        "lower = root, upper = root;",
        partial(execution.check_close_calls, X=execution.CLOSE_CALLS["underflow"] * 6),
    ),
    "a group's box from one query": (
        "high = fmax(high, __shfl_xor_sync(ALL_LANES, high, bit));",
        "high = low;",
        execution.check_skimming,
    ),
    "a mutual pair counted twice": (
        "(is_mutual && place > query) || ",
        "",
        sifting("list_within", noise(60, 9)),
    ),
    "a union that is not atomic": (
        "if (atomicCAS(parents + higher, higher, lower) == higher) return lower;",
        "if (peek(parents + higher) == higher) return poke(parents + higher, lower), lower;",
        execution.check_racing_unions,
    ),
    "no margin for rounding": (
        "metric, {growth, slack}",
        "metric, {1, slack}",
        close_calls("equal_sums"),
    ),
    "no margin for underflow": (
        "metric, {growth, slack}",
        "metric, {growth, 0}",
        close_calls("underflow"),
    ),
    "no margin along the axes": ("root.high + pads[row]", "root.high", close_calls("far_lines")),
    "a copy too few": (
        "n_copies < k + skips_own",
        "n_copies < k",
        check("nearest", "duplicates", 100, 2, "float32"),
    ),
    "a race that orders the leaves": (
        "Reduction reduction, bool races = false) {",
        "Reduction reduction, bool races = false) { races = false;",
        check_remembered_targets,
    ),
    "a lower bound past the component's best": (
        "max(weight, state.limit + (state.target == NO_TARGET))",
        "state.target == NO_TARGET ? NEVER - 1 : state.limit",
        partial(check_links, recipe=Recipe("blobs", 200, 2, "float32")),
    ),
    "a leaf's rows of the next cell": (
        " & ALL_LANES >> max(LEAF - cell.high, 0);",
        ";",
        partial(check_cells, recipe=Recipe("blobs", 100, 3, "float32"), k=5),
    ),
}
