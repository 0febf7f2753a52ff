"""New rows under a fitted mixture."""

from typing import NamedTuple

from gpu_unsup._algorithms.mixture.parameters import structure_of
from gpu_unsup._core.device import Array
from gpu_unsup.kernels.maximising import Mixture, as_gaussians
from gpu_unsup.kernels.mixture import Output, mixture_passes
from gpu_unsup.kernels.placing import checked
from gpu_unsup.kernels.rows import Rows


class Evaluator(NamedTuple):
    """Its methods take unchecked rows. `owner` is named if sparse ones are too many."""

    mixture: Mixture  # On the host.
    covariance_type: str
    float32_limit: float
    owner: str

    def per_row(self, output: Output, rows: Rows) -> Array:
        rows, mixture = checked(rows, self.mixture.means, self.owner), self.mixture
        gaussians = as_gaussians(Mixture(*map(rows.device.put, mixture)), rows.device)
        structure, precise = (
            structure_of(self.covariance_type),
            not self.float32_limit > rows.magnitude,
        )
        passes = mixture_passes(rows, len(mixture.weights), structure, precise=precise)
        return passes.evaluate(gaussians, output)

    def log_likelihood(self, rows: Rows) -> float:
        """The weighted sum of the log-densities."""
        logs = self.per_row("log_densities", rows.unweighted())
        if rows.weights is not None:
            logs *= rows.weights
        return float(rows.device.read(rows.device.xp.sum(logs)))
