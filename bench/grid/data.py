"""Made-up rows of any shape, in the containers that users bring."""

from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

_CLUMPS = 24
_MOST_DIMENSIONS = 10
_WORDS_PER_ROW = 60


class Data(NamedTuple):
    """`form` is a dtype, then any of: Fortran, pandas, polars, CSR, noise, sentinel."""

    n_rows: int
    n_columns: int
    form: str

    def __str__(self) -> str:
        return f"{self.n_rows:,} x {self.n_columns:,} {self.form}"

    def rows(self, seed: int, draw: int = 0) -> Any:
        """Each `draw` gives other rows from the one distribution that `seed` picks."""
        dtype, *traits = self.form.split()
        shared, own = np.random.default_rng(seed), np.random.default_rng([seed, draw])
        if "CSR" in traits:
            return self._documents(own).astype(dtype)
        if "noise" in traits:
            X = own.standard_normal(self[:2], np.float32)
        else:
            X = self._clumps(shared, own)
        if "sentinel" in traits:
            X[::20, 0] = -999_999
        if np.dtype(dtype).kind != "f":
            X = (100 + 20 * X).clip(0, 255)
        X = X.astype(dtype, order="F" if "Fortran" in traits else "C")
        for library in {"pandas", "polars"}.intersection(traits):
            columns = {f"x{number}": column.copy() for number, column in enumerate(X.T)}
            return import_module(library).DataFrame(columns)
        return X

    def _clumps(self, shared: np.random.Generator, own: np.random.Generator) -> np.ndarray:
        """Overlapping and uneven, near a curved surface of few dimensions, with unit spread."""
        n_dimensions = min(self.n_columns, _MOST_DIMENSIONS)
        centres = shared.standard_normal((_CLUMPS, n_dimensions), np.float32)
        spreads = shared.uniform(0.15, 0.6, (_CLUMPS, 1)).astype(np.float32)
        clump = own.choice(_CLUMPS, self.n_rows, p=shared.dirichlet(np.full(_CLUMPS, 3)))
        X = own.standard_normal((self.n_rows, n_dimensions), np.float32) * spreads[clump]
        X += centres[clump]
        if n_dimensions == self.n_columns:
            return X
        mixing = shared.standard_normal((n_dimensions, self.n_columns), np.float32)
        return 2 * np.tanh(X @ mixing / 5) + 0.1 * own.standard_normal(self[:2], np.float32)

    def _documents(self, own: np.random.Generator) -> sparse.csr_array:
        """Unit rows of word counts, by Zipf's law; half of the words follow a topic's ranking."""
        words = (self.n_columns ** own.random((self.n_rows, _WORDS_PER_ROW))).astype(np.int32)
        topic = own.integers(_CLUMPS, size=(self.n_rows, 1), dtype=np.int32)
        words[:, ::2] += topic * (self.n_columns // _CLUMPS)
        rows = np.repeat(np.arange(self.n_rows, dtype=np.int32), _WORDS_PER_ROW)
        places = rows, words.ravel() % self.n_columns
        counts = sparse.csr_array((np.ones(rows.size), places), self[:2])
        counts.data = np.log1p(counts.data)
        return sparse.csr_array(normalize(counts))


def labels_of(X: Any, k: int) -> np.ndarray:
    """k slices of one size, across the rows' sums."""
    sums = np.asarray(X.sum(axis=1) if sparse.issparse(X) else np.asarray(X).sum(axis=1))
    labels = np.empty(len(sums), np.int64)
    labels[np.argsort(sums.astype(np.float32), kind="stable")] = (
        np.arange(len(sums)) * k // len(sums)
    )
    return labels
