"""The CUDA bodies: host code here, kernels in the `.cu` files. docs/cuda.md describes them."""

from gpu_unsup.kernels.cuda.csr import csr_dense_rows
from gpu_unsup.kernels.cuda.csr_distances import CsrDistances, csr_sq_distances_to_assigned
from gpu_unsup.kernels.cuda.distances import distances_to_all, sq_distances_to_assigned
from gpu_unsup.kernels.cuda.factors import precision_factors
from gpu_unsup.kernels.cuda.magnitude import largest_magnitude
from gpu_unsup.kernels.cuda.means import ClusterMeans, CsrClusterMeans
from gpu_unsup.kernels.cuda.mixture import MixturePasses
from gpu_unsup.kernels.cuda.nearest import NearestCenters
from gpu_unsup.kernels.cuda.seeding import SeedSearch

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
