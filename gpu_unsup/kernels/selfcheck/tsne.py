"""t-SNE's forces, its mesh and its step, which all work in float32."""

import numpy as np

from gpu_unsup._core.matrix import Csr
from gpu_unsup.kernels import forces
from gpu_unsup.kernels.boxes import Grid, cells_of, sorted_by_cell
from gpu_unsup.kernels.mesh import Mesh, Reading, convolver, sample
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.selfcheck import Results

WIDTHS = {"float32": (2,), "float64": (2,), "csr float32": (2,), "csr float64": (2,)}
BUILDS_ON = ("affinities", "columns")


def results(rows: Rows, X: np.ndarray) -> Results:
    device, xp, n = rows.device, rows.device.xp, 37
    points, mesh = device.put(4 * X[:n] - 6), Mesh((12, 14), 0.5)
    similarity = 1 / (1 + np.add.outer(np.arange(17) ** 2, np.arange(9) ** 2) / 4)
    nodes = convolver(device.put(similarity), mesh, device)(points)
    field = sample(nodes, mesh, points, Reading(1.0, -0.5, 0.3), device)
    axes, places = np.array([[1, 2], [1, 2]], np.float32), np.array([[1, 3, 5], [1, 3, 1]])
    homes = cells_of(points, Grid(device.put(axes), device.put(places), 25), device)
    runs = device.put(np.array([[-6, -3], [-1, 2], [4, 7]]))
    cells = forces.Cells(*sorted_by_cell(points, homes, 25, device), runs)
    forces.with_near_field(field, cells, None, homes, (4.0, 0.2, 0.04, 0.008, 0.0016), device)
    yield "potentials", field.potentials
    yield "pushes", field.pushes

    edges = X[: 9 * n, 0].copy(), np.arange(9 * n, dtype=np.int32) % n, 9 * np.arange(n + 1)
    weights, columns, offsets = map(device.put, edges)
    graph = Csr(weights, columns, offsets, (n, n))
    yield "mismatches", forces.mismatch(graph, points, device)
    pulls, pace = forces.attraction(graph, points, points, device), forces.Pace(2.0, 0.5, 0.1)
    motion = forces.Motion(points, xp.ones_like(points), xp.ones_like(points))
    forces.step(motion, pulls, field, pace, device, is_joint=True)
    yield "points after a step", points
