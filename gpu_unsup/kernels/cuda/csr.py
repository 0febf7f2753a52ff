"""The bodies that add CSR rows into dense ones."""

from gpu_unsup._core.blocks import ceil_div, row_blocks
from gpu_unsup._core.device import Array, Device
from gpu_unsup._core.matrix import Csr
from gpu_unsup.kernels.cuda.catalog import WARP
from gpu_unsup.kernels.cuda.launching import Launcher, warps_for
from gpu_unsup.kernels.cuda.means import SortedMeans
from gpu_unsup.kernels.rows import Rows

# A warp adds a CSR row 32 values at a time, each a round trip to memory of about a microsecond.
CSR_TRIPS_PER_LAUNCH = 2**16


def csr_dense_rows(matrix: Csr, indices: Array, device: Device) -> Array:
    count, d = indices.shape[0], matrix.shape[1]
    dense = device.full((count, d), 0.0, device.xp.float64)
    Launcher(device, matrix.dtype)("scatter_csr", count, *matrix[:3], indices, d, dense)
    return dense


class CsrClusterMeans(SortedMeans):
    def __init__(self, rows: Rows, n_clusters: int) -> None:
        n, d = rows.shape
        per_row = max(1, rows.values.data.size // n)
        # A segment's dense sums should cost no more than a few times its stored values.
        super().__init__(rows, n_clusters, max(WARP, d // (8 * per_row)))
        rows_per_launch = CSR_TRIPS_PER_LAUNCH // ceil_div(per_row, WARP)
        self._spans = row_blocks(min(n, self._segment_rows), rows_per_launch)

    def _sum_segments(self, *segments: object) -> None:
        rows, blocks = self._rows, warps_for(self._most_segments)
        inputs = *rows.values[:3], rows.shape[1], rows.weights
        self._partials[...] = 0.0
        for start, stop in self._spans:
            self._launch("sum_csr_segments", blocks, *inputs, start, stop, *segments)
