"""Faults in the searches of a merging round."""

from functools import partial

from tests.kernels import test_merging as checks

BARRIERS = {}
MASKED_BARRIERS = []
FAULTS = {
    "no room for the rounding of centroids": (
        "centroids.shares[own], slacks[own])",
        "centroids.shares[own], 0.0f)",
        partial(checks.check_nearest, name="near ties"),
    ),
    "the other cluster's size left out of the screen": (
        "fma(state.reach, share, state.floor)",
        "state.floor",
        partial(checks.check_nearest, name="wide"),
    ),
    "an earlier launch's partner lost": (
        "0, 0, keys[row.index], most_settles",
        "0, 0, 0, most_settles",
        checks.check_in_several_launches,
    ),
    "a node bounded by its largest cluster": (
        "weight(size_spans[node.index].low)",
        "weight(size_spans[node.index].high)",
        partial(checks.check_nearest, name="patchy", width=2),
    ),
    "a node dropped though it could tie": (
        ".low) <= state.cost;",
        ".low) < state.cost;",
        partial(checks.check_nearest, name="lattice", width=2),
    ),
    "settling without end": ("state.settles_left-- > 0", "true", checks.check_giving_up),
    "a run pooled past its end": (
        "at < offsets[run + 1]; ++at)\n    pooled",
        "at <= offsets[run + 1]; ++at)\n    pooled",
        checks.check_pooling,
    ),
}
