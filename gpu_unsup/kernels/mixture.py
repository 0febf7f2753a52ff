"""Rows under a mixture of Gaussians: densities, responsibilities and sufficient statistics."""

from typing import Literal, NamedTuple, Protocol, TypeAlias

from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.bodies import bodies_for
from gpu_unsup.kernels.rows import Rows

# Spherical covariances are diagonal ones here.
Structure: TypeAlias = Literal["full", "tied", "diag"]
Output: TypeAlias = Literal["log_densities", "labels", "responsibilities"]

# Squared whitened distances are capped at this, by working dtype, so that no NaN can arise.
LARGEST_DISTANCE = {"float32": 1e37, "float64": 1e300}


class Gaussians(NamedTuple):
    """Float64 arrays. A row's log-joint with component j is `heights[j] - distance / 2`, where
    distance is `|(row - means[j]) @ factors[j]|^2`.
    """

    means: Array  # (k, d)
    # full: (k, d, d), upper triangular; tied: (1, d, d); diag: the diagonals, (k, d).
    factors: Array
    heights: Array  # (k,). For a component without weight, -LARGEST_DISTANCE["float64"].


class Moments(NamedTuple):
    """New float64 sums over rows of r = row weight * responsibility, with gap = row - about[j].

    Moments about the same points merge by addition.
    """

    counts: Array  # (k,): r
    first: Array  # (k, d): r * gap
    # r * outer(gap, gap). full: (k, d, d), exactly symmetric; tied: the sum of those over the
    # components, (1, d, d); diag: their diagonals, (k, d).
    second: Array


class MixturePasses(Protocol):
    """Passes over dense rows. None stores n x k, unless that is its result, or n x k x d.

    Arithmetic per row and component is in the working dtype. Whitening may be done as
    `row @ factor - mean @ factor`: for float32, the caller sees to it that this neither cancels
    nor overflows. A sum over rows takes a few hundred terms in turn at most in the working dtype,
    and goes on in float64. Row weights are at most 2**31 and average 1.
    """

    def expect(self, gaussians: Gaussians, about: Array, cutoffs: Array) -> tuple[Moments, Array]:
        """The moments under the mixture's responsibilities, and the weighted sum of the rows'
        log-densities as float64 of shape (1,).

        `about` is float64 of shape (k, d), with values that the working dtype holds exactly.
        A pair may be left out of the moments if responsibility * (1 + distance) < cutoffs[j];
        `cutoffs` is float64 of shape (k,). A component with no responsibility gets zeros.
        """

    def weigh(self, start: int, responsibilities: Array, about: Array) -> Moments:
        """The moments of m rows from `start`, under float64 responsibilities of shape (m, k)."""

    def weigh_labels(self, labels: Array, about: Array) -> Moments:
        """The moments when each row belongs wholly to the component that int32 `labels` names."""

    def evaluate(self, gaussians: Gaussians, output: Output) -> Array:
        """For each row, whatever its weight, one of these:

        - "log_densities": the log-sum-exp of its log-joints, shape (n,), float64;
        - "labels": the component of the largest, the lowest among equals, shape (n,), int64;
        - "responsibilities": their softmax, shape (n, k), in the rows' dtype.
        """


def mixture_passes(rows: Rows, k: int, structure: Structure, *, precise: bool) -> MixturePasses:
    """Prepare for mixtures of `k` components. The working dtype is the rows', or with `precise`
    float64; float32 rows are then widened as they are read, never as a whole.
    """
    return bodies_for(rows.device, "mixture").MixturePasses(rows, k, structure, precise)


def precision_factors(covariances: Array, device: Device, *, regularised: bool = False) -> Array:
    """For symmetric float64 matrices of shape (m, d, d), upper triangular U with `U @ U.T` their
    inverse, a positive diagonal and exact zeros below it.

    A matrix with a Cholesky pivot that is not above `4 * d * eps` of its own diagonal entry may be
    singular to rounding. Its factor is all zeros, and the other matrices are unaffected. Matrices
    that are `regularised` are known not to be singular, so for them one `eps` is enough.
    """
    least_pivot = 2.0**-52 * (1 if regularised else 4 * covariances.shape[1])
    return bodies_for(device, "factors").precision_factors(covariances, least_pivot, device)
