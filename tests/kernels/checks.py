"""One check for each primitive's contract. Each takes a device and a `Case`."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from gpu_unsup._core.matrix import stored_values
from gpu_unsup.kernels.distances import distances_to_all, sq_distances_to_assigned
from gpu_unsup.kernels.means import cluster_means
from gpu_unsup.kernels.nearest import nearest_centers
from gpu_unsup.kernels.rows import largest_magnitude
from gpu_unsup.kernels.seeding import seed_search
from gpu_unsup.kernels.shift import read_shift
from gpu_unsup.kernels.take import rows_as_centers, take_rows
from tests.kernels import references


def _rounding(case):
    """The relative error allowed in a squared distance."""
    if case.sparse:
        return 1e-10
    return (case.X.shape[1] + 8) * float(np.finfo(case.X.dtype).eps)


def assert_nearest(labels, case, centers):
    """The reference's labels, unless float64 itself cannot separate two unequal distances."""
    distances = references.sq_distances(case.X, centers)
    rows, expected = np.arange(len(labels)), distances.argmin(axis=1)
    assert labels.dtype == np.int32
    assert labels.min() >= 0
    excess = distances[rows, labels] - distances[rows, expected]
    assert np.all(excess <= (1e-10 if case.sparse else 2e-15) * distances[rows, expected])
    if np.array_equal(centers, np.round(centers)) and abs(centers).max() < 100:
        assert_array_equal(labels, expected)  # Small integers: every tie is exact.
    first_copy = references.nearest(centers, centers)
    assert_array_equal(first_copy[labels], labels)


def check_magnitude(device, case):
    values = stored_values(case.rows_on(device).values)
    assert largest_magnitude(values, device) == float(abs(case.X).max())


def check_nearest(device, case):
    search = nearest_centers(case.rows_on(device), len(case.centers))
    assert_nearest(device.read(search.assign(device.put(case.centers))), case, case.centers)


def check_nearest_as_centers_move(device, case):
    search = nearest_centers(case.rows_on(device), len(case.centers), repeated=True)
    shuffled = np.roll(case.centers, 1, axis=0)
    for centers in case.centers + 1e-3 * (shuffled - case.centers), case.centers, shuffled:
        assert_nearest(device.read(search.assign(device.put(centers))), case, centers)


def check_means(device, case):
    rng, (n, k) = np.random.default_rng(0), (len(case.X), len(case.centers))
    averages = cluster_means(case.rows_on(device), k)
    settled = references.nearest(case.X, case.centers)
    nudged = np.where(rng.random(n) < 0.1, rng.integers(0, k, n), settled)
    nudged[0] = 0  # The outlier, where there is one, passes through an ordinary cluster.
    before = np.full(n, -1)
    for labels in rng.integers(0, k, n), nudged, settled, settled:
        result = averages.update(device.put(labels.astype(np.int32)))
        means, weights, n_moved = map(device.read, result)
        expected, expected_weights, extents = references.means(case.X, case.every_weight, labels, k)
        assert n_moved.tolist() == [np.count_nonzero(labels != before)]
        assert_allclose(weights, expected_weights, rtol=1e-11)
        assert np.isfinite(means).all()
        allowed = (1e-6 if case.X.dtype == np.float32 else 1e-10) * extents[:, None]
        allowed = allowed + abs(expected) * (1e-14 if case.sparse else 1e-15 * (allowed > 0))
        assert np.all((abs(means - expected) <= allowed)[weights > 0])
        before = labels


def check_shift(device, case):
    before, after = case.centers, case.centers[::-1] / 2
    for beside in [], [before[0], after[:, 0]]:
        arrays = [device.put(array) for array in (before, after, *beside)]
        shift, joined = read_shift(*arrays[:2], device, *arrays[2:])
        assert_allclose(shift, np.linalg.norm(after - before) ** 2, rtol=1e-13)
        assert joined.tolist() == [value for vector in beside for value in vector]


def check_assigned_distances(device, case):
    expected = references.sq_distances(case.X, case.centers)
    rows, centers = case.rows_on(device), device.put(case.centers)
    for labels in expected.argmin(axis=1), np.arange(len(case.X)) % len(case.centers):
        on_device = device.put(labels.astype(np.int32))
        result = device.read(sq_distances_to_assigned(rows, centers, on_device))
        assert result.dtype == np.float64
        assert_allclose(result, expected[np.arange(len(labels)), labels], rtol=_rounding(case))


def check_all_distances(device, case):
    rows, centers = case.rows_on(device), case.centers.astype(case.X.dtype).astype(np.float64)
    result = distances_to_all(rows, device.put(centers))
    assert result.dtype == rows.dtype
    expected = np.sqrt(references.sq_distances(case.X, centers))
    rtol = max(_rounding(case), np.finfo(case.X.dtype).eps)
    assert_allclose(device.read(result), expected, rtol=rtol)


def check_seed_search(device, case, n_rounds=3):
    rng, weights, rtol = np.random.default_rng(0), case.every_weight, 4 * _rounding(case)
    n_trials = 3 + len(case.centers) % 11
    seeds = [len(case.X) // 3]
    search = seed_search(case.rows_on(device), seeds[0], n_rounds + 1, n_trials)
    for round_ in range(n_rounds):
        fractions = np.r_[0.0, 1 - 2.0**-53, rng.random(n_trials - 2)]
        fractions[-1] = fractions[-2]
        on_device = search.sample(device.put(fractions))
        candidates, costs = device.read(on_device), references.seed_costs(case.X, weights, seeds)
        running, total = np.cumsum(costs), costs.sum()
        assert candidates.dtype == np.int64
        assert np.all(costs[candidates] > 0) if total else not candidates.any()
        assert np.all(running[candidates] >= (fractions - rtol) * total)
        assert np.all(running[candidates] - costs[candidates] <= (fractions + rtol) * total)

        gains = device.read(search.gains(on_device))
        expected = references.seed_gains(case.X, weights, seeds, candidates)
        assert_allclose(gains, expected, rtol=0, atol=rtol * total)
        assert gains[-1] == gains[-2]
        trial = (2 + 5 * round_) % n_trials
        search.accept(device.put(np.array([trial], dtype=np.int64)))
        seeds.append(candidates[trial])


def check_take(device, case):
    chosen = np.random.default_rng(0).integers(0, len(case.X), 9)
    taken = take_rows(case.rows_on(device), device.put(chosen))
    dense = device.read(rows_as_centers(taken, device.put(np.arange(8, -1, -1))))
    assert dense.dtype == np.float64
    assert_array_equal(dense[::-1], case.X[chosen])
    if case.weights is not None:
        assert_array_equal(device.read(taken.weights), case.weights[chosen])


CHECKS = {
    "magnitude": check_magnitude,
    "nearest": check_nearest,
    "nearest_as_centers_move": check_nearest_as_centers_move,
    "means": check_means,
    "shift": check_shift,
    "assigned_distances": check_assigned_distances,
    "all_distances": check_all_distances,
    "seed_search": check_seed_search,
    "take": check_take,
}
