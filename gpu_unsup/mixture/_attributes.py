"""Reading a mixture back from fitted attributes, which users may edit or set by hand."""

from typing import Any

import numpy as np

from gpu_unsup._core.blas import single_threaded_blas
from gpu_unsup._core.estimator import is_rounding_of
from gpu_unsup._core.intake import to_host
from gpu_unsup.kernels.maximising import Mixture
from gpu_unsup.mixture import _shapes

NAMES = ("weights_", "means_", "covariances_", "precisions_cholesky_")  # As in `Mixture`.


class Attributes:
    """Host float64 parameters: those kept from the fit, wherever an attribute still agrees."""

    def __init__(self, model: Any, k: int | None = None) -> None:
        self._model, self._kept = model, getattr(model, "_unrounded", {})
        n_means, self._d = np.shape(model.means_)
        self._k, self.is_edited = k or n_means, False
        self.weights = self._read("weights_", (self._k,))
        self.means = self._read("means_", (self._k, self._d))

    def covariances(self) -> np.ndarray:
        return self._read_matrices("covariances_")

    def mixture(self) -> Mixture:
        """As in scikit-learn, the precision factors count and not the covariances."""
        factors = self._read_matrices("precisions_cholesky_")
        if not self.is_edited:
            covariances = self._from_public(self._kept["covariances_"])
            return Mixture(self.weights, self.means, covariances, factors)
        # The kernels need upper triangles, and a factor made by hand is usually a lower one.
        with single_threaded_blas():
            precisions = factors * abs(factors) if factors.ndim == 2 else factors @ factors.mT
            return Mixture(self.weights, self.means, *_shapes.from_precisions(precisions, NAMES[3]))

    def _read_matrices(self, name: str) -> np.ndarray:
        shape = _shapes.public_shape(self._model.covariance_type, self._k, self._d)
        return self._from_public(self._read(name, shape))

    def _from_public(self, matrices: np.ndarray) -> np.ndarray:
        return _shapes.from_public(matrices, self._model.covariance_type, self._d)

    def _read(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        reported, kept = np.asarray(to_host(getattr(self._model, name))), self._kept.get(name)
        if kept is not None and kept.shape == shape and is_rounding_of(kept, reported):
            return kept
        self.is_edited = True
        return _shapes.host_parameter(reported, name, shape).astype(np.float64)
