"""How to ask each estimator and function for its answers to a `Problem`."""

import numpy as np
from sklearn.neighbors import KNeighborsClassifier

import gpu_unsup as gu
from tests.properties.problems import N_GROUPS, Answer, partition, points

SEEDED = {"random_state": 0}


def _length(options):
    """The power of the unit in a distance."""
    return int(options.get("metric") != "cosine")


def _radius(p, options):
    """One that leaves both core rows and others."""
    d, metric = p.width, options.get("metric")
    if metric == "cosine":
        return 0.02
    return (0.8 if d < 10 else 1.2) * (0.8 * d**0.5 if metric == "manhattan" else 1) * p.unit


def _centres(model, p, power):
    """Clusters are put in the order of the starting points that they hold."""
    order = np.asarray(model.predict(p.start))
    found = {
        "labels": partition(model.labels_),
        "predict": partition(model.predict(p.new), 0),
        "transform": Answer(model.transform(p.new)[:, order], power),
    }
    if model.metric != "precomputed":
        centres = model.cluster_centers_[order]
        found["centres"] = points(centres) if power else Answer(centres / np.abs(centres).max())
    return found


def k_means_estimator(Estimator, p, given_start=False, by="fit", **options):
    options |= {"init": p.start} if given_start or by == "partial_fit" else {"n_init": 3}
    model = Estimator(N_GROUPS, **SEEDED, **options)
    if by == "partial_fit":
        model.partial_fit(p.new)
    getattr(model, by)(p.X, sample_weight=p.weights)
    power = _length(options)
    return _centres(model, p, power) | {
        "inertia": Answer(model.inertia_, 2 * power),
        "score": Answer(model.score(p.new), 2 * power),
    }


def k_medoids(Estimator, p, **options):
    model = Estimator(N_GROUPS, **SEEDED, **options).fit(p.X, sample_weight=p.weights)
    power = _length(options)
    return _centres(model, p, power) | {"inertia": Answer(model.inertia_, power)}


def k_means(function, p):
    centres, labels, inertia = function(p.X, N_GROUPS, init=p.start, sample_weight=p.weights)
    return {"centres": points(centres), "labels": partition(labels), "inertia": Answer(inertia, 2)}


def kmeans_plusplus(function, p):
    centres, rows = function(p.X, N_GROUPS, sample_weight=p.weights, n_local_trials=9, **SEEDED)
    groups = np.sort(np.asarray(p.labels)[rows])
    return {"centres": points(centres), "rows": Answer(rows), "groups": Answer(groups)}


def _density(labels, core_rows):
    is_core = np.isin(np.arange(len(labels)), core_rows)
    return {"labels": partition(labels), "is core": Answer(is_core, 0, 1)}


def dbscan_estimator(Estimator, p, **options):
    model = Estimator(_radius(p, options), **options).fit(p.X, sample_weight=p.weights)
    predicted = {"predict": partition(model.predict(p.new), 0)}
    return _density(model.labels_, model.core_sample_indices_) | predicted


def dbscan(function, p, **options):
    return _density(*function(p.X, _radius(p, {}), sample_weight=p.weights, **options)[::-1])


def hdbscan(Estimator, p, **options):
    model = Estimator(20, 5, **options).fit(p.X)
    return {
        "labels": partition(model.labels_),
        "predict": partition(model.predict(p.new), 0),
        "cut": partition(model.dbscan_clustering(1.5 * _radius(p, options))),
        "heights": Answer(model.single_linkage_tree_[:, 2], _length(options)),
        "probabilities": Answer(model.probabilities_, 0, 1),
        "outlier scores": Answer(model.outlier_scores_, 0, 1),
        "membership": Answer(np.sort(model.membership_vectors(p.new))),
    }


def agglomerative(Estimator, p, **options):
    model = Estimator(N_GROUPS, **options).fit(p.X)
    return {
        "labels": partition(model.labels_),
        "cut": partition(model.cut(min(9, model.n_leaves_))),
        "heights": Answer(model.distances_, _length(options)),
    }


def linkage(function, p, **options):
    return {"heights": Answer(function(p.X, **options)[:, 2], _length(options))}


def mixture(Estimator, p, **options):
    """The floor keeps 50 rows of 40 columns from magnifying the rounding of their mean."""
    model = Estimator(N_GROUPS, reg_covar=1e-2 * p.unit**2, n_init=2, **SEEDED, **options)
    order = model.fit(p.X, sample_weight=p.weights).predict(p.start)
    covariances = model.covariances_[... if model.covariance_type == "tied" else order]
    volume = model.n_features_in_ * np.log(p.unit)
    return {
        "labels": partition(model.predict(p.X)),
        "means": points(model.means_[order]),
        "weights": Answer(model.weights_[order]),
        "covariances": Answer(covariances, 2),
        "shares": Answer(model.predict_proba(p.new)[:, order]),
        "log density": Answer(model.score_samples(p.X) + volume, 0, 1),
    }


def pca(Estimator, p, streamed=False, **options):
    model, power = Estimator(2, **SEEDED, **options), int(not options.get("whiten"))
    if streamed:
        fitted = model.partial_fit(p.X).partial_fit(p.new).transform(p.X)
    else:
        fitted = model.fit_transform(p.X)
    return {
        "fitted rows": Answer(fitted, power, 1),
        "transform": Answer(model.transform(p.new), power),
        "round trip": points(model.inverse_transform(model.transform(p.new))),
        "components": Answer(model.components_),
        "variances": Answer(model.explained_variance_, 2),
        "ratios": Answer(model.explained_variance_ratio_),
        "noise": Answer(model.noise_variance_, 2),
    }


def kernel_pca(Estimator, p, kernel):
    model = Estimator(2, kernel=kernel, gamma=0.02 / p.unit**2, **SEEDED)
    power = int(kernel == "linear")
    return {
        "fit_transform": Answer(model.fit_transform(p.X), power, 1),
        "transform": Answer(model.transform(p.new), power),
        "eigenvalues": Answer(model.eigenvalues_, 2 * power),
    }


def scaler(Estimator, p, **options):
    model = Estimator(**options).fit(p.X, sample_weight=p.weights).partial_fit(p.new)
    return {
        "transform": Answer(model.transform(p.X), 0, 1),
        "round trip": points(model.inverse_transform(model.transform(p.new))),
        "mean": points(model.mean_),
        "variance": Answer(model.var_, 2),
    }


def embedding(Estimator, p, **options):
    model = Estimator(**SEEDED, **options)
    picture, placed = model.fit_transform(p.X), model.transform(p.start)
    metric, k = options.get("metric", "euclidean"), min(5, (len(picture) - 1) // 2)
    X = Answer(p.X).array() if metric == "precomputed" else p.X  # It takes no graph.
    kept = gu.trustworthiness(X, picture, n_neighbors=k, metric=metric)
    voter = KNeighborsClassifier(min(5, len(picture)), algorithm="kd_tree")
    voter.fit(picture, np.asarray(p.labels))
    return {
        "embedding": Answer(picture, 0, 1, "embedding"),
        "transform": Answer(placed, kind="embedding"),
        "groups of new rows": Answer(voter.predict(placed)),
        "groups kept": Answer(voter.score(picture, np.asarray(p.labels)), kind="quality"),
        "neighbours kept": Answer(kept, kind="quality"),
    }


def nearest_neighbors(Estimator, p, **options):
    model, power = Estimator(radius=_radius(p, options), **options).fit(p.X), _length(options)
    return {
        "own distances": Answer(model.kneighbors()[0], power, 1),
        "distances": Answer(model.kneighbors(p.new)[0], power),
        "graph": Answer(model.kneighbors_graph(p.new).T, 0, 1),
        "within": Answer(model.radius_neighbors_graph(p.new, mode="distance").T, power, 1),
    }


def neighbors_transformer(Estimator, p, **options):
    model = Estimator(**SEEDED, **options)
    return {
        "graph": Answer(model.fit_transform(p.X), 1, 2),
        "links to new rows": Answer(model.transform(p.new).T, 1, 1),
    }


def kneighbors_graph(function, p, **options):
    return {"graph": Answer(function(p.X, 5, mode="distance", **options), 1, 2)}


def radius_neighbors_graph(function, p, **options):
    return {"graph": Answer(function(p.X, _radius(p, {}), mode="distance", **options), 1, 2)}


def k_distances(function, p, **options):
    return {"distances": Answer(np.sort(function(p.X, **options)), 1)}


def pairwise_distances(function, p, **options):
    return {
        "among": Answer(function(p.X, **options), _length(options), 2),
        "between": Answer(function(p.X, p.new, **options), _length(options), 1),
    }


def argmin(function, p):
    return {"nearest": Answer(function(p.X, p.new), 0, 1)}


def argmin_min(function, p, **options):
    nearest, distances = function(p.X, p.new, **options)
    return {"nearest": Answer(nearest, 0, 1), "distances": Answer(distances, _length(options), 1)}


def agreement(function, p):
    return {"score": Answer(function(p.labels, p.others))}


def separation(function, p, **options):
    scores = function(p.X, p.others, **options)
    return {"score": Answer(scores, 0, np.ndim(scores))}


def trustworthiness(function, p, **options):
    return {"score": Answer(function(p.X, p.picture, **options))}


def choose_k(function, p, criterion):
    choice = function(gu.KMeans(n_init=3, **SEEDED), p.X, [2, 3, 4], criterion, verbose=False)
    return {"best": Answer(choice.best_k), "score": Answer(choice.scores[-1])}


def describe_clusters(function, p):
    found = function(p.X, p.labels)
    return {
        "sizes": Answer(found.sizes),
        "medians": points(list(found.medians.values())),
        "contrasts": Answer(list(found.contrasts.values())),
    }
