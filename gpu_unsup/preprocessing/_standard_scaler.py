"""The StandardScaler estimator."""

from contextlib import AbstractContextManager
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpu_unsup._algorithms.scaling import ColumnMoments, column_moments, rescaled
from gpu_unsup._core import parameters as allow
from gpu_unsup._core.device import CPU
from gpu_unsup._core.estimator import Estimator
from gpu_unsup._core.intake import Table, to_host, weights_for
from gpu_unsup._core.matrix import Csr
from gpu_unsup.kernels.columns import Affine
from gpu_unsup.kernels.parts import Data, Parts, per_row, place_of
from gpu_unsup.kernels.sourcing import placed_in_parts

_LEAST_SPREAD = np.sqrt(np.finfo(np.float64).tiny)  # Smaller ones vanish when they are squared.


class StandardScaler(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Give each column a mean of 0 and a variance of 1. NaN is ignored in a fit, and stays NaN.

    Parameters
    ----------
    copy : bool, default=True
        Has no effect: `X` is never changed.
    with_mean : bool, default=True
        Subtract the mean. It must be False for sparse rows.
    with_std : bool, default=True
        Divide by the standard deviation.
    device : "auto", "cpu", "cuda", "cuda:N" or None, default=None
        None means the environment variable GPU_UNSUP_DEVICE, or else "auto".

    Attributes
    ----------
    mean_ : float64 array of shape (n_features,), or None if both steps are off
    var_, scale_ : float64 arrays of shape (n_features,), or None without `with_std`
        The variance, and its root. A constant column has a scale of 1.
    n_samples_seen_ : number, or array of shape (n_features,) if NaN makes the columns differ
        The count of values, or the sum of their weights.
    device_ : str
        Where the fit ran: "cpu" or "cuda:N".
    n_features_in_ : int
    feature_names_in_ : array of str
        Only when `X` has string column names.

    Examples
    --------
    >>> from gpu_unsup import StandardScaler
    >>> StandardScaler().fit_transform([[0, 5], [4, 5]]).tolist()
    [[-1.0, 0.0], [1.0, 0.0]]
    """

    _takes_parts = _takes_columns = True
    _rules: ClassVar[allow.Rules] = dict.fromkeys(
        ("copy", "with_mean", "with_std"), (allow.BOOLEAN,)
    )

    def __init__(
        self,
        *,
        copy: bool = True,
        with_mean: bool = True,
        with_std: bool = True,
        device: str | None = None,
    ) -> None:
        self.copy = copy
        self.with_mean = with_mean
        self.with_std = with_std
        self.device = device

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Measure the columns of a dense array, a frame or a sparse matrix; `y` is ignored."""
        return self._fit(X, sample_weight, continues=False)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add rows to those seen so far. The result is that of one fit on them all."""
        return self._fit(X, sample_weight, continues=hasattr(self, "n_samples_seen_"))

    def transform(self, X: Any, copy: bool | None = None) -> Any:
        """Standardised rows, always in a new array. Sparse rows come back as CSR."""
        return self._rescale(X, self._take_in_new(X), inverse=False)

    def inverse_transform(self, X: Any, copy: bool | None = None) -> Any:
        """Standardised rows in their original units."""
        check_is_fitted(self)
        return self._rescale(X, self._take_in(X), inverse=True)

    def _fit(self, X: Any, sample_weight: Any, *, continues: bool) -> Self:
        with self._fitting(X, continues=continues) as table:
            weights = weights_for(table, sample_weight)
            with self._placed(table, weights=weights) as rows:
                moments, self.device_ = column_moments(rows), place_of(rows)
            count_type = np.dtype(np.int64 if weights is None else np.float64)
            if continues:
                seen = np.asarray(to_host(self.n_samples_seen_))
                count_type = np.result_type(count_type, seen)
                weight = np.broadcast_to(seen, table.shape[1])
                known = (self._read(name, 0.0, table) for name in ("mean_", "var_"))
                earlier = ColumnMoments(weight, *(np.where(weight > 0, x, 0.0) for x in known))
                moments = earlier.merged(moments)
            self._store(table, moments, moments.weight.astype(count_type))
        return self

    def _store(self, table: Table, moments: ColumnMoments, counts: np.ndarray) -> None:
        def report(values: np.ndarray, is_wanted: bool) -> Any:
            values = np.where(counts > 0, values, np.nan)
            return table.recipient.deliver_unrounded(values) if is_wanted else None

        size = np.maximum(abs(moments.mean), np.sqrt(moments.variance))
        if self.with_std and (is_lost := (size > 0) & (size < _LEAST_SPREAD)).any():
            raise ValueError(
                f"The values of column {is_lost.argmax()} of X are too small for float64 to hold "
                "their variance. Rescale the data."
            )
        scale = np.where(moments.is_constant(), 1.0, np.sqrt(moments.variance))
        self.mean_ = report(moments.mean, self.with_mean or self.with_std)
        self.var_ = report(moments.variance, self.with_std)
        self.scale_ = report(scale, self.with_std)
        are_equal = counts.min() == counts.max()
        self.n_samples_seen_: Any = counts[0] if are_equal else table.recipient.deliver(counts, CPU)

    def _placed(self, table: Table, **options: Any) -> AbstractContextManager[Data]:
        if self.with_mean and isinstance(table.values, Csr):
            raise ValueError(
                "Cannot center sparse matrices, because their zeros would not stay zeros. Pass "
                "`with_mean=False`, or make the matrix dense."
            )
        return placed_in_parts(
            table, self.device, operations_per_value=2, family="columns", **options
        )

    def _read(self, name: str | None, default: float, table: Table) -> np.ndarray:
        """A fitted attribute, which the user may have set, on the host."""
        values, d = name and getattr(self, name), table.shape[1]
        if values is None:
            return np.full(d, default)
        values = np.asarray(to_host(values), dtype=np.float64)
        if values.ndim and values.shape != (d,):
            raise ValueError(f"X has {d} features, but {name} has shape {values.shape}.")
        return values if values.ndim else np.full(d, values)

    def _rescale(self, X: Any, table: Table, *, inverse: bool) -> Any:
        mean = self._read("mean_" if self.with_mean else None, 0.0, table)
        scale = self._read("scale_" if self.with_std else None, 1.0, table)
        zeros = np.zeros_like(mean)
        affine = (zeros, scale, mean) if inverse else (mean, 1 / scale, zeros)
        rescale, d = partial(rescaled, Affine(*affine)), table.shape[1]
        with self._placed(table, result_width=d) as rows:
            if isinstance(rows, Parts) or not rows.is_sparse:
                return per_row(rows, rescale, table.recipient, table.dtype, d)
            out = rescale(rows)
            # Copies, because the indices may be those of `X`.
            xp = rows.device.xp
            index_type = xp.int32 if out.data.shape[0] < 2**31 else xp.int64
            indices = [xp.astype(part, index_type, copy=True) for part in out[1:3]]
            result = table.recipient.deliver_sparse([out.data, *indices], out.shape[1], rows.device)
        if not hasattr(type(X), "tocsr"):  # A frame of sparse columns.
            return result
        # Sparse arrays stay arrays and matrices stay matrices, since `*` differs between them.
        return type(X if X.format == "csr" else type(X)((1, 1)).tocsr())(result)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = not self.with_mean
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
