"""CPU bodies: Numba kernels over row blocks, on one thread pool."""

from gpu_unsup.kernels.cpu.csr import CsrClusterMeans, csr_dense_rows
from gpu_unsup.kernels.cpu.csr_distances import CsrDistances, csr_sq_distances_to_assigned
from gpu_unsup.kernels.cpu.distances import distances_to_all, sq_distances_to_assigned
from gpu_unsup.kernels.cpu.factors import precision_factors
from gpu_unsup.kernels.cpu.magnitude import largest_magnitude
from gpu_unsup.kernels.cpu.means import ClusterMeans
from gpu_unsup.kernels.cpu.mixture import MixturePasses
from gpu_unsup.kernels.cpu.nearest import NearestCenters
from gpu_unsup.kernels.cpu.seeding import SeedSearch

__all__ = [
    "ClusterMeans",
    "CsrClusterMeans",
    "CsrDistances",
    "MixturePasses",
    "NearestCenters",
    "SeedSearch",
    "csr_dense_rows",
    "csr_sq_distances_to_assigned",
    "distances_to_all",
    "largest_magnitude",
    "precision_factors",
    "sq_distances_to_assigned",
]
