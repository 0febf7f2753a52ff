"""The swaps of medoids, against losses that are recomputed from the whole float64 matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from gpu_unsup import config_context
from gpu_unsup._core.device import CPU
from gpu_unsup.kernels.cuda import launching
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.swaps import (
    Assignment,
    clusters_of,
    least_changes,
    least_given_changes,
    make_swaps,
)
from tests.samples import blobs


def naive_distances(A, B, metric):
    """Between the points that tiles see, which under two of the metrics lie on a sphere."""
    if metric == "haversine":
        return 2 * np.arcsin(cdist(A, B) / 2)
    return cdist(A, B, "cityblock" if metric == "manhattan" else metric)


def swapped_losses(D, medoids, weights, candidates=slice(None)):
    """The loss after each swap, of shape (slots, candidates)."""
    others = (D[:, np.delete(medoids, slot)] for slot in range(len(medoids)))
    kept = (each.min(axis=1, initial=np.inf, keepdims=True) for each in others)
    return np.array([weights @ np.minimum(D[:, candidates], each) for each in kept])


def assigned(device, D, medoids, weights):
    padded = np.column_stack([D[:, medoids], np.full(len(D), np.inf)])
    two = np.argsort(padded, axis=1, kind="stable")[:, :2]
    arrays = [*(two.T % len(medoids)).astype(np.int32), *np.take_along_axis(padded, two, 1).T]
    return Assignment(*(device.put(a.copy()) for a in [*arrays, weights]), len(medoids))


def problem(n, d, k, metric, dtype=np.float64):
    X, rng = blobs(n, d, k=5, spread=2.0)[0], np.random.default_rng(n)
    if metric in ("cosine", "haversine"):
        X /= np.linalg.norm(X, axis=1, keepdims=True)
    X = X.astype(dtype)
    X[k - 1] = X[0]  # An empty cluster, unless there is but one.
    return X, naive_distances(X, X, metric), np.arange(k), rng.uniform(0.1, 1, n)


def check_changes(
    device, n=70, d=3, k=4, m=9, metric="euclidean", dtype=np.float32, given=False, misleads=False
):
    X, D, medoids, weights = problem(n, d, k, metric, dtype)
    if k > 2 and m > 9:
        medoids[k - 1] = k  # Without the empty cluster, which would always be the one to leave.
    candidates, xp_dtype = np.arange(n - m, n), getattr(device.xp, np.dtype(dtype).name)
    candidates[-3:] = candidates[-3:][::-1]
    loss, eps = weights @ D[:, medoids].min(axis=1), float(np.finfo(dtype).eps)
    expected = swapped_losses(D, medoids, weights, candidates).min(axis=0) - loss
    assignment, chosen = assigned(device, D, medoids, weights), device.put(candidates)
    clusters = clusters_of(assignment, xp_dtype, device, share=(d + 8) * eps)
    if given:
        found = least_given_changes(device.put(D.astype(dtype)), chosen, clusters, device)
    else:
        points = Rows(device.put(X), device, 30.0)
        found = least_changes(points, metric, chosen, clusters, device.put(medoids + misleads))
    found = device.read(found)
    assert_allclose(found, expected, rtol=1e3 * eps, atol=1e4 * eps * loss)
    assert np.all(found[expected < 0] < expected[expected < 0] + 1e-13 * loss)


def check_swaps(device, n=150, k=35, m=12):
    _, D, medoids, weights = problem(n, 2, k, "euclidean")
    assignment, n_made = assigned(device, D, medoids, weights), 0
    for candidate in range(k, k + m):  # One at a time, each from exact distances.
        loss = weights @ D[:, medoids].min(axis=1)
        losses = swapped_losses(D, medoids, weights, [candidate])[:, 0]
        line = device.put(D[[candidate]])
        slots, unsure = map(device.read, make_swaps(line, assignment, loss, device))
        assert slots[0] == (losses.argmin() if losses.min() < loss * (1 - 1e-9) else -1)
        if slots[0] >= 0:
            medoids[slots[0]], n_made = candidate, n_made + 1
        exact = assigned(device, D, medoids, weights)
        assert_allclose(device.read(assignment.to_nearest), device.read(exact.to_nearest))
        kept, true = device.read(assignment.to_second), device.read(exact.to_second)
        assert_array_equal(kept[~unsure], true[~unsure])
        assert_array_equal(D[np.arange(n), medoids[device.read(assignment.second)]], kept)
        assignment = exact
    assert 1 < n_made < m


@pytest.mark.parametrize(
    "case",
    [
        {},
        {"k": 1, "metric": "manhattan"},
        {"n": 1100, "k": 2, "m": 3},  # A cluster of several segments.
        {"n": 140, "d": 21, "m": 131},
        {"m": 20, "metric": "cosine"},
        {"m": 20, "metric": "haversine", "dtype": np.float64},
        {"n": 140, "m": 131, "given": True},
        {"k": 1, "dtype": np.float64, "given": True},
    ],
    ids=str,
)
def test_changes(backend, case):
    check_changes(backend.device, **case)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "manhattan", "cosine", "haversine"])
def test_skipping_clusters_changes_nothing(metric):
    case = {"n": 900, "d": 3, "k": 20, "m": 800, "metric": metric, "dtype": np.float64}
    check_changes(CPU, **case)
    with pytest.raises(AssertionError):  # Measured from the wrong rows, it skips the wrong ones.
        check_changes(CPU, **case, misleads=True)


def test_short_launches_and_a_small_budget(gpu_backend, monkeypatch):
    monkeypatch.setitem(launching.STEPS_PER_LAUNCH, "float", 1)
    with config_context(working_memory=2**-10):
        check_changes(gpu_backend.device, m=30)


def test_swaps(backend):
    check_swaps(backend.device)


def test_swaps_together_lower_the_true_loss(backend):
    device, (_, D, medoids, weights) = backend.device, problem(60, 2, 6, "euclidean")
    assignment, loss = assigned(device, D, medoids, weights), weights @ D[:, :6].min(axis=1)
    slots = device.read(make_swaps(device.put(D[6:30]), assignment, loss, device)[0])
    for candidate in np.flatnonzero(slots >= 0):
        medoids[slots[candidate]] = 6 + candidate
    bound = weights @ device.read(assignment.to_nearest)
    assert np.count_nonzero(slots >= 0) > 3
    assert weights @ D[:, medoids].min(axis=1) <= bound < loss
