"""Where the descent starts. Coordinates are float64, with one line for each axis."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from gpu_unsup._algorithms.eigen import Problem, largest_eigenpairs
from gpu_unsup._algorithms.pca.axes import Request, checked_moments, principal_axes
from gpu_unsup._algorithms.pca.projection import project
from gpu_unsup._algorithms.umap.graph import among
from gpu_unsup._core.blas import single_threaded_blas
from gpu_unsup._core.device import CPU, Array, Device
from gpu_unsup._core.matrix import Csr, map_arrays
from gpu_unsup.kernels.connected import components_of
from gpu_unsup.kernels.csr_products import csr_multiplier
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.take import take_rows

_MOST_SOLVED = 32  # Connected components. Smaller ones keep the shape that the guide gives them.
_LARGEST_DENSE = 200
_MOST_EDGES_ON_HOST = 50_000  # A pass over so few takes less time than its calls to a GPU.
_TOLERANCE = 1e-3
_PASSES_OF_ONE_COLUMN = 35  # Wider blocks learn more in a pass, and pay more for it.
_BUDGET = 2e9  # In multiply-adds. It buys small graphs more passes.
_RADIUS = 8.0  # Root mean square, near a finished layout's: the whole is slow to grow or shrink.
_SHARE_OF_GUIDE = 0.4
_JITTER = 1e-4
_BULK, _REACH = 0.9, 1.5  # A point is far beyond so many times the radius that holds this share.
_SAMPLE_POINTS = 4096  # That radius and the middle come from so many.


@single_threaded_blas()
def principal_coordinates(rows: Rows, c: int, n_sampled: int) -> Array:
    """Along the principal axes of about so many rows. Axes that the rows lack give zeros."""
    (n, d), device, sample = rows.shape, rows.device, rows
    if n > n_sampled:
        chosen = np.random.default_rng(0).choice(n, n_sampled, replace=False)
        sample = take_rows(rows, device.put(np.sort(chosen)))
    moments, count = checked_moments(sample), min(c, d, sample.shape[0])
    axes = principal_axes(sample, moments, Request(count, is_single=True, tol=_TOLERANCE))
    xp, coordinates = device.xp, device.full((c, n), 0, device.xp.float64)
    coordinates[:count, :] = xp.astype(project(rows, moments.mean, axes.directions), xp.float64).T
    return _standardised(coordinates, device)


def spectral_start(graph: Csr, guide: Array, device: Device) -> Array:
    """Laplacian eigenmaps of a symmetric graph, for each connected component by itself.

    `guide` has rough coordinates for the vertices. They say where each component lies.
    """
    xp, (c, n) = device.xp, guide.shape
    count, labels = components_of(graph, device)
    if count == 1:
        return _eigenmap(graph, guide, _BUDGET, device)

    order = xp.astype(xp.argsort(labels, stable=True), xp.int32)
    places = xp.astype(xp.argsort(order, stable=False), xp.int32)
    labels, guide = xp.take(labels, order), xp.take(guide, order, axis=1)
    own = xp.arange(n + 1, dtype=xp.int32, device=device.handle)
    starts = xp.astype(xp.searchsorted(labels, own[: count + 1]), xp.int64)
    members = Csr(device.full(n, 1, xp.float32), own[:n], starts, (count, n))
    add_up, bounds = csr_multiplier(members, device), device.read(starts)
    sizes = np.diff(bounds)

    def for_each_member(values: np.ndarray) -> Array:
        return xp.take(device.put(values.T), labels, axis=1)

    centers = device.read(add_up(guide.T)) / sizes[:, None]
    shapes = guide - for_each_member(centers)
    largest = np.argsort(-sizes, kind="stable")[:_MOST_SOLVED]
    for first, stop in np.c_[bounds[largest], bounds[largest + 1]].tolist():
        part = among(graph, order[first:stop], places, device)
        part = part._replace(indices=part.indices - first)
        shape = _eigenmap(part, shapes[:, first:stop], _BUDGET * (stop - first) / n, device)
        shapes[:, first:stop] = _standardised(shape, device)
    spreads = np.sqrt(device.read(add_up(_squares(shapes, device)[:, None]))[:, 0] / sizes)
    radii = (sizes / n) ** (1 / max(c, 2))
    shapes *= for_each_member((radii / np.where(spreads > 0, spreads, 1))[:, None])
    return xp.take(shapes + for_each_member(_apart(centers, radii, largest)), places, axis=1)


def _apart(centers: np.ndarray, radii: np.ndarray, largest: np.ndarray) -> np.ndarray:
    """Centres on the scale of the radii, of which the `largest` leave each other room."""
    centers = centers - centers.mean(axis=0)
    centers /= np.abs(centers).max() or 1.0
    nudges = np.random.default_rng(0).normal(0, 1e-3, (len(largest), centers.shape[1]))
    own, room = centers[largest] + nudges, 1.5 * (radii[largest, None] + radii[largest])
    for _ in range(50):
        distances = np.maximum(cdist(own, own), 1e-9)
        overlaps = np.maximum(room - distances, 0) / distances
        own += 0.25 * (overlaps[:, :, None] * (own[:, None] - own)).sum(axis=1)
    centers[largest] = own
    return centers


@single_threaded_blas()
def _eigenmap(graph: Csr, guide: Array, budget: float, device: Device) -> Array:
    """The leading eigenvectors but the first of a connected graph's normalised adjacency."""
    (c, n), n_edges = guide.shape, graph.data.shape[0]
    if n <= c + 1:
        return guide
    is_dense = n <= max(_LARGEST_DENSE, 4 * (c + 1))
    if n_edges > _MOST_EDGES_ON_HOST and not is_dense:
        return _searched(csr_multiplier(graph, device), n_edges, guide, budget, device)
    weights, columns, offsets, _ = map_arrays(device.read, graph)
    matrix = csr_array((weights.astype(np.float64), columns, offsets), graph.shape)
    if not is_dense:
        return device.put(_searched(matrix.dot, n_edges, device.read(guide), budget, CPU))
    roots = np.sqrt(matrix.sum(axis=1))
    vectors = np.linalg.eigh(matrix.toarray() / roots / roots[:, None])[1]
    return device.put(vectors.T[-2 : -2 - c : -1])


def _searched(
    multiply: Callable[[Array], Array], n_edges: int, guide: Array, budget: float, device: Device
) -> Array:
    xp, n, width = device.xp, guide.shape[1], guide.shape[0] + 1
    ones = device.full((1, n), 1, xp.float64)
    scales = 1 / xp.sqrt(multiply(ones.T))
    problem = Problem(
        lambda columns: scales * multiply(scales * columns),
        *(n, width, 30.0 * n_edges, device, xp.float32, _TOLERANCE),
    )
    # A long, thin graph would take thousands of passes. Cut short, they leave a smoothed guide.
    passes = max(round(_PASSES_OF_ONE_COLUMN / width**0.5), problem.passes_within(budget, width))
    noise = device.put(0.1 * np.random.default_rng(0).standard_normal(guide.shape, np.float32))
    size = float(device.read(xp.mean(guide * guide))) ** 0.5 or 1.0
    first = xp.astype(xp.concat([ones, guide / size + noise]) / scales.T, xp.float32)
    vectors = largest_eigenpairs(problem, width, passes, start=first.T).vectors
    return xp.astype(vectors[1:, :], xp.float64)


@single_threaded_blas()
def thickened(points: Array, guide: Array, device: Device) -> Array:
    """With a little of the guide added. Eigenmaps flatten clusters, which then unfold twisted."""
    points, guide = _standardised(points, device), _standardised(guide, device)
    left, _, right = np.linalg.svd(device.read(points @ guide.T))  # Procrustes' rotation
    return points + device.put(_SHARE_OF_GUIDE * left @ right) @ guide


def spread_out(points: Array, rng: np.random.RandomState, device: Device) -> Array:
    """Float32 positions, one to a line, about the origin and on the descent's scale. All differ."""
    jitter = device.put(rng.uniform(-_JITTER, _JITTER, points.shape))
    points = device.xp.astype(_RADIUS * _standardised(points, device) + jitter, device.xp.float32)
    return device.adopt(points.T)


def _squares(points: Array, device: Device) -> Array:
    return device.xp.sum(points * points, axis=0)


def _standardised(points: Array, device: Device) -> Array:
    """About the origin, with a root mean square of 1, and with far points drawn in.

    An outlier, or an eigenvector that lies on a few rows, would set the scale. And as pulls fade
    with distance, a point that starts far out stays there.
    """
    xp, n = device.xp, points.shape[1]
    points = points / (float(device.read(xp.max(xp.abs(points)))) or 1.0)
    chosen = np.random.default_rng(0).choice(n, min(n, _SAMPLE_POINTS), replace=False)
    some = device.read(xp.take(points, device.put(chosen), axis=1))
    middle = np.median(some, axis=1, keepdims=True)
    points -= device.put(middle)
    if limit := _REACH * float(np.quantile(np.linalg.norm(some - middle, axis=0), _BULK)):
        shares = limit / xp.maximum(xp.sqrt(_squares(points, device)), limit)
        points *= shares * (1.5 - 0.5 * shares)  # In order, and within 1.5 limits.
    points -= xp.mean(points, axis=1, keepdims=True)
    return points / (float(device.read(xp.mean(_squares(points, device)))) ** 0.5 or 1.0)
