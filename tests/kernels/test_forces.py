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
from gpu_unsup.kernels.forces import Field, Motion, Pace, attraction, mismatch, step
from gpu_unsup.kernels.mesh import Mesh, Reading, convolver, costs_on, sample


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
    ordered, rows, starts = map(device.read, found)
    assert rows.tolist() == sorted(range(200), key=expected.__getitem__)
    assert_array_equal(ordered, points[rows])
    assert_array_equal(starts, (expected < np.arange(side**2 + 1)[:, None]).sum(axis=1))


@pytest.mark.parametrize("side", [6, 270])
def test_points_are_sorted_into_their_cells(backend, side):
    check_cells(backend.device, side)


def check_mesh(device, d=2, scale=3.0, spacing=0.4, cutoff=0.0):
    size = int(2 * scale / spacing) + 8
    shape = tuple(range(size, size + d))
    plan = Plan(Mesh(shape, spacing), tuple(2 << length.bit_length() for length in shape), cutoff)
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
    repulsion.follow(Plan(Mesh((12, 12), 1.0), (32, 32), cutoff))
    repulsion.take(device.put(cloud(20, 2)))
    repulsion.field()
    assert device.meter.host_reads == 0


@pytest.mark.parametrize("d", [1, 2, 3])
def test_a_lone_point_hardly_pushes_itself(backend, d):
    device, repulsion = backend.device, Repulsion(1, d, 1.0, backend.device)
    repulsion.follow(Plan(Mesh((12,) * d, 0.5), (32,) * d, 0.0))
    point = device.put(np.full((1, d), 0.125, np.float32))
    repulsion.take(point)
    own, on_a_copy = (abs(device.read(repulsion.field(at).pushes)) for at in (None, point))
    assert own.max() < 0.15 * on_a_copy.min()


def test_points_beyond_the_mesh_stay_on_it(backend):
    points = backend.device.put(np.array([[-1e9, 0], [3, 1e9], [np.nan, np.inf]], np.float32))
    ones = backend.device.put(np.ones((9, 9)))
    nodes = convolver(ones, Mesh((6, 7), 1.0), backend.device)(points)
    assert_allclose(backend.device.read(nodes), 3, rtol=1e-5)


def check_convolution(device, shape=(6, 40), period=(16, 128)):
    """The spline's value at a node is the similarity to a point on another, on every call."""
    rng, mesh, middle = np.random.default_rng(0), Mesh(shape, 0.5), (np.array(shape) - 1) / 2
    offsets = np.ix_(*(np.arange(length // 2 + 1) for length in period))
    similarity = 1 / (1 + sum((1 + a) * along**2 for a, along in enumerate(offsets)) / 9)
    convolve = convolver(device.put(similarity), mesh, device)
    for _ in range(2):
        nodes, others = rng.integers(1, np.subtract(shape, 1), (2, 40, len(shape)))
        points, queries = (device.put((at - middle).astype("f") / 2) for at in (nodes, others))
        found = sample(convolve(points), mesh, queries, Reading(0.0, 1.0, 0.0), device).potentials
        expected = similarity[*abs(others[:, None] - nodes).T].sum(axis=0)
        assert_allclose(device.read(found), expected, atol=1e-5 * expected.max())


@pytest.mark.parametrize(
    ("shape", "period"),
    [((900,), (2048,)), ((6, 40), (16, 128)), ((300, 5), (1024, 8)), ((9, 5, 7), (32, 8, 16))],
)
def test_the_convolution_is_exact_at_the_nodes(backend, shape, period):
    check_convolution(backend.device, shape, period)


@pytest.mark.parametrize(("d", "scale"), [(1, 30), (2, 1e-6), (2, 20), (2, 2000), (3, 60)])
def test_the_chosen_mesh_is_small_and_accurate(backend, d, scale):
    points = cloud(600, d, scale)
    plan = choose_plan(abs(points).max(axis=0), points[:256], 20_000, 1.0, costs_on(CPU))
    assert np.prod(plan.period) < 2e6
    if backend.device is not CPU:
        plan = plan._replace(period=tuple(1 << (p - 1).bit_length() for p in plan.period))
    check_repulsion(backend.device, points, plan, tolerance=0.08)


@pytest.mark.parametrize("d", [1, 2, 3])
def test_a_picture_of_any_size_gets_a_period_that_the_gpu_can_transform(emulated, d):
    points, costs = cloud(256, d, 1), costs_on(emulated.device)
    for size in np.geomspace(1e-4, 1e5, 30):
        plan = choose_plan(np.full(d, size), size * points, 10**6, 1.0, costs)
        assert set(plan.period) <= {2**bits for bits in range(3, 12)}
        assert min(plan.mesh.shape) * plan.mesh.spacing > 2 * size


def check_step(device, is_joint=False, n=5):
    points, velocities, pulls, pushes = (cloud(n, 3, seed=seed) for seed in range(4))
    velocities[0] = 0
    pushes *= n if is_joint else 1
    gains, totals = np.geomspace(0.01, 2, 3 * n, dtype="f").reshape(n, 3), 2 + cloud(n, 1, 1)[:, 0]
    arrays = [device.put(a.copy()) for a in (points, velocities, gains, pulls, pushes)]
    field, pace = Field(device.put(totals), arrays[4]), Pace(4.0, 0.5, 7.0)
    step(Motion(*arrays[:3]), arrays[3], field, pace, device, is_joint=is_joint)
    gradient = 3 * (4 * pulls - pushes / (totals.sum() if is_joint else totals[:, None]))
    gains = np.where(velocities * gradient < 0, gains + 0.2, np.maximum(0.8 * gains, 0.01))
    velocities = 0.5 * velocities - 7 * gains * gradient
    expected = points + velocities, velocities, gains, gains * gradient
    assert_allclose([device.read(a) for a in arrays[:4]], expected, rtol=1e-5, atol=1e-4)
    assert_array_equal(device.read(arrays[4]), pushes)


@pytest.mark.parametrize(("is_joint", "n"), [(False, 5), (True, 5), (True, 17_000)])
def test_a_step_follows_the_gains_and_momentum(backend, is_joint, n):
    check_step(backend.device, is_joint, n)
