"""Faults in the kernels of Gaussian mixtures."""

from functools import partial

import pytest

from gpu_unsup.kernels.cuda import moments
from tests.kernels.cuda.test_execution import check_equal_terms_do_not_drift
from tests.kernels.mixture_checks import MIXTURE_CHECKS, MixtureRecipe, check_precision_factors
from tests.kernels.test_maximising import check_collapse, check_components

FACTORS = partial(check_precision_factors, m=5, d=35)


def mixture(name, structure, n=300, d=9, k=5, kind="overlapping"):
    recipe = MixtureRecipe(kind, n, d, k, structure, "float32", False)
    return lambda device: MIXTURE_CHECKS[name](device, recipe.make())


def components(covariance_type, k=3, d=35):
    return partial(check_components, covariance_type=covariance_type, k=k, d=d)


def one_slot_of_equal_terms(device):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(moments, "WANTED_WARPS", 1)
        check_equal_terms_do_not_drift(device, "diag")


BARRIERS = {
    "These rows are kept.": mixture("weigh", "diag"),
    "This pivot's column is written.": FACTORS,
}
MASKED_BARRIERS = {"The rows kept last have been read."}

FAULTS = {
    "a transposed row too few": (
        "row < n && first + i",
        "row < n - 1 && first + i",
        mixture("evaluate", "diag"),
    ),
    "a padded component too few": (
        "place >= ceil_div(k, PANEL) * PANEL",
        "place >= k - 1",
        mixture("evaluate", "diag"),
    ),
    "a factor's diagonal left out": (
        "= line <= column &&",
        "= line < column &&",
        mixture("evaluate", "full"),
    ),
    "a shift's last term left out": (
        "line <= column; ++line",
        "line < column; ++line",
        mixture("evaluate", "tied"),
    ),
    "a stored component too many": (
        "PANEL + i < k) sums",
        "PANEL + i <= k) sums",
        mixture("evaluate", "diag"),
    ),
    "a panel too few": ("panel < n_panels;", "panel < n_panels - 1;", mixture("evaluate", "full")),
    "a whitened column too many": (
        "PANEL + i < d) take",
        "PANEL + i <= d) take",
        mixture("evaluate", "tied", d=12),
    ),
    "a part too few": (
        "part < parts; ++part",
        "part < parts - 1; ++part",
        mixture("evaluate", "diag", 9, 40),
    ),
    "equal joints to the highest": (
        "joint > best)",
        "joint >= best)",
        mixture("evaluate", "diag", kind="twins"),
    ),
    "lanes' sums not rescaled": (
        "sum * exp(own - best)",
        "sum",
        mixture("evaluate", "diag", 9, 2, 140),
    ),
    "distance left out of the cutoff": (
        "responsibility * (1 + distance)",
        "responsibility",
        mixture("expect", "diag", k=40),
    ),
    "a share too few": (
        "SHARES_PER_THREAD, k); ++",
        "SHARES_PER_THREAD, k - 1); ++",
        mixture("weigh", "diag"),
    ),
    "a kept row too many": (
        "row < stop && loaded",
        "row <= stop && loaded",
        mixture("weigh", "diag"),
    ),
    "a spare lane at work": (
        "/ width < abreast ?",
        "/ width <= abreast ?",
        mixture("weigh", "full"),
    ),
    "a cell's run too few": (
        "ceil_div(d, RUN<T>) - 1)",
        "ceil_div(d, RUN<T>) - 2)",
        mixture("weigh", "tied"),
    ),
    "no carries on the way": ("uncarried >= CARRY_ROWS", "false", one_slot_of_equal_terms),
    "a blended component too few": (
        "leader + j < k ?",
        "leader + j < k - 1 ?",
        mixture("weigh", "tied"),
    ),
    "a slot too few": ("slot < slots;", "slot < slots - 1;", mixture("weigh_labels", "diag")),
    "mirrored entries apart": (
        "(a.first == b.first && a.index > b.index)",
        "false",
        mixture("weigh", "full"),
    ),
    "an earlier column too few": ("column < first; ++", "column < first - 1; ++", FACTORS),
    "pivots of rounding accepted": (
        "pivot > tolerance *",
        "pivot > 0 *",
        partial(check_precision_factors, m=5, d=2),
    ),
    "the diagonal cleared": ("index % d < line % d", "index % d <= line % d", FACTORS),
    "a vote on the wrong row": (
        "min(step + lane_index() / COMPONENTS",
        "min(step",
        mixture("expect", "diag", 90, 70, 9, "separate"),
    ),
    "no zeros after the kept rows": ("kept.shares[count] = {}, ", "", mixture("weigh", "full")),
    "a prefetch past the rows": (
        "run < runs; run +=",
        "run < runs + 999; run +=",
        mixture("weigh_labels", "full", 512),
    ),
    "a row's weight left out": (
        "return weight * (resp",
        "return (resp",
        mixture("expect", "diag"),
    ),
    "the highest height missed": (
        "lane_index(); component < k; component += WARP)\n    most",
        "lane_index(); component < 0; component += WARP)\n    most",
        mixture("evaluate", "diag", kind="weightless"),
    ),
    "a count too few": ("other < k; other", "other < k - 1; other", components("diag", 40, 2)),
    "variances not pooled": ("if (pooled) variances[i] = mean;", "", components("spherical")),
    "a tied component too few": (
        "(tied ? k : matrix + 1)",
        "(tied ? k - 1 : matrix + 1)",
        components("tied"),
    ),
    "a diagonal's stride": ("lines > 1 ? d + 1", "lines > 1 ? d", components("full")),
    "rounding taken for variance": (
        "first[i] * overshoot *",
        "first[i] *",
        partial(check_collapse, covariance_type="diag"),
    ),
    "one lane's extremes": (
        "fmax(most[i], __shfl_xor",
        "fmin(most[i], __shfl_xor",
        components("diag"),
    ),
}
