"""UMAP's parameters, and what each may be. `UMAP` documents them."""

import numbers
from typing import Any, ClassVar

import numpy as np

from gpu_unsup._algorithms.neighbors.options import POSITIVE, SEARCH_RULES
from gpu_unsup._algorithms.umap.descent import curve_for
from gpu_unsup._core import jobs
from gpu_unsup._core import parameters as allow
from gpu_unsup._core.errors import ParameterError
from gpu_unsup._core.estimator import Estimator
from gpu_unsup.kernels.layout import MOST_COMPONENTS, Forces


def _between(least: float, most: float, kind: Any = numbers.Real) -> allow.Allowed:
    noun = "an integer" if kind is numbers.Integral else "a number"
    description = f"{noun} from {least:g} to {most:g}"
    return allow.Allowed(description, lambda v: isinstance(v, kind) and least <= v <= most)


def _only(value: Any) -> tuple[allow.Allowed]:
    description = f"{value!r}, as nothing else is supported"
    return (allow.Allowed(description, lambda v: np.isscalar(v) and v == value),)


_SCALE = _between(1e-6, 1e6)  # Beyond it, float32 forces could overflow.


class UMAPParameters(Estimator):
    _rules: ClassVar[allow.Rules] = {
        "n_neighbors": (allow.integer(2),),
        "n_components": (_between(1, MOST_COMPONENTS, numbers.Integral),),
        "metric": SEARCH_RULES["metric"],
        "metric_kwds": SEARCH_RULES["metric_params"],
        "n_epochs": (allow.integer(0), allow.NONE),
        "learning_rate": (_between(0, 1e6),),
        "init": (allow.one_of("auto", "spectral", "tswspectral", "pca", "random"), allow.ARRAY),
        "min_dist": (allow.real(0),),
        "spread": (_between(1e-3, 1e3),),
        "set_op_mix_ratio": (_between(0, 1),),
        "local_connectivity": (allow.real(0),),
        "repulsion_strength": (_between(0, 1e6),),
        "negative_sample_rate": (allow.integer(0),),
        "a": (_SCALE, allow.NONE),
        "b": (_SCALE, allow.NONE),
        "random_state": allow.RANDOM_STATE,
        "target_weight": (_between(0, 1),),
        "transform_seed": (allow.integer(0),),
        "verbose": allow.VERBOSE,
        "n_jobs": jobs.RULE,
        "disconnection_distance": (POSITIVE, allow.NONE),
        "precomputed_knn": (
            allow.Allowed(
                "a tuple of indices and distances",
                lambda value: isinstance(value, tuple | list) and len(value) in (2, 3),
            ),
            allow.NONE,
        ),
        "output_metric": _only("euclidean"),
        "target_metric": _only("categorical"),
        "transform_mode": _only("embedding"),
        **dict.fromkeys(("unique", "densmap", "output_dens"), _only(False)),
    }

    def __init__(
        self,
        n_neighbors: int = 15,
        n_components: int = 2,
        metric: Any = "euclidean",
        metric_kwds: dict[str, Any] | None = None,
        *,
        n_epochs: int | None = None,
        learning_rate: float = 1.0,
        init: Any = "auto",
        min_dist: float = 0.1,
        spread: float = 1.0,
        set_op_mix_ratio: float = 1.0,
        local_connectivity: float = 1.0,
        repulsion_strength: float = 1.0,
        negative_sample_rate: int = 5,
        a: float | None = None,
        b: float | None = None,
        random_state: Any = None,
        target_weight: float = 0.5,
        transform_seed: int = 42,
        verbose: bool = False,
        disconnection_distance: float | None = None,
        precomputed_knn: Any = (None, None, None),
        output_metric: str = "euclidean",
        target_metric: str = "categorical",
        transform_mode: str = "embedding",
        unique: bool = False,
        densmap: bool = False,
        output_dens: bool = False,
        low_memory: bool = True,
        n_jobs: int | None = -1,
        transform_queue_size: float = 4.0,
        angular_rp_forest: bool = False,
        force_approximation_algorithm: bool = False,
        compatibility_layout: bool | None = None,
        nearest_neighbor_backend: str = "auto",
        tqdm_kwds: dict[str, Any] | None = None,
        device: str | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_components = n_components
        self.metric = metric
        self.metric_kwds = metric_kwds
        self.n_epochs = n_epochs
        self.learning_rate = learning_rate
        self.init = init
        self.min_dist = min_dist
        self.spread = spread
        self.set_op_mix_ratio = set_op_mix_ratio
        self.local_connectivity = local_connectivity
        self.repulsion_strength = repulsion_strength
        self.negative_sample_rate = negative_sample_rate
        self.a = a
        self.b = b
        self.random_state = random_state
        self.target_weight = target_weight
        self.transform_seed = transform_seed
        self.verbose = verbose
        self.disconnection_distance = disconnection_distance
        self.precomputed_knn = precomputed_knn
        self.output_metric = output_metric
        self.target_metric = target_metric
        self.transform_mode = transform_mode
        self.unique = unique
        self.densmap = densmap
        self.output_dens = output_dens
        self.low_memory = low_memory
        self.n_jobs = n_jobs
        self.transform_queue_size = transform_queue_size
        self.angular_rp_forest = angular_rp_forest
        self.force_approximation_algorithm = force_approximation_algorithm
        self.compatibility_layout = compatibility_layout
        self.nearest_neighbor_backend = nearest_neighbor_backend
        self.tqdm_kwds = tqdm_kwds
        self.device = device

    def _forces(self) -> Forces:
        if self.min_dist > self.spread:
            raise ParameterError(
                f"min_dist must be at most spread, but they are {self.min_dist} and {self.spread}."
            )
        a, b = self.a, self.b
        if a is None or b is None:
            a, b = curve_for(float(self.min_dist), float(self.spread))
        return Forces(float(a), float(b), float(self.repulsion_strength))
