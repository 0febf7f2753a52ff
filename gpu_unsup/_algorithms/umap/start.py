"""Where the descent starts. Coordinates are float64 on the host; only the products are not."""

import numpy as np
from scipy.linalg import orthogonal_procrustes
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from gpu_unsup._algorithms.eigen import Problem, largest_eigenpairs
from gpu_unsup._algorithms.pca.axes import Request, checked_moments, principal_axes
from gpu_unsup._algorithms.pca.projection import project
from gpu_unsup._algorithms.umap.graph import on_device
from gpu_unsup._core.blas import single_threaded_blas
from gpu_unsup._core.device import Device
from gpu_unsup.kernels.csr_products import csr_multiplier
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.take import take_rows

_MOST_SOLVED = 32  # Connected components. Smaller ones keep the shape that the guide gives them.
_LARGEST_DENSE = 200
_TOLERANCE = 1e-3
_PASSES_OF_ONE_COLUMN = 35  # Wider blocks learn more in a pass, and pay more for it.
_BUDGET = 2e9  # In multiply-adds. It buys small graphs more passes.
_RADIUS = 8.0  # Root mean square, near a finished layout's: the whole is slow to grow or shrink.
_SHARE_OF_GUIDE = 0.4
_JITTER = 1e-4
_BULK, _REACH = 0.9, 1.5  # A point is far beyond so many times the radius that holds this share.


@single_threaded_blas()
def principal_coordinates(rows: Rows, c: int, n_sampled: int) -> np.ndarray:
    """Along the principal axes of about so many rows. Axes that the rows lack give zeros."""
    (n, d), device, sample = rows.shape, rows.device, rows
    if n > n_sampled:
        chosen = np.random.default_rng(0).choice(n, n_sampled, replace=False)
        sample = take_rows(rows, device.put(np.sort(chosen)))
    moments, count = checked_moments(sample), min(c, d, sample.shape[0])
    axes = principal_axes(sample, moments, Request(count, is_single=True, tol=_TOLERANCE))
    coordinates = np.zeros((n, c))
    coordinates[:, :count] = device.read(project(rows, moments.mean, axes.directions))
    return _standardised(coordinates)


def spectral_start(graph: csr_array, guide: np.ndarray, device: Device) -> np.ndarray:
    """Laplacian eigenmaps of a symmetric graph, for each connected component by itself.

    `guide` has rough coordinates for the vertices. They say where each component lies.
    """
    n, c = guide.shape
    # In a symmetric graph the strong components are all there are, and need no transpose.
    count, labels = connected_components(graph, connection="strong")
    if count == 1:
        return _eigenmap(graph, guide, device)

    sizes = np.bincount(labels)
    centers = np.stack([np.bincount(labels, column) for column in guide.T], 1) / sizes[:, None]
    shapes = guide - centers[labels]
    largest = np.argsort(-sizes, kind="stable")[:_MOST_SOLVED]
    for component in largest:
        members = np.flatnonzero(labels == component)
        shape = _eigenmap(graph[members][:, members], shapes[members], device)
        shapes[members] = _standardised(shape)
    spreads = np.sqrt(np.bincount(labels, np.vecdot(shapes, shapes)) / sizes)
    radii = (sizes / n) ** (1 / max(c, 2))
    shapes *= (radii / np.where(spreads > 0, spreads, 1))[labels, None]
    return shapes + _apart(centers, radii, largest)[labels]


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
def _eigenmap(graph: csr_array, guide: np.ndarray, device: Device) -> np.ndarray:
    """The leading eigenvectors but the first of a connected graph's normalised adjacency."""
    n, c = guide.shape
    if n <= c + 1:
        return guide
    roots = np.sqrt(graph.sum(axis=1, dtype=np.float64))
    width = c + 1
    if n <= max(_LARGEST_DENSE, 4 * width):
        return np.linalg.eigh(graph.toarray() / roots / roots[:, None])[1][:, -2 : -2 - c : -1]

    multiply = csr_multiplier(on_device(graph, device), device)
    scales = device.put(1 / roots[:, None])
    problem = Problem(
        lambda columns: scales * multiply(scales * columns),
        *(n, width, 30.0 * graph.nnz, device, device.xp.float32, _TOLERANCE),
    )
    # A long, thin graph would take thousands of passes. Cut short, they leave a smoothed guide.
    passes = max(round(_PASSES_OF_ONE_COLUMN / width**0.5), problem.passes_within(_BUDGET, width))
    noise = np.random.default_rng(0).normal(0, 0.1, guide.shape)
    first = np.column_stack([np.ones(n), guide / (guide.std() or 1.0) + noise]) * roots[:, None]
    start = device.put(first.astype(np.float32))
    vectors = largest_eigenpairs(problem, width, passes, start=start).vectors
    return device.read(vectors)[1:].T.astype(np.float64)


@single_threaded_blas()
def thickened(points: np.ndarray, guide: np.ndarray) -> np.ndarray:
    """With a little of the guide added. Eigenmaps flatten clusters, which then unfold twisted."""
    points, guide = _standardised(points), _standardised(guide)
    return points + _SHARE_OF_GUIDE * guide @ orthogonal_procrustes(guide, points)[0]


def spread_out(points: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
    """As float32 about the origin, on the descent's scale, with no two points equal."""
    jitter = rng.uniform(-_JITTER, _JITTER, points.shape)
    return (_RADIUS * _standardised(points) + jitter).astype(np.float32)


def _standardised(points: np.ndarray) -> np.ndarray:
    """About the origin, with a root mean square of 1, and with far points drawn in.

    An outlier, or an eigenvector that lies on a few rows, would set the scale. And as pulls fade
    with distance, a point that starts far out stays there.
    """
    points = points / (np.abs(points).max() or 1.0)
    points -= np.median(points, axis=0)
    radii = np.sqrt(np.vecdot(points, points))
    if limit := _REACH * np.quantile(radii, _BULK):
        is_far = radii > limit
        shares = limit / radii[is_far, None]
        points[is_far] *= shares * (1.5 - 0.5 * shares)  # In order, and within 1.5 limits.
    points -= points.mean(axis=0)
    return points / (np.sqrt(np.vecdot(points, points).mean()) or 1.0)
