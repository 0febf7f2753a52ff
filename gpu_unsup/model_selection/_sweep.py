"""Fitting one number of clusters after another."""

import math
from itertools import combinations
from statistics import fmean
from typing import Any

from sklearn.base import BaseEstimator, clone

from gpu_unsup._algorithms.scores.contingency import adjusted_rand_index, contingency_of
from gpu_unsup._core.device import Device
from gpu_unsup._core.errors import ParameterError
from gpu_unsup._core.estimator import Estimator
from gpu_unsup._core.labels import Labels, take_in_labels, tally
from gpu_unsup._core.progress import progress
from gpu_unsup.model_selection import _elbow
from gpu_unsup.model_selection._criteria import HIGHER_IS_BETTER, Scorer


def size_parameter(estimator: Any) -> str:
    """The name of the parameter that sets the number of clusters."""
    parameters = estimator.get_params(deep=False) if isinstance(estimator, BaseEstimator) else {}
    if hasattr(estimator, "fit_predict"):
        for name in ("n_clusters", "n_components"):
            if name in parameters:
                return name
    raise ParameterError(
        "choose_k needs a clusterer with n_clusters or a mixture with n_components, such as "
        f"KMeans() or GaussianMixture(). Got {estimator!r} instead."
    )


class Sweep:
    """Fits, their scores, and those of the models that could still prove best."""

    def __init__(
        self, estimator: Any, data: Any, device: Device, scorer: Scorer, criterion: str
    ) -> None:
        self._estimator, self._data, self._device = estimator, data, device
        self._scorer, self._criterion = scorer, criterion
        self._parameter = size_parameter(estimator)
        self._tree: Any = None  # A fitted hierarchy, which holds every k.
        self.scores: dict[int, float] = {}
        self.models: dict[int, Any] = {}
        self.smallest: list[int] = []
        self.agreement: list[float] = []

    def run(self, ks: list[int], seeds: list[int], n_rows: int, *, verbose: bool) -> None:
        """Try ascending `ks`. The `seeds` are besides the estimator's own."""
        below, above = _elbow.neighbours(ks, n_rows) if self._criterion == "elbow" else ([], [])
        with progress("choose_k", len(below + ks + above), shown=verbose) as advance:
            for k in below + ks + above:
                if k in above[1:] and self.best_k() not in self._unsettled():
                    break
                model, labels = self._fit(k)
                self.scores[k] = self._scorer(model, labels)
                if k in ks:
                    self.models[k] = model
                    self._describe(k, labels, seeds)
                self._drop_beaten_models()
                advance(k=k, score=self.scores[k])

    def best_k(self) -> int:
        """The best so far; of equals, the smallest."""
        return self._ranked()[0]

    def _ranked(self) -> list[int]:
        if self._criterion == "elbow":
            merits = {k: bend.ratio for k, bend in _elbow.bends(self.scores).items()}
        else:
            sign = 1 if self._criterion in HIGHER_IS_BETTER else -1
            merits = {k: sign * score for k, score in self.scores.items()}
        scored = [k for k in self.models if not math.isnan(merits[k])]
        return sorted(scored, key=merits.__getitem__, reverse=True)

    def _unsettled(self) -> list[int]:
        """The ks whose merit later fits may change."""
        return list(self.scores)[-_elbow.REACH :] if self._criterion == "elbow" else []

    def _drop_beaten_models(self) -> None:
        """Each model holds a label for every row."""
        unsettled = self._unsettled()
        leader = [k for k in self._ranked() if k not in unsettled][:1]
        self.models = {k: model for k, model in self.models.items() if k in leader + unsettled}

    def _fit(self, k: int, **changes: int) -> tuple[Any, Labels]:
        if self._tree is not None:
            model, cut = clone(self._tree), self._tree.cut(k)  # `copy` would move it to the host.
            vars(model).update(vars(self._tree), n_clusters=k, n_clusters_=k, labels_=cut)
            return model, take_in_labels(cut, self._device)
        model = clone(self._estimator).set_params(**{self._parameter: k}, **changes)
        labels = take_in_labels(model.fit_predict(self._data), self._device)
        if isinstance(model, Estimator) and hasattr(model, "cut"):
            self._tree = model
        return model, labels

    def _describe(self, k: int, labels: Labels, seeds: list[int]) -> None:
        _, sizes = tally(labels.codes, labels.n_distinct, self._device)
        self.smallest.append(int(sizes.min()) if len(sizes) >= k else 0)
        if seeds:
            labellings = [labels, *(self._fit(k, random_state=seed)[1] for seed in seeds)]
            tables = (contingency_of(*pair, self._device) for pair in combinations(labellings, 2))
            self.agreement.append(fmean(map(adjusted_rand_index, tables)))
