"""Each primitive as naive float64 NumPy, sharing no code with the library."""

import numpy as np


def sq_distances(X, centers):
    X = np.asarray(X, np.float64)
    return np.stack([((X - center) ** 2).sum(axis=1) for center in centers], axis=1)


def nearest(X, centers):
    return sq_distances(X, centers).argmin(axis=1)


def means(X, weights, labels, n_clusters):
    """Means, weights and extents (the widest span of any column); NaN where there is no weight."""
    X = np.asarray(X, np.float64)
    result, extents = np.full((n_clusters, X.shape[1]), np.nan), np.zeros(n_clusters)
    for cluster in range(n_clusters):
        members = (labels == cluster) & (weights > 0)
        if members.any():
            middle = np.median(X[members], axis=0)
            result[cluster] = middle + np.average(X[members] - middle, 0, weights[members])
            extents[cluster] = np.ptp(X[members], axis=0).max()
    return result, np.bincount(labels, weights, n_clusters), extents


def seed_costs(X, weights, seeds):
    return weights * sq_distances(X, np.asarray(X, np.float64)[seeds]).min(axis=1)


def seed_gains(X, weights, seeds, candidates):
    before = seed_costs(X, weights, seeds)
    return np.array([(before - seed_costs(X, weights, [*seeds, c])).sum() for c in candidates])
