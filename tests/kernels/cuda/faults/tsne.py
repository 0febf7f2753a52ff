"""Faults in the bandwidth search and in t-SNE's forces."""

from functools import partial

from tests.kernels import test_affinities, test_forces

BARRIERS = dict.fromkeys(
    ["The stage is complete.", "The lines are loaded.", "The waves are weighed."],
    test_forces.check_convolution,
)
MASKED_BARRIERS = []
FAULTS = {
    "an entropy without its first moment": (
        "log(mass) - moment / mass",
        "log(mass)",
        test_affinities.check_perplexity,
    ),
    "a bandwidth below its floor": (", floors[i])", ", 0.0)", test_affinities.check_memberships),
    "a wide point's later axes left out of its distance": (
        "if (d <= 3) return square;",
        "if (d > 0) return square;",
        partial(test_forces.check_attraction, d=7),
    ),
    "a point that repels itself": (
        "at == itself || ",
        "",
        partial(test_forces.check_repulsion, points=test_forces.cloud(20, 2)),
    ),
    "pairs past the cutoff counted twice": (
        "(cutoff > 0 && v <= 0)",
        "false",
        partial(test_forces.check_mesh, scale=12, spacing=1.5, cutoff=5.5),
    ),
    "a share that replaces the others at its node": (
        "atomicAdd(nodes + line, ",
        "atomicMax(nodes + line, ",
        test_forces.check_mesh,
    ),
    "a copy of the mesh left out": (
        "copy < copies; ++copy) total += shares",
        "copy < copies - 1; ++copy) total += shares",
        test_forces.check_convolution,
    ),
    "an edge past the end of its line": (
        "at + e * EDGE_TEAM < end",
        "at < end",
        test_forces.check_attraction,
    ),
    "a cell that starts after its points": (
        "homes[rows[middle]] < i",
        "homes[rows[middle]] <= i",
        test_forces.check_cells,
    ),
    "shares left for the next call": (
        "n_in + at] = 0;",
        "n_in + at] += 0;",
        test_forces.check_convolution,
    ),
    "a backward transform that turns forward": (
        "{turn.re, -turn.im}",
        "{turn.re, turn.im}",
        test_forces.check_convolution,
    ),
    "a gain without a floor": ("0.8f, 0.01f)", "0.8f, 0.0f)", test_forces.check_step),
}
