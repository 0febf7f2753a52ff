"""Everything that follows a PCA fit. It goes by the fitted attributes, which users may edit."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpu_unsup._algorithms.pca.likelihood import Gaussian, log_densities
from gpu_unsup._algorithms.pca.projection import project, restore
from gpu_unsup._core.blas import single_threaded_blas
from gpu_unsup._core.device import CPU
from gpu_unsup._core.estimator import Estimator, is_rounding_of
from gpu_unsup._core.intake import Table, counted, take_in, to_host
from gpu_unsup._core.output import recipient_for
from gpu_unsup.kernels.dense import densified
from gpu_unsup.kernels.parts import Data, added, fold, per_row
from gpu_unsup.kernels.placing import measured
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.sourcing import placed_in_parts


def _restored(mean: np.ndarray, directions: np.ndarray, rows: Rows) -> Any:
    return restore(densified(measured(rows), "PCA.inverse_transform"), mean, directions)


def _log_likelihood(model: Gaussian, rows: Rows) -> float:
    return float(rows.device.read(rows.device.xp.sum(log_densities(rows, model))))


class FittedPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    _takes_parts = _takes_columns = True
    whiten: bool
    device: str | None
    components_: Any
    noise_variance_: float

    def transform(self, X: Any) -> Any:
        """Each row's coordinates along the components, of shape (n_samples, n_components_)."""
        table = self._take_in_new(X)
        with self._placed(table, self._n_features_out, result_width=self._n_features_out) as rows:
            return self._project(table, rows)

    def inverse_transform(self, X: Any) -> Any:
        """The points of the original space that have these coordinates."""
        check_is_fitted(self)
        table, directions = take_in(X, in_parts=True), self._read("components_")
        if table.shape[1] != len(directions):
            raise ValueError(
                f"X has {table.shape[1]} columns, but the model has {len(directions)} components. "
                "inverse_transform takes what transform returns."
            )
        if self.whiten:
            directions = directions * np.sqrt(self._read("explained_variance_"))[:, None]
        restored, d = partial(_restored, self._read("mean_"), directions), directions.shape[1]
        with self._placed(table, d, result_width=d) as rows:
            return per_row(rows, restored, table.recipient, table.dtype, d)

    def score_samples(self, X: Any) -> Any:
        """Each row's log-likelihood under the probabilistic PCA model of Tipping and Bishop."""
        table = self._take_in_new(X)
        with self._placed(table, 2 * self._n_features_out) as rows:
            densities = partial(log_densities, model=self._gaussian(table))
            return per_row(rows, densities, table.recipient, table.dtype)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
        table = counted(self._take_in_new(X))
        with self._placed(table, 2 * self._n_features_out) as rows:
            return (
                fold(rows, partial(_log_likelihood, self._gaussian(table)), added) / rows.shape[0]
            )

    def get_covariance(self) -> Any:
        """The model's covariance: the components' variances, and `noise_variance_` elsewhere."""
        with single_threaded_blas():
            return self._like_components(self._gaussian().covariance())

    def get_precision(self) -> Any:
        """The inverse of `get_covariance()`."""
        with single_threaded_blas():
            return self._like_components(self._gaussian().precision())

    @contextmanager
    def _placed(self, table: Table, work: int, **options: Any) -> Iterator[Data]:
        options |= {"operations_per_value": work, "family": "columns"}
        placing = placed_in_parts(table, self.device, **options)
        with placing as rows, single_threaded_blas():
            yield rows

    def _read(self, name: str) -> np.ndarray:
        """An attribute as host float64: as it was before rounding, if it is still that."""
        reported = np.asarray(to_host(getattr(self, name)))
        kept = getattr(self, "_unrounded", {}).get(name)
        if kept is not None and is_rounding_of(kept, reported):
            return kept
        return reported.astype(np.float64, copy=False)

    def _read_axes(self, table: Table | None) -> tuple[np.ndarray, np.ndarray]:
        mean, directions = self._read("mean_"), self._read("components_")
        if table is not None:
            self._check_width(np.atleast_2d(mean), table, "mean_")
            self._check_width(directions, table, "components_")
        return mean, directions

    def _project(self, table: Table, rows: Data) -> Any:
        mean, directions = self._read_axes(table)
        variances = self._read("explained_variance_")
        if self.whiten:  # A component of no variance gives zeros.
            spreads = np.sqrt(variances)
            directions = directions / np.where(spreads > 0, spreads, np.inf)[:, None]
        scores = partial(project, mean=mean, directions=directions, variances=variances)
        return per_row(rows, scores, table.recipient, table.dtype, len(directions))

    def _gaussian(self, table: Table | None = None) -> Gaussian:
        check_is_fitted(self)
        noise = float(self.noise_variance_)
        variances = np.maximum(self._read("explained_variance_"), noise)
        return Gaussian(*self._read_axes(table), variances, noise)

    def _like_components(self, matrix: np.ndarray) -> Any:
        dtype = np.asarray(to_host(self.components_[:0, :])).dtype
        return recipient_for(self.components_).deliver(matrix, CPU, dtype)

    @property
    def _n_features_out(self) -> int:
        return self.components_.shape[0]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
