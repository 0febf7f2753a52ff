"""One call on one shape, and the arguments that every library gets for it."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial.distance import pdist, squareform

from bench.case import Settings
from bench.datasets import capped
from bench.grid.data import Data, labels_of

_FITTED_ROWS = 3000
_ON_LABELS = ("silhouette_", "davies_", "calinski_", "describe_")
_ON_TWO_LABELLINGS = ("_rand_score", "_info_score")
# These shape the arguments. All other options are the call's own parameters.
_ABOUT_ARGUMENTS = ("weights", "labels", "fitted", "others")


class Job(NamedTuple):
    name: str  # Of a function or an estimator.
    method: str  # Of the estimator.
    parameters: dict[str, Any]
    arguments: tuple
    weights: dict[str, np.ndarray]  # As keyword arguments.
    fitted_on: Any  # The rows of an untimed fit that goes first, or None.
    device: str


class Cell(NamedTuple):
    call: str  # Such as "KMeans.predict" or "silhouette_score".
    data: Data
    options: dict[str, Any]

    def __str__(self) -> str:
        options = (f"{name}={value}" for name, value in self.options.items())
        return ", ".join([f"{self.call}: {self.data}", *options])

    def job(self, settings: Settings) -> Job:
        name, _, method = self.call.partition(".")
        data, seed = self._reshaped(settings), settings.reshape
        X, rng = data.rows(seed), np.random.default_rng(seed)
        parameters = {key: self.options[key] for key in self.options.keys() - _ABOUT_ARGUMENTS}

        def more_rows(count: int) -> Any:
            return data._replace(n_rows=capped(count, settings)).rows(seed, draw=1)

        arguments: tuple = (X,)
        if name.startswith(_ON_LABELS):
            arguments = X, labels_of(X, self.options["labels"])
        elif name.endswith(_ON_TWO_LABELLINGS):
            first = labels_of(X, self.options["labels"])
            arguments = first, np.where(rng.random(len(first)) < 0.5, first, rng.permutation(first))
        elif name == "trustworthiness":
            arguments = X, X[:, :2].copy()
        elif "others" in self.options:
            arguments = X, more_rows(self.options["others"])
        elif parameters.get("metric") == "precomputed":
            arguments = (squareform(pdist(X)).astype(X.dtype),)

        fitted_on = None
        if method and not method.startswith("fit"):
            fitted_on = more_rows(self.options.get("fitted", _FITTED_ROWS))
            if name.endswith("KMeans"):  # So that all libraries hold the same centres.
                start = fitted_on[: parameters["n_clusters"]]
                start = start.toarray() if sparse.issparse(start) else np.asarray(start)
                parameters |= {"init": start, "n_init": 1, "max_iter": 1}
        weights = {"sample_weight": rng.uniform(0.5, 2, data.n_rows)}
        weights = weights if self.options.get("weights") else {}
        return Job(name, method, parameters, arguments, weights, fitted_on, settings.device)

    def _reshaped(self, settings: Settings) -> Data:
        n_rows, n_columns, form = self.data
        if settings.reshape:
            rng = np.random.default_rng([settings.reshape, n_rows, n_columns])
            n_rows = int(np.ceil(n_rows * rng.uniform(0.75, 1)))
            n_columns = int(n_columns * rng.uniform(0.75, 1)) if n_columns > 20 else n_columns
        return Data(capped(n_rows, settings), n_columns, form)
