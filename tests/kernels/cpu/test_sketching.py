"""Sketches rule out most of many wide centres, and change no label."""

import numpy as np
import pytest

from gpu_unsup._core.device import CPU
from gpu_unsup.kernels.cpu import sketching
from gpu_unsup.kernels.nearest import nearest_centers
from tests.kernels import checks
from tests.kernels.cases import DTYPES, KINDS, Case, Recipe


@pytest.fixture
def measured(monkeypatch):
    """For each block that met the sketches: its rows, and the pairs that were measured."""
    counts, label = [], sketching._label

    def record(X, known, labels):
        counts.append((len(X), label(X, known, labels)))
        return counts[-1][1]

    monkeypatch.setattr(sketching, "_label", record)
    monkeypatch.setattr(sketching, "_MOST_PREPARING", np.inf)
    return counts


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n_varying", [3, 40])
@pytest.mark.parametrize("kind", KINDS)
def test_labels_stay_exact(monkeypatch, measured, kind, n_varying, dtype):
    """Where few columns vary, a sketch's distance is the whole, and rounding alone decides."""
    monkeypatch.setattr(sketching, "_MOST_WORK", np.inf)
    monkeypatch.setattr(sketching, "_BLOCK_BYTES", 2**14)
    case = Recipe(kind, 400, n_varying, 37, dtype).make()
    X, centers = (points[:, np.arange(40) % n_varying].copy() for points in case[:2])
    case = Case(X, centers, None, False)
    checks.assert_nearest(nearest_centers(case.rows_on(CPU), 37).assign(centers), case, centers)
    assert sum(n for n, _ in measured[1:]) == 400


@pytest.mark.parametrize("n_factors", [6, 256])
def test_they_are_used_only_where_they_rule_out_most_centres(measured, n_factors):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(900, n_factors)) @ rng.normal(size=(n_factors, 256))).astype(np.float32)
    case = Case(X[200:], X[:200].astype(float), None, False)
    labels = nearest_centers(case.rows_on(CPU), 200).assign(case.centers)
    checks.assert_nearest(labels, case, case.centers)
    n_rows, n_pairs = np.sum(measured, axis=0)
    assert n_rows > 700 and n_pairs < 2 * n_rows if n_factors == 6 else len(measured) == 1
