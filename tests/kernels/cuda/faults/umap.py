"""Faults in UMAP's components and descent, and in the ranking of listed neighbours."""

from functools import partial

from tests.kernels.test_connected import check_first_links, check_graph
from tests.kernels.test_layout import check_epoch
from tests.kernels.test_listed import check_listed

BARRIERS = {}
MASKED_BARRIERS = []
FAULTS = {
    "a vertex's lanes do not share their squares": (
        "lane_sum(square, 1, lanes) + 1e-20f",
        "square + 1e-20f",
        partial(check_epoch, n=9, c=9),
    ),
    "pushes are taken in turn": (
        "add_force(own, other, lanes, rate, push, pushed)",
        "add_force(pushed, other, lanes, rate, push, pushed)",
        check_epoch,
    ),
    "threads go past the last vertex": ("min(wanted, n - 1LL)", "wanted", check_epoch),
    "later links join too": ("firsts[source] == link", "firsts[source] <= link", check_first_links),
    "a parent is taken for the root": (
        "UnionFind{parents, own}.find(grid_thread())",
        "parents[grid_thread()]",
        check_graph,
    ),
    "a gap in a list is measured": ("lists[at] < 0 ? widen", "false ? widen", check_listed),
}
