"""The memory budget changes no answer, and memory grows with the rows and not with their square."""

import tracemalloc

import numpy as np
import pytest

import gpu_unsup as gu
from gpu_unsup.kernels.host_parts import HostParts
from tests.properties.containers import memory_map
from tests.properties.problems import (
    ROUNDING,
    assert_same_to_rounding,
    problem,
    weighted,
)
from tests.properties.subjects import SUBJECTS, over

READ_IN_PARTS = "GaussianMixture KMeans MiniBatchKMeans PCA StandardScaler k_means"
ANSWER_FOR_PAIRS = "pairwise_distances radius_neighbors_graph"


@pytest.mark.parametrize(("dtype", "d"), [("float32", 40), ("float64", 16)])
@over(SUBJECTS)
def test_memory_maps_under_a_small_budget_give_the_same_answers(
    subject, dtype, d, tmp_path, monkeypatch
):
    plain, counts, keep = weighted(problem(dtype, d, n=400)), [], HostParts.__init__
    wanted = subject(plain)

    def counting(self, source, spans, *others):
        counts.append(len(spans))
        keep(self, source, spans, *others)

    monkeypatch.setattr(HostParts, "__init__", counting)
    # In Fortran order, so that no kernel can take a map as it lies.
    maps = {
        k: memory_map(np.asfortranarray(getattr(plain, k)), tmp_path / f"{k}.npy")
        for k in ("X", "new")
    }
    with gu.config_context(working_memory=0.9 * plain.X.nbytes / 2**20):
        found = subject(plain._replace(**maps))
    assert_same_to_rounding(found, wanted, ROUNDING[dtype])
    assert max(counts, default=0) > 2 or not subject.is_among(READ_IN_PARTS)


def peak_bytes(subject, n):
    """Numba's kernels allocate nothing, so NumPy's arrays are all that there is to see."""
    given = problem("float32", 3, n)
    with gu.config_context(working_memory=1):
        subject(given)  # Imports and compiles.
        tracemalloc.start()
        try:
            subject(given)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()


@over(SUBJECTS)
def test_only_an_answer_for_each_pair_takes_memory_for_each_pair(subject):
    growth = peak_bytes(subject, 3000) / peak_bytes(subject, 750)
    assert growth > 10 if subject.is_among(ANSWER_FOR_PAIRS) else growth < 6
