"""t-SNE's forces, against sums over all pairs in float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from gpu_unsup._algorithms.tsne.plan import Plan, choose_plan
from gpu_unsup._algorithms.tsne.repulsion import Repulsion
from gpu_unsup._core.device import CPU
from gpu_unsup._core.matrix import Csr
from gpu_unsup.kernels.boxes import Grid, cells_of, sorted_by_cell
from gpu_unsup.kernels.forces import Motion, Pace, attraction, mismatch, step
from gpu_unsup.kernels.mesh import Mesh, convolved, costs_on


def cloud(n, d, scale=3.0, seed=0):
    """Three dense groups in a thin haze, within `scale` of 0."""
    rng = np.random.default_rng(seed)
    points = rng.uniform(-1, 1, (n, d))
    points[::2] = 0.7 * points[rng.integers(3, size=len(points[::2]))] + 0.3 * points[::2]
    return (scale * points).astype(np.float32)


def pairs(queries, points):
    """The gaps, the closeness and the similarity."""
    gaps, freedom = queries[:, None].astype(np.float64) - points, max(points.shape[1] - 1, 1)
    closeness = 1 / (1 + (gaps**2).sum(axis=2) / freedom)
    return gaps, closeness, closeness ** ((freedom + 1) / 2)


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def check_attraction(device, d=2):
    points, rng = cloud(37, d), np.random.default_rng(1)
    P = (rng.random((37, 37)) * (rng.random((37, 37)) < np.linspace(0, 1, 37)[:, None])).astype("f")
    data, indices, indptr = (getattr(csr_array(P), a) for a in ("data", "indices", "indptr"))
    graph = Csr(*map(device.put, (data, indices, indptr.astype(np.int64))), P.shape)
    queries = cloud(37, d, seed=1)
    gaps, closeness, _ = pairs(queries, points)
    pulls = attraction(graph, device.put(queries), device.put(points), device)
    assert_allclose(device.read(pulls), np.einsum("ij,ijk->ik", P * closeness, gaps), atol=1e-5)
    costs = (P * np.log(np.where(P > 0, P, 1) / pairs(points, points)[2])).sum(axis=1)
    assert_allclose(device.read(mismatch(graph, device.put(points), device)), costs, 1e-5, 1e-5)


@pytest.mark.parametrize("d", [1, 2, 3, 7])
def test_attraction_and_mismatch(backend, d):
    check_attraction(backend.device, d)


def check_repulsion(device, points, plan=None, tolerance=1e-5):
    """At the points themselves, and at others."""
    repulsion = Repulsion(*points.shape, 1.0, device)
    repulsion.follow(plan)
    repulsion.take(device.put(points))
    for queries in None, points[:41] * np.float32(0.9):
        gaps, closeness, similarity = pairs(points if queries is None else queries, points)
        if queries is None:
            np.fill_diagonal(similarity, 0)
        field = repulsion.field(None if queries is None else device.put(queries))
        potentials, pushes = map(device.read, field)
        assert potentials.sum() == pytest.approx(similarity.sum(), rel=tolerance / 2)
        assert relative_error(potentials, similarity.sum(axis=1)) < tolerance
        expected = np.einsum("ij,ijk->ik", similarity * closeness, gaps)
        assert relative_error(pushes, expected) < tolerance


@pytest.mark.parametrize(("d", "scale"), [(1, 3), (2, 3), (2, 1e5), (3, 3), (7, 3)])
def test_exact_repulsion(backend, d, scale):
    check_repulsion(backend.device, cloud(45, d, scale))


def check_cells(device, side=6):
    """The grid covers the points' middle half, and leaves its own border empty."""
    points, axes = cloud(200, 2, 4), np.array([[side / 4, side / 2]] * 2, np.float32)
    places = np.array([[1, side - 2, side], [1, side - 2, 1]])
    grid = Grid(device.put(axes), device.put(places), side**2)
    homes = cells_of(device.put(points), grid, device)
    expected = np.floor((points.astype(float) + 2) * side / 4).clip(1, side - 2) @ [side, 1]
    assert_array_equal(device.read(homes), expected)
    found = sorted_by_cell(device.put(points), homes, side**2, device)
    columns, rows, starts = map(device.read, found)
    assert rows.tolist() == sorted(range(200), key=expected.__getitem__)
    assert_array_equal(columns.T, points[rows])
    assert_array_equal(starts, (expected < np.arange(side**2 + 1)[:, None]).sum(axis=1))


@pytest.mark.parametrize("side", [6, 270])
def test_points_are_sorted_into_their_cells(backend, side):
    check_cells(backend.device, side)


def check_mesh(device, d=2, scale=3.0, spacing=0.4, cutoff=0.0):
    size = int(2 * scale / spacing) + 8
    shape = tuple(range(size, size + d))
    plan = Plan(Mesh(shape, spacing), tuple(2 * length for length in shape), cutoff)
    check_repulsion(device, cloud(150, d, scale), plan, tolerance=0.02)


@pytest.mark.parametrize("d", [1, 2, 3])
@pytest.mark.parametrize(
    ("scale", "spacing", "cutoff"), [(3, 0.4, 0), (1e-7, 2e-8, 0), (12, 1.5, 5.5)]
)
def test_repulsion_through_a_mesh(backend, d, scale, spacing, cutoff):
    check_mesh(backend.device, d, scale, spacing, cutoff)


@pytest.mark.parametrize("cutoff", [0.0, 2.0])
def test_on_a_gpu_the_host_does_not_wait_for_a_field(emulated, cutoff):
    device, repulsion = emulated.device, Repulsion(20, 2, 1.0, emulated.device)
    repulsion.follow(Plan(Mesh((12, 12), 1.0), (24, 24), cutoff))
    repulsion.take(device.put(cloud(20, 2)))
    repulsion.field()
    assert device.meter.host_reads == 0


@pytest.mark.parametrize("d", [1, 2, 3])
def test_a_lone_point_hardly_pushes_itself(backend, d):
    device, repulsion = backend.device, Repulsion(1, d, 1.0, backend.device)
    repulsion.follow(Plan(Mesh((12,) * d, 0.5), (24,) * d, 0.0))
    point = device.put(np.full((1, d), 0.125, np.float32))
    repulsion.take(point)
    own, on_a_copy = (abs(device.read(repulsion.field(at).pushes)) for at in (None, point))
    assert own.max() < 0.15 * on_a_copy.min()


def test_points_beyond_the_mesh_stay_on_it(backend):
    points = backend.device.put(np.array([[-1e9, 0], [3, 1e9], [np.nan, np.inf]], np.float32))
    unchanged = backend.device.put(np.ones((12, 8), np.float32))
    nodes = convolved(points, Mesh((6, 7), 1.0), unchanged, (12, 14), backend.device)
    assert backend.device.read(nodes)[:6, :7].sum() == pytest.approx(3)


@pytest.mark.parametrize(("d", "scale"), [(1, 30), (2, 1e-6), (2, 20), (2, 2000), (3, 60)])
def test_the_chosen_mesh_is_small_and_accurate(backend, d, scale):
    points = cloud(600, d, scale)
    plan = choose_plan(abs(points).max(axis=0), points[:256], 20_000, 1.0, costs_on(CPU))
    assert np.prod(plan.period) < 2e6
    check_repulsion(backend.device, points, plan, tolerance=0.08)


def test_a_growing_picture_meets_few_shapes_of_transform_on_a_gpu(emulated):
    points, costs = cloud(256, 2, 1), costs_on(emulated.device)
    sizes = np.geomspace(1e-4, 150, 300)
    plans = [choose_plan(np.full(2, size), size * points, 10**6, 1.0, costs) for size in sizes]
    assert len({plan.period for plan in plans}) <= 10


def check_step(device, n_normalizers=5):
    points, velocities, pulls, pushes = (cloud(5, 3, seed=seed) for seed in range(4))
    velocities[0] = 0
    gains, totals = np.geomspace(0.01, 2, 15, dtype="f").reshape(5, 3), 2 + cloud(5, 1, 1)[:, 0]
    arrays = [device.put(a.copy()) for a in (points, velocities, gains, pulls, pushes)]
    step(
        Motion(*arrays[:3]),
        *arrays[3:],
        device.put(totals[:n_normalizers]),
        Pace(4.0, 0.5, 7.0),
        device,
    )
    gradient = 3 * (4 * pulls - pushes / totals[:n_normalizers, None])
    gains = np.where(velocities * gradient < 0, gains + 0.2, np.maximum(0.8 * gains, 0.01))
    velocities = 0.5 * velocities - 7 * gains * gradient
    expected = points + velocities, velocities, gains, gains * gradient
    assert_allclose([device.read(a) for a in arrays[:4]], expected, rtol=1e-5)
    assert_array_equal(device.read(arrays[4]), pushes)


@pytest.mark.parametrize("n_normalizers", [1, 5])
def test_a_step_follows_the_gains_and_momentum(backend, n_normalizers):
    check_step(backend.device, n_normalizers)
