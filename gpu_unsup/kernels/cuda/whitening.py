"""Squared whitened distances for a batch of rows, laid out as whitening.cu describes."""

from gpu_unsup._core.blocks import ceil_div, round_up
from gpu_unsup._core.device import Array
from gpu_unsup.kernels.cuda.catalog import PANEL, THREAD_BYTES, WARP
from gpu_unsup.kernels.cuda.launching import Launcher, threads_for, warps_for
from gpu_unsup.kernels.mixture import Gaussians, Structure

# A batch has fewer rows the wider they are. A warp for every so many columns makes up for that.
_COLUMNS_PER_WARP = 32


def count_parts(k: int, d: int, structure: Structure) -> int:
    """Among how many warps the columns of one distance are dealt out."""
    warps = k if structure == "full" else ceil_div(k, PANEL)
    return ceil_div(d, _COLUMNS_PER_WARP * warps)


def tile_rows(launch: Launcher) -> int:
    """The rows that a warp takes. A batch's pitch is a multiple of this."""
    return WARP * THREAD_BYTES // launch.itemsize


class Whitening:
    """One mixture's parameters, packed in the working dtype."""

    def __init__(self, launch: Launcher, gaussians: Gaussians, structure: Structure) -> None:
        means, factors, _ = gaussians
        self._launch, (self._k, self._d) = launch, means.shape
        self._structure, self.parts = structure, count_parts(self._k, self._d, structure)
        if structure != "diag":
            self._panels = self._pack_panels(means if structure == "full" else None, factors)
        if structure != "full":
            self._scales = self._pack_scales(means, factors)

    def measure(self, columns: Array, n: int, spare: Array | None, distances: Array) -> None:
        """Fill `distances` for n transposed rows. Tied ones need `spare`, as large as `columns`."""
        launch, k, d, parts = self._launch, self._k, self._d, self.parts
        tiles, sizes = ceil_div(n, tile_rows(launch)), (n, d, columns.shape[1])
        steps_per_column = THREAD_BYTES // launch.itemsize * PANEL
        triangle_steps = steps_per_column * ceil_div(d, PANEL) * (d + PANEL) // 4

        if self._structure == "full":
            grid = warps_for(tiles * k * parts), ceil_div(triangle_steps, parts)
            inputs = columns, *sizes, self._panels, k, parts
            launch.in_turns("measure_whitened", *grid, *inputs, distances)
            return
        if self._structure == "tied":
            own_parts = count_parts(1, d, "full")
            grid = warps_for(tiles * own_parts), ceil_div(triangle_steps, own_parts)
            launch.in_turns("whiten_rows", *grid, columns, *sizes, self._panels, own_parts, spare)
            columns = spare
        grid = warps_for(tiles * ceil_div(k, PANEL) * parts), steps_per_column * ceil_div(d, parts)
        launch.in_turns("measure_scaled", *grid, columns, *sizes, self._scales, k, parts, distances)

    def _pack_panels(self, means: Array | None, factors: Array) -> Array:
        m, d, n_panels = factors.shape[0], self._d, ceil_div(self._d, PANEL)
        panels = self._launch.empty((m, n_panels + PANEL * n_panels * (n_panels + 1) // 2, PANEL))
        grid = threads_for(m * n_panels * PANEL), self._launch.float64_steps(d)
        self._launch.in_turns("pack_panels", *grid, means, factors, m, d, panels)
        return panels

    def _pack_scales(self, means: Array, factors: Array) -> Array:
        k, d = means.shape
        scales = self._launch.empty((ceil_div(k, PANEL), d, 2, PANEL))
        steps, given = (1, (factors, None)) if self._structure == "diag" else (d, (None, factors))
        grid = threads_for(round_up(k, PANEL) * d), self._launch.float64_steps(steps)
        self._launch.in_turns("pack_scales", *grid, means, *given, k, d, scales)
        return scales
