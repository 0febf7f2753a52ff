"""Faults in the swaps of medoids."""

from functools import partial

from tests.kernels.test_swaps import check_changes, check_swaps

BARRIERS = {}
MASKED_BARRIERS = []
FAULTS = {
    "a row past its segment is added": (
        "if (at < count) part.add_row",
        "if (at <= count) part.add_row",
        partial(check_changes, m=20),
    ),
    "a cluster's later segments go to the next": (
        "for (; cuts[segment] < offsets[cluster + 1]; ++segment) {",
        "for (; cuts[segment] <= offsets[cluster] && cuts[segment] < offsets[k]; ++segment) {",
        partial(check_changes, n=600, k=1, m=3),
    ),
    "a lost second medoid goes unnoticed": (
        "if (loses_nearest || second[row] == best) unsure",
        "if (loses_nearest) unsure",
        check_swaps,
    ),
}
