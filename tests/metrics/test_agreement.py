"""The Rand index and mutual information."""

from collections import Counter
from decimal import Decimal
from fractions import Fraction
from math import comb

import numpy as np
import pytest
from scipy.sparse import coo_array
from sklearn import metrics as reference

from gpu_unsup import metrics
from gpu_unsup._algorithms.scores.information import expected_surprise

NORMALIZED = ("normalized_mutual_info_score", "adjusted_mutual_info_score")
NAMES = ("adjusted_rand_score", "mutual_info_score", *NORMALIZED)
AVERAGES = ("arithmetic", "geometric", "min", "max")


def related(n, k_first, k_second, seed=0):
    """Labellings with uneven clusters, in which about half of the rows go together."""
    rng = np.random.default_rng(seed)
    first = (k_first * rng.random(n) ** 3).astype(int)
    return first, np.where(rng.random(n) < 0.5, first % k_second, rng.integers(k_second, size=n))


@pytest.mark.parametrize("shape", [(12, 2, 3), (150, 3, 3), (400, 300, 90), (70_000, 4, 9)])
def test_scores_are_scikit_learns(backend, shape):
    pair = related(*shape)
    calls = [(name, {}) for name in NAMES[:2]]
    calls += [(name, {"average_method": average}) for name in NORMALIZED for average in AVERAGES]
    for name, options in calls if shape[0] < 1000 else calls[::3]:
        expected = getattr(reference, name)(*pair, **options)
        for given in (pair, pair[::-1], map(backend.device.put, pair)):
            score = getattr(metrics, name)(*given, **options, device=backend.option)
            assert type(score) is float
            assert score == pytest.approx(expected, rel=1e-9)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("first", "second", "scores"),
    [
        ([], [], (1, 0, 1, 1)),
        ([4], [5], (1, 0, 1, 1)),
        ([4, 4, 4], [5, 5, 5], (1, 0, 1, 1)),
        ([0, 0, 0], [0, 1, 2], (0, 0, 0, 0)),
        ([0, 0, 1, 1], [0, 1, 0, 1], (-0.5, 0, 0, -0.5)),
        ([0, 0, 1, 1], [0, 1, 2, 3], (0, np.log(2), 2 / 3, 0)),
    ],
)
def test_extremes(backend, first, second, scores):
    got = [getattr(metrics, name)(first, second, device=backend.option) for name in NAMES]
    assert got == pytest.approx(scores, rel=1e-14, abs=0)


@pytest.mark.parametrize("average", AVERAGES)
def test_rows_that_are_all_alone(average):
    for n in range(3, 40):
        alone = np.arange(n)
        assert metrics.adjusted_mutual_info_score(alone, -alone, average_method=average) == 1
        assert metrics.adjusted_mutual_info_score(alone, alone % 2, average_method=average) == 0


def test_as_many_clusters_as_rows_on_both_sides():
    # 200,000² cells would fit neither memory nor int32. One pair is shared, and one a side is not.
    first, second = np.arange(200_000), np.arange(200_000)
    first[[1, 3]], second[[1, 5]] = (0, 2), (0, 4)
    chance = 4 / comb(200_000, 2)
    expected = pytest.approx((1 - chance) / (2 - chance), rel=1e-14)
    assert metrics.adjusted_rand_score(first, second) == expected
    assert metrics.adjusted_mutual_info_score(first, second) == expected


def test_products_of_pair_counts_past_int64(backend):
    cells = [150_000, 20_000, 60_000, 110_000]
    first, second = np.repeat([0, 0, 1, 1], cells), np.repeat([0, 1, 0, 1], cells)
    pairs = [sum(comb(c, 2) for c in sizes) for sizes in (cells, [170_000] * 2, [210_000, 130_000])]
    assert pairs[1] * pairs[2] > 2**63
    chance = Fraction(pairs[1] * pairs[2], comb(len(first), 2))
    expected = (pairs[0] - chance) / (Fraction(pairs[1] + pairs[2], 2) - chance)
    assert metrics.adjusted_rand_score(first, second, device=backend.option) == float(expected)


@pytest.mark.parametrize(
    ("given", "other"),
    [
        ([1, 1, 2, 5], [3, 6]),
        ([400, 350, 50], [390, 390, 19, 1]),
        ([10**9 - 7, 3, 4], [10**9 - 32, 2, 30]),
    ],
)
def test_the_expectation_has_every_digit(given, other):
    n, expected = sum(given), Decimal(0)
    for a in given:
        for b, repeats in Counter(other).items():
            for count in range(max(1, a + b - n), min(a, b) + 1):
                odds = Decimal(comb(a, count) * comb(n - a, b - count)) / comb(n, b)
                expected += repeats * odds * count * (Decimal(a) / count).ln()
    got = expected_surprise(np.array(given, float), np.array(other, float))
    assert got == pytest.approx(float(expected), rel=1e-14)


def test_many_different_cluster_sizes():
    first = np.repeat(np.arange(70), np.arange(1, 71))
    second = np.roll(first, 20)
    expected = reference.adjusted_mutual_info_score(first, second)
    assert metrics.adjusted_mutual_info_score(first, second) == pytest.approx(expected, rel=1e-10)


def test_a_given_contingency_table():
    pair = related(200, 5, 4)
    table = np.pad(reference.cluster.contingency_matrix(*pair), 1)
    repeats = coo_array((np.ones(200, int), pair))
    for given in (table, table.tolist(), table / 200, repeats):
        score = metrics.mutual_info_score(None, None, contingency=given)
        assert score == pytest.approx(reference.mutual_info_score(*pair), rel=1e-12)
    assert repeats.nnz == 200
    with pytest.raises(ValueError, match="negative"):
        metrics.mutual_info_score(None, None, contingency=-table)


def test_bad_arguments():
    with pytest.raises(ValueError, match="labels_pred has 2 labels for 3 rows"):
        metrics.adjusted_rand_score([0, 1, 1], [0, 1])
    with pytest.raises(ValueError, match="device must be"):
        metrics.adjusted_rand_score([0, 1], [0, 1], device="gpu")
    for name in NORMALIZED:
        with pytest.raises(ValueError, match=f"'average_method' parameter of {name}"):
            getattr(metrics, name)([0, 1], [0, 1], average_method="harmonic")


def test_labels_on_a_gpu_stay_there(emulated):
    first, second = related(5000, 4, 6)
    metrics.adjusted_mutual_info_score(emulated.device.put(first), second)
    assert 0 < emulated.device.meter.bytes_read <= 4 * 6 * 16
