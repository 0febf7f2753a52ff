"""k-means on the CPU."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from bench import datasets
from bench.case import OURS, Case, Contestant, Settings
from bench.cases import kmeans_checks as checks
from bench.cases.kmeans_checks import Fit, Job
from bench.datasets import Dataset
from bench.targets import Target, faster

# Libraries with scikit-learn's interface: the module, and the parameters that choose the variant.
_ESTIMATORS = {
    OURS: ("gpu_unsup", {"device": "cpu"}),
    "sklearn": ("sklearn", {}),
    "elkan": ("sklearn", {"algorithm": "elkan"}),
    "intelex": ("sklearnex", {}),
}


def _estimators(use: Callable, names: tuple[str, ...], kind: str = "KMeans") -> list[Contestant]:
    """Contestants that each prepare by `use(estimator_class, job)`."""

    def prepare(module: str, parameters: dict, job: Job) -> Callable:
        return use(partial(getattr(import_module(f"{module}.cluster"), kind), **parameters), job)

    return [
        Contestant(name, module, partial(prepare, module, parameters))
        for name, (module, parameters) in _ESTIMATORS.items()
        if name in names
    ]


def _fitted(model: Any, X: Any) -> Fit:
    model.fit(X)
    return Fit(model.cluster_centers_, model.labels_)


def fit_from_start(estimator: Callable, job: Job, tol: float = 0) -> Callable[[], Fit]:
    parameters = {"init": job.start, "n_init": 1, "max_iter": job.n_iter, "tol": tol}
    return lambda: _fitted(estimator(n_clusters=job.k, **parameters), job.X)


def _fit_each_seed(estimator: Callable, job: Job) -> Callable[[], list[Fit]]:
    return lambda: [_fitted(estimator(job.k, random_state=seed), job.X) for seed in job.seeds]


def _call_fitted(method: str, estimator: Callable, job: Job) -> Callable[[], np.ndarray]:
    # Fitted to its own centres, the model keeps them.
    model = estimator(job.k, init=job.start, n_init=1, max_iter=1).fit(np.tile(job.start, (2, 1)))
    return partial(getattr(model, method), job.X)


def _faiss_fit(job: Job, **parameters: Any) -> Fit:
    import faiss

    n_rows, n_columns = job.X.shape
    # By default faiss trains on a sample of 256 rows a centre.
    model = faiss.Kmeans(n_columns, job.k, max_points_per_centroid=n_rows, **parameters)
    rows = job.X.astype(np.float32, copy=False)  # It knows no other precision.
    model.train(rows, init_centroids=None if job.start is None else job.start.astype(np.float32))
    return Fit(model.centroids, model.assign(rows)[1])


def _faiss_from_start(job: Job, **parameters: Any) -> Callable[[], Fit]:
    return partial(_faiss_fit, job, niter=job.n_iter, **parameters)


def _faiss_each_seed(job: Job) -> Callable[[], list[Fit]]:
    import faiss

    # As scikit-learn does, start by k-means++ and go on until nothing changes; its default is 25.
    start = faiss.ClusteringInitMethod_KMEANS_PLUS_PLUS
    fit = partial(_faiss_fit, job, init_method=start, niter=300)
    return lambda: [fit(seed=seed) for seed in job.seeds]


def _faiss_predict(job: Job) -> Callable[[], np.ndarray]:
    import faiss

    return lambda: faiss.knn(job.X, job.start, 1)[1].ravel()


def _from_start(dataset: Dataset, k: int, n_iter: int, settings: Settings) -> Job:
    X = dataset(settings)
    sample = X[np.random.default_rng(0).integers(X.shape[0], size=4 * k)]
    start = checks.untied_start(sample.toarray() if sparse.issparse(X) else sample, k)
    return Job(X, len(start), start, n_iter)


def _unit_embeddings(settings: Settings) -> Job:
    """faiss scales only its centres, so both libraries get unit rows and a unit start."""
    job = _from_start(datasets.curved(100_000, 384), 256, 20, settings)
    return job._replace(X=normalize(job.X), start=normalize(job.start))


def _spherical_from_start(estimator: Callable, job: Job) -> Callable[[], Fit]:
    return fit_from_start(partial(estimator, metric="cosine"), job)


def lloyd(
    name: str,
    dataset: Dataset,
    k: int,
    n_iter: int,
    target: Target | None = None,
    *,
    faiss: bool = True,
) -> Case:
    """A fixed number of iterations from a given start."""
    contestants = _estimators(fit_from_start, tuple(_ESTIMATORS))
    contestants += [Contestant("faiss", "faiss", _faiss_from_start)] if faiss else []
    load = partial(_from_start, dataset, k, n_iter)
    return Case(name, load, contestants, checks.inertia, checks.lloyd_inertia, target=target)


def seeded(
    name: str,
    dataset: Dataset,
    k: int,
    contestants: list[Contestant],
    seeds: tuple[int, ...] = (0, 1, 2),
    **options: Any,
) -> Case:
    """Whole fits with default parameters, whose inertia must be close to scikit-learn's."""
    [reference] = (each for each in contestants if each.name == "sklearn")

    def best_loss(job: Job) -> float:
        job = job._replace(X=job.X.astype(np.float64))
        return checks.mean_inertia(job, reference.prepare(job)())

    def load(settings: Settings) -> Job:
        return Job(dataset(settings), k, seeds=seeds)

    return Case(name, load, contestants, checks.mean_inertia, best_loss, tolerance=0.02, **options)


_WHOLE_FITS = [
    *_estimators(_fit_each_seed, tuple(_ESTIMATORS)),
    Contestant("faiss", "faiss", _faiss_each_seed),
]
_PLAIN_FITS = _estimators(_fit_each_seed, (OURS, "sklearn"))
_MINI_BATCH_FITS = _estimators(_fit_each_seed, (OURS, "sklearn"), "MiniBatchKMeans")
_NOISE = datasets.noise(200_000, 64)

CASES = [
    lloyd("lloyd_pixels", datasets.pixels, 64, 50, faster(4)),
    lloyd("lloyd_flights", datasets.flights, 20, 50, faster(3)),
    lloyd("lloyd_fashion", datasets.fashion, 256, 25, faster(2.5)),
    lloyd("lloyd_noise", _NOISE, 256, 20, faster(1.3)),
    seeded("kmeans_fashion50", datasets.fashion50, 100, _WHOLE_FITS, target=faster(4)),
    seeded("warm_iris", datasets.iris, 3, _PLAIN_FITS, (0,), target=faster(1)),
    seeded("warm_digits", datasets.digits, 10, _PLAIN_FITS, (0,), target=faster(1)),
    seeded("minibatch_fashion50", datasets.fashion50, 100, _MINI_BATCH_FITS),
    lloyd("lloyd_tfidf", datasets.tfidf, 40, 20, faiss=False),
    lloyd("lloyd_tall", datasets.blobs(2_000_000, 13, 30, np.float64), 7, 15),
    lloyd("lloyd_many_centres", datasets.blobs(60_000, 21, 500, np.float32), 2_000, 10),
    Case(
        "spherical_embeddings",
        _unit_embeddings,
        [
            *_estimators(_spherical_from_start, (OURS,)),
            Contestant("faiss", "faiss", partial(_faiss_from_start, spherical=True)),
        ],
        checks.spherical_inertia,
        checks.spherical_lloyd_inertia,
    ),
    Case(
        "predict_noise",
        partial(_from_start, _NOISE, 256, 0),
        [
            *_estimators(partial(_call_fitted, "predict"), (OURS, "sklearn", "intelex")),
            Contestant("faiss", "faiss", _faiss_predict),
        ],
        lambda job, labels: checks.inertia(job, Fit(job.start, labels)),
    ),
    Case(
        "transform_fashion50",
        partial(_from_start, datasets.fashion50, 100, 0),
        _estimators(partial(_call_fitted, "transform"), (OURS, "sklearn", "intelex")),
        checks.distance_error,
    ),
]
