"""The screens' error bounds hold on hostile data, and are tight enough to be worth having."""

import numpy as np
import pytest

from gpu_unsup.kernels.cuda.nearest import NearestCenters
from tests.kernels import references
from tests.kernels.cases import KINDS, Case, Recipe
from tests.kernels.checks import assert_nearest
from tests.kernels.cuda.probes import PROBES


def assign(device, case, repeated=True):
    """Label the rows and check the labels. Returns the search, with what it left on the device."""
    with device.active():
        search = NearestCenters(case.rows_on(device), len(case.centers), repeated)
        assert_nearest(device.read(search.assign(device.put(case.centers))), case, case.centers)
    return search


def queued_shares(device, case):
    """The shares of rows that went to a duel, to the direct screen and to a full scan."""
    return device.read(assign(device, case)._counters[0][:3]) / len(case.X)


def check_tensor_bounds(device, case):
    """Every pair's distance lies in its interval. Returns the distances and the intervals."""
    (n, d), k = case.X.shape, len(case.centers)
    screen = assign(device, case)._tensor
    with device.active():
        bounds = [device.empty((n, k), device.xp.float32) for _ in range(2)]
        inputs = *screen._slots[0], n, d, *screen.centers, k
        device.launch(PROBES["bound_distances"], 1, *inputs, *bounds)
        lower, upper = (device.read(bound).astype(np.float64) for bound in bounds)
    exact = references.sq_distances(case.X, case.centers)
    assert np.all(lower <= exact + 5 * d * 2.0**-120)
    assert np.all(exact <= upper)
    return exact, lower, upper


def symmetric_case(points, centers):
    """The rows begin with many zeros, so that the sampled origin is zero."""
    X = np.vstack([np.zeros((4 * len(points), points.shape[1])), points])
    return Case(X.astype(np.float32), centers, None, False)


def aligned_roundings():
    """Points whose columns all round the same way, so that errors add up instead of cancelling."""
    angles = np.random.default_rng(0).uniform(0.6, 0.97, 96)
    points = np.repeat(np.c_[np.cos(angles), np.sin(angles)], 16, axis=1)
    return symmetric_case(points[:32], np.vstack([points[32:], -points[32:]]))


def dropped_products():
    """Halves hold these exactly, but every small product falls under the large one's last place."""
    points = np.full((1, 4096), 2.0**-12 * (1 - 2.0**-11))
    points[0, 0] = 1 - 2.0**-11
    points[0, 1] = np.sqrt(1 - (points**2).sum())
    return symmetric_case(points, points)


def unequal_lengths():
    """The cosine hardly matters here, and the rounding of the lengths is the whole error."""
    rng = np.random.default_rng(0)
    return symmetric_case(rng.normal(size=(20, 40)), 1e6 * rng.normal(size=(9, 40)))


def underflowing_squares():
    case = Recipe("near_ties", 70, 40, 9, "float32").make()
    X = case.X * np.float32(1e-22)
    X[0] = 1e-8  # Keeps the rows in float32.
    return Case(X, case.centers * 1e-22, None, False)


@pytest.mark.parametrize("shape", [(70, 17, 9), (131, 150, 70), (9, 2050, 5)], ids=str)
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "beyond_float32"])
def test_tensor_bounds_hold_on_awkward_values(gpu_backend, kind, shape):
    check_tensor_bounds(gpu_backend.device, Recipe(kind, *shape, "float32").make())


@pytest.mark.parametrize("make", [dropped_products, unequal_lengths, underflowing_squares])
def test_tensor_bounds_hold_where_one_term_is_everything(gpu_backend, make):
    check_tensor_bounds(gpu_backend.device, make())


def test_tensor_bounds_are_nearly_reached(gpu_backend):
    exact, lower, upper = check_tensor_bounds(gpu_backend.device, aligned_roundings())
    position = (exact - lower) / (upper - lower)
    assert position.min() < 0.1
    assert position.max() > 0.85


def clustered(d):
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(64, d))
    X = 0.3 * centers[rng.integers(0, 64, 600)] + rng.normal(size=(600, d))
    return X, centers


@pytest.mark.parametrize("d", [3, 64])
@pytest.mark.parametrize("change", ["none", "offset", "outliers", "tiny", "huge"])
def test_close_calls_stay_rare(gpu_backend, change, d):
    X, centers = clustered(d)
    if change == "offset":
        X, centers = X + 1e3, centers + 1e3
    elif change == "outliers":  # Row 0 is always among those sampled for the origin.
        X[0], X[300, 1], centers[5] = 1e14, -1e12, 1e14
    elif change != "none":
        X, centers = (points * {"tiny": 1e-9, "huge": 1e14}[change] for points in (X, centers))
    shares = queued_shares(gpu_backend.device, Case(X.astype(np.float32), centers, None, False))
    assert np.all(shares <= [0.06, 0.015, 0.005])


def test_direct_screen_spares_float64_when_halves_cannot_tell(gpu_backend):
    X, centers = clustered(64)
    for points in X, centers:
        points[::2] += 100
    case = Case(X.astype(np.float32), centers, None, False)
    duels, rescreened, scanned = queued_shares(gpu_backend.device, case)
    assert rescreened > 0.3
    assert duels + scanned < 0.1
