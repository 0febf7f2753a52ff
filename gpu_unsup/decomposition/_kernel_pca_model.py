"""Everything that follows a KernelPCA fit."""

import math
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from gpu_unsup._algorithms.distances.tuned import as_float64
from gpu_unsup._algorithms.kernel_pca import embedding
from gpu_unsup._algorithms.kernel_pca.matrices import Kernel, check_finite
from gpu_unsup._algorithms.kernel_pca.sparse import is_best_left_sparse
from gpu_unsup._core import cuda, jobs
from gpu_unsup._core.device import CPU, Array, move
from gpu_unsup._core.estimator import Estimator
from gpu_unsup._core.intake import Table, take_in
from gpu_unsup.kernels.gram import Formula
from gpu_unsup.kernels.placing import placed
from gpu_unsup.kernels.rows import Rows

LINEAR = ("linear", "cosine")


class FittedKernelPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    kernel: Any
    n_jobs: int | None
    device: str | None
    eigenvalues_: Any
    X_fit_: Any
    X_transformed_fit_: Any
    _kernel: Kernel | str
    _weights: Array
    _offset: Array
    _dual: Array
    _needs_float64: bool

    def transform(self, X: Any) -> Any:
        """New rows' coordinates. Under "precomputed", `X` is their kernel with the fitted rows."""
        table, kernel = self._take_in_new(X), self._kernel
        work = self._n_features_out if self._kernel in (*LINEAR, None) else self.X_fit_.shape[0]
        with jobs.limited_to(self.n_jobs), self._placed(table, self.device, work) as rows:
            weights, offset = (_beside(array, rows) for array in (self._weights, self._offset))
            if isinstance(kernel, str):
                return delivered(embedding.embed_linear(kernel, rows, weights, offset), rows, table)
            fitted = rows if kernel is None else self._rows_beside(self.X_fit_, rows)
            if isinstance(kernel, Formula) and (self._needs_float64 or rows.dtype != fitted.dtype):
                rows, fitted = as_float64(rows), as_float64(fitted)
            return delivered(embedding.embed(kernel, rows, fitted, weights, offset), rows, table)

    def inverse_transform(self, X: Any) -> Any:
        """Rows that would have about these coordinates, by the regression learnt in `fit`."""
        if not hasattr(self, "dual_coef_"):
            raise NotFittedError(
                "inverse_transform needs a model that was fitted with fit_inverse_transform=True."
            )
        table = take_in(X)
        if table.shape[1] != self._n_features_out:
            raise ValueError(
                f"X has {table.shape[1]} columns, but the model has {self._n_features_out} "
                "components. Give inverse_transform what transform returns."
            )
        work = math.prod(self.X_fit_.shape)
        with jobs.limited_to(self.n_jobs), self._placed(table, self.device, work) as rows:
            embedded = self._rows_beside(self.X_transformed_fit_, rows)
            found = embedding.preimage(self._kernel, rows, embedded, _beside(self._dual, rows))
            return delivered(found, rows, table)

    def _placed(
        self, table: Table, option: str | None, work: float
    ) -> AbstractContextManager[Rows]:
        family, dense_for = "kernel_pca", None if self._kernel in LINEAR else "KernelPCA"
        if isinstance(self._kernel, Formula) and is_best_left_sparse(table.values):
            family, dense_for = "distances" if self._kernel.name == "rbf" else family, None
        return placed(table, option, operations_per_value=work, family=family, dense_for=dense_for)

    def _rows_beside(self, fitted: Any, rows: Rows) -> Rows:
        with self._placed(take_in(fitted), rows.device.name, 0) as placed_rows:
            return placed_rows

    @property
    def _n_features_out(self) -> int:
        return self.eigenvalues_.shape[0]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags


def _beside(array: Array, rows: Rows) -> Array:
    """A kept array, from wherever it lies, on the device of `rows`."""
    return move(array, cuda.gpu_holding(array) or CPU, rows.device)


def delivered(values: Array, rows: Rows, table: Table) -> Any:
    xp = rows.device.xp
    with np.errstate(over="ignore"):
        values = xp.astype(values, getattr(xp, table.dtype.name), copy=False)
    check_finite(values, rows.device)
    return table.recipient.deliver(values, rows.device)
