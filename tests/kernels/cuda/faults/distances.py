"""Faults in the kernels of pairwise distances, silhouettes and ranks."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpu_unsup._core.labels import Labels
from gpu_unsup.kernels.cuda import silhouette as cuda_body
from gpu_unsup.kernels.silhouette import mean_distances, members_of
from tests.kernels.cuda.test_expanded import check_against_float64
from tests.manifold.test_trustworthiness import check_ranks
from tests.metrics.test_distance_blocks import check_csr, check_tiles, reference, rows_on, sample


def check_means(device, n=50, d=3, apart=0):
    X, codes = sample(n, d, dtype=np.float32), np.arange(n, dtype=np.int32) % 4
    X += apart * codes[:, None].astype(np.float32)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cuda_body, "_SWEPT_PER_LAUNCH", 20)
        members = members_of(Labels(device.put(codes), 4), device)
        own, _ = mean_distances(rows_on(device, X), "euclidean", members)
    expected = reference(X, X, "euclidean").mean(axis=1, where=codes[:, None] == codes)
    assert_allclose(device.read(own), expected, rtol=2e-6)


BARRIERS = {}
MASKED_BARRIERS = set()
FAULTS = {
    "a patch of centres lost": (
        "center = block % across * BLOCK_CENTERS",
        "center = 0",
        partial(check_tiles, m=5, n=260, d=2),
    ),
    "a distance that cancels is trusted": (
        "MOST_CANCELLED * sq_distance < squares",
        "sq_distance < 0",
        check_against_float64,
    ),
    "a common CSR column taken twice": ("(right <= left ? data", "(right < left ? data", check_csr),
    "a cluster's last row left out": (
        "center_in(slot) < to)",
        "center_in(slot) < to - 1)",
        check_means,
    ),
    "a running sum in every lane": ("quad_lane() == 0 ? running", "true ? running", check_means),
    "sums that cancel are trusted": (
        "measure.doubtful[row.index] = 1;",
        ";",
        partial(check_means, n=130, d=8, apart=1000),
    ),
    "a length from one lane": (
        "sqrt(lane_sum(squares))",
        "sqrt(squares)",
        partial(check_csr, metric="cosine"),
    ),
    "ties ranked by the wrong side": ("at < column ?", "at > column ?", check_ranks),
}
