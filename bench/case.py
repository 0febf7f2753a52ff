"""What a benchmark case is made of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from bench.targets import Target

OURS = "gpu_unsup"
SKLEARN = "sklearn"


class Settings(NamedTuple):
    fashion_mnist: Path
    max_rows: int | None
    rehearse: bool  # GPU cases run on the CPU, with NumPy in CuPy's place.
    reshape: int = 0  # If not 0, the seed of other shapes and data for the grid.
    device: str = "cpu"  # Ours, in the grid.
    kept_data: Path | None = None  # A folder for data that is slow to load.


class Contestant(NamedTuple):
    name: str
    module: str  # Without it, the contestant is shown as missing.
    prepare: Callable[[Any], Callable[[], Any]]  # From the job to the call that is timed.


@dataclass(frozen=True)
class Case:
    name: str
    load: Callable[[Settings], Any]  # Makes the job: the data and the parameters.
    contestants: Sequence[Contestant]
    loss: Callable[[Any, Any], float]  # Of a job and an answer; may raise `WrongAnswer`.
    best_loss: Callable[[Any], float] | None = None  # Of a job, found without this library.
    tolerance: float = 1e-3  # The share by which a loss may exceed that.
    target: Target | None = None
    # In place of `best_loss`: the loss must be "near" or "below" the first contestant's.
    agrees_with_first: str | None = None
    needs_gpu: bool = False

    def check(self, loss: float, expected: float) -> None:
        excess = abs(loss - expected) if self.agrees_with_first == "near" else loss - expected
        # No better start halves a peer's loss, but an answer of zeros or at another scale may.
        is_too_good = self.agrees_with_first == "below" and loss < expected / 2
        if is_too_good or not excess <= self.tolerance * abs(expected):
            raise WrongAnswer(f"its answer comes to {loss:.6g}, the reference's to {expected:.6g}")


def best_n_jobs(X: Any) -> int | None:
    """For scikit-learn, whose workers take longer to start than a small job does."""
    return -1 if X.shape[0] > 5000 else None


class WrongAnswer(Exception):
    """An answer that its case's check refuses."""


class Missing(Exception):
    """A library or a data set that is not installed."""
