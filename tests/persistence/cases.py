"""Fitted models that between them hold every kind of state, and all that they can be asked.

Files under `fixtures/` are named after these cases, so a released case keeps its name and recipe.
"""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse
from scipy.spatial.distance import cdist
from sklearn.pipeline import Pipeline, make_pipeline

import gpu_unsup as gu

_rng = np.random.RandomState(0)  # NumPy never changes this generator's stream.
_ALL = 6 * np.eye(3)[np.arange(42) % 3] + _rng.normal(size=(42, 3))
ROWS, NEW = _ALL[:36], _ALL[36:]


def single(X):
    return X.astype(np.float32)


def sparse(X):
    return scipy.sparse.csr_matrix(np.where(X > 0, X, 0))


def frame(X):
    return pd.DataFrame(X, columns=["größe", "=a b", "array"])


def distances(X):
    return cdist(X, ROWS)


def with_gaps(X):
    X = X.copy()
    X[1, 0] = np.nan
    return X


class Case(NamedTuple):
    make: Callable[[], Any]
    form: Callable[[np.ndarray], Any] = np.array
    method: str = "fit"

    def fitted(self, device="cpu", put=lambda X: X):
        model = self.make()
        options = [name for name in model.get_params() if name.split("__")[-1] == "device"]
        model.set_params(**dict.fromkeys(options, device))
        getattr(model, self.method)(put(self.form(ROWS)))
        return model


def _nested():
    inner = make_pipeline(gu.StandardScaler(), "passthrough", gu.PCA(2))
    steps = [("inner", inner), ("nothing", None), ("last", gu.KMeans(3, random_state=0))]
    return Pipeline(steps).set_output(transform="pandas")


def _reassigning():
    stream = np.random.RandomState(1)
    return gu.MiniBatchKMeans(5, reassignment_ratio=0.9, random_state=stream)


CASES = {
    "agglomerative": Case(lambda: gu.AgglomerativeClustering(3)),
    "dbscan": Case(lambda: gu.DBSCAN(2.0, min_samples=4), single),
    "dbscan_all_noise": Case(lambda: gu.DBSCAN(0.01)),
    "dbscan_precomputed": Case(lambda: gu.DBSCAN(2.0, metric="precomputed"), distances),
    "dbscan_sparse": Case(lambda: gu.DBSCAN(2.0), sparse),
    "hdbscan": Case(lambda: gu.HDBSCAN(store_centers="both"), with_gaps),
    "kernel_pca": Case(lambda: gu.KernelPCA(2, kernel="rbf", fit_inverse_transform=True), single),
    "kernel_pca_sparse": Case(lambda: gu.KernelPCA(2), sparse),
    "kmeans": Case(lambda: gu.KMeans(np.int64(3), init=ROWS[:3]), single),
    "kmedoids": Case(lambda: gu.KMedoids(3, metric="mahalanobis", random_state=0)),
    "kmedoids_precomputed": Case(
        lambda: gu.KMedoids(3, metric="precomputed", random_state=0), distances
    ),
    "minibatch": Case(lambda: gu.MiniBatchKMeans(3, random_state=0), single),
    "minibatch_streamed": Case(_reassigning, method="partial_fit"),
    "mixture": Case(lambda: gu.GaussianMixture(3, warm_start=True, random_state=0), single),
    "neighbors": Case(lambda: gu.NearestNeighbors(n_neighbors=3, radius=2.0, p=3), frame),
    "neighbors_sparse": Case(lambda: gu.NearestNeighbors(n_neighbors=3, radius=np.inf), sparse),
    "neighbors_transformer": Case(
        lambda: gu.KNeighborsTransformer(n_neighbors=3, approximate=True, random_state=0), single
    ),
    "pca": Case(lambda: gu.PCA(2, whiten=True), single),
    "pca_streamed": Case(lambda: gu.PCA(0.9), method="partial_fit"),
    "pipeline": Case(_nested, frame),
    "scaler": Case(gu.StandardScaler, with_gaps, "partial_fit"),
    "tsne": Case(lambda: gu.TSNE(perplexity=5, max_iter=300, random_state=0), single),
    "umap": Case(lambda: gu.UMAP(n_neighbors=6, n_epochs=50, random_state=0), single),
}

_ON_NEW_ROWS = (
    *("predict", "predict_proba", "transform", "score", "score_samples", "aic", "bic"),
    *("kneighbors", "kneighbors_graph", "radius_neighbors", "radius_neighbors_graph"),
    "membership_vectors",
)
QUESTIONS = {
    **{name: lambda model, X, name=name: getattr(model, name)(X) for name in _ON_NEW_ROWS},
    "cut": lambda model, X: model.cut(5),
    "dbscan_clustering": lambda model, X: model.dbscan_clustering(1.5),
    "get_covariance": lambda model, X: model.get_covariance(),
    "get_feature_names_out": lambda model, X: model.get_feature_names_out(),
    "get_precision": lambda model, X: model.get_precision(),
    "inverse_transform": lambda model, X: model.inverse_transform(model.transform(X)),
    "sample": lambda model, X: model.sample(4),
    # Last, because it changes the model.
    "partial_fit": lambda model, X: [model.partial_fit(X).transform(X) for _ in range(12)][-1],
}


def answers(model, case):
    """What each method that the model has returns, and its public fitted attributes."""
    asked = [name for name in QUESTIONS if _can_answer(model, name)]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "partial_fit is continuing from fit")
        found = {name: QUESTIONS[name](model, case.form(NEW)) for name in asked}
    public = [name for name in dir(model) if name.endswith("_") and not name.startswith("_")]
    return found | {name: getattr(model, name) for name in public if hasattr(model, name)}


def _can_answer(model, name):
    if name == "inverse_transform" and not getattr(model, "fit_inverse_transform", True):
        return False
    return hasattr(model, name)


def estimators_in(model):
    if isinstance(model, Pipeline):
        return [found for _, step in model.steps for found in estimators_in(step)]
    return [model] if hasattr(model, "fit") else []
