"""HDBSCAN against a naive one, which takes every distance in turn and builds no spanning tree."""

from dataclasses import dataclass, field

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import cophenet
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist, squareform

from gpu_unsup import HDBSCAN
from tests.neighbors.cases import NAMES, case, stored_in_full
from tests.samples import assert_same_partition, blobs


@dataclass(eq=False)
class Cluster:
    rows: np.ndarray
    birth: float
    end: float = np.inf
    stability: float = 0.0
    exits: dict = field(default_factory=dict)
    children: list = field(default_factory=list)

    def family(self):
        return [self, *(member for child in self.children for member in child.family())]


def reachability(distances, min_samples, alpha=1):
    """For each pair, the longest step on the best path between them."""
    cores = np.sort(distances)[:, min_samples - 1]
    reach = np.maximum(distances / alpha, np.maximum.outer(cores, cores))
    for row in range(len(reach)):
        reach = np.minimum(reach, np.maximum.outer(reach[row], reach[row]))
    return reach


def grown(reach, rows, birth, least):
    cluster = Cluster(rows, birth)
    for height in np.unique(reach[reach <= birth])[::-1]:
        count, part_of = connected_components(reach[np.ix_(rows, rows)] < height)
        if count == 1:
            continue
        large = [part for p in range(count) if len(part := rows[part_of == p]) >= least]
        staying = large[0] if len(large) == 1 else []
        with np.errstate(divide="ignore"):
            cluster.stability += (len(rows) - len(staying)) * (1 / height - 1 / birth)
        cluster.exits |= dict.fromkeys(set(rows).difference(*large), height)
        if len(large) != 1:
            cluster.end, cluster.children = height, [grown(reach, p, height, least) for p in large]
            return cluster
        rows = staying
    raise AssertionError("the rows never parted")


def best(cluster, model, may_win):
    below = [chosen for child in cluster.children for chosen in best(child, model, True)]
    if model.cluster_selection_method == "leaf":
        wins = not below
    else:
        wins = sum(chosen.stability for chosen in below) <= cluster.stability * (1 + 1e-9)
        wins &= len(cluster.rows) <= (model.max_cluster_size or np.inf)
    return [cluster] if wins and may_win else below


def coarsened(cluster, chosen, epsilon, may_win):
    if cluster in chosen or (may_win and cluster.end < epsilon and contains(cluster, chosen)):
        return [cluster]
    return [c for child in cluster.children for c in coarsened(child, chosen, epsilon, True)]


def contains(cluster, chosen):
    return any(member in chosen for member in cluster.family())


def assert_is_naive(model, distances):
    n, epsilon, single = len(distances), model.cluster_selection_epsilon, model.allow_single_cluster
    reach = reachability(distances, model.min_samples, model.alpha)
    root = grown(reach, np.arange(n), np.inf, model.min_cluster_size)
    labels, shares, scores, exits = np.full(n, -1), np.zeros(n), np.zeros(n), np.empty(n)
    for cluster in root.family():
        heights = [h for member in cluster.family() for h in (member.end, *member.exits.values())]
        for row, height in cluster.exits.items():
            exits[row] = height
            if height:
                scores[row] = 1 - min(filter(None, heights)) / height if height < np.inf else 1
    for label, cluster in enumerate(coarsened(root, best(root, model, single), epsilon, single)):
        for row in cluster.rows:
            if cluster is not root or exits[row] <= (epsilon or root.end):
                labels[row] = label
                shares[row] = 1 if exits[row] <= cluster.end else cluster.end / exits[row]

    assert_same_partition(model.labels_, labels)
    assert_array_equal(model.labels_ < 0, labels < 0)
    assert_allclose(model.probabilities_, shares, atol=1e-6)
    assert_allclose(model.outlier_scores_, scores, atol=1e-6)
    _, children, densities, sizes = model.condensed_tree_.T
    with np.errstate(divide="ignore"):
        assert_allclose(1 / densities[:n], exits, atol=1e-9)
    assert sorted(sizes[children > n]) == sorted(len(c.rows) for c in root.family()[1:])


def drawn_model(rng):
    single = rng.random() < 0.3
    return HDBSCAN(
        min_cluster_size=rng.integers(2, 8),
        min_samples=rng.integers(1, 6),
        cluster_selection_epsilon=rng.choice([0, 0, 1.2, 2, 3]),
        max_cluster_size=None if single else rng.choice([None, None, 12]),
        alpha=rng.choice([1, 1, 2, 0.5]),
        cluster_selection_method=rng.choice(["eom", "eom", "leaf"]),
        allow_single_cluster=single,
    )


@pytest.mark.parametrize("seed", range(40))
def test_ties_and_equal_rows_under_any_options(seed):
    rng = np.random.default_rng(seed)
    X = blobs(60, 1 + seed % 3, k=5, spread=0.5 + seed % 4 / 2, seed=seed)[0].round()
    model = drawn_model(rng).fit(X)
    assert_is_naive(model, cdist(X, X))
    order = rng.permutation(60)[:-1]  # Not the fitted array, so that they are searched for.
    assert_array_equal(model.predict(X[order]), model.labels_[order])


@pytest.mark.parametrize("name", NAMES)
def test_every_metric_and_layout(backend, name):
    given = case(name, n=40)
    X, distances = given.X, given.own_distances
    if name in ("precomputed", "graph"):
        distances = distances + distances.T
        X = stored_in_full(distances) if name == "graph" else distances
    model = HDBSCAN(4, 3, device=backend.option, **_options(given)).fit(X)
    assert_is_naive(model, distances.round(12))
    expected = squareform(reachability(distances, 3), checks=False)
    assert_allclose(cophenet(model.single_linkage_tree_), expected, atol=1e-9)
    assert_array_equal(model.predict(X[1:]), model.labels_[1:])


def _options(given):
    options = dict(given.options)
    return {"metric_params": {"p": options.pop("p")}, **options} if "p" in options else options


@pytest.mark.parametrize("seed", range(4))
def test_infinite_distances_are_no_edges(backend, seed):
    X = blobs(40, 2, seed=seed)[0].round()
    distances = cdist(X, X).astype([np.float64, np.float32][seed % 2])
    distances[distances > 2.5] = np.inf
    distances.setflags(write=False)
    model = drawn_model(np.random.default_rng(seed))
    model.set_params(metric="precomputed", device=backend.option).fit(distances)
    assert_is_naive(model, distances.astype(np.float64))
    assert model.single_linkage_tree_[-1, 2] == np.inf
    assert_array_equal(model.predict(distances), model.labels_)
    assert model.predict(np.full((1, 40), np.inf)) == -1


def test_alpha_may_scale_cores_past_half_a_turn():
    given = case("haversine", n=40)
    model = HDBSCAN(3, 4, alpha=8, metric="haversine").fit(given.X)
    assert_is_naive(model, given.own_distances)


@pytest.mark.parametrize("alpha", [1, 0.5])
def test_new_rows_join_the_nearest_row_that_they_reach_in_time(backend, alpha):
    X, new = blobs(80, 2, k=6)[0], np.random.default_rng(0).uniform(-13, 13, (60, 2))
    model = HDBSCAN(5, 3, alpha=alpha, device=backend.option).fit(X)
    reach = reachability(cdist(X, X), 3, alpha)
    family = grown(reach, np.arange(80), np.inf, 5).family()
    births = {frozenset(cluster.rows): cluster.birth for cluster in family}
    expected = np.full(60, -1)
    for query, distances in enumerate(cdist(new, X)):
        nearest = np.argsort(distances)[:3]
        for row in nearest[model.labels_[nearest] >= 0][::-1]:
            birth = births[frozenset(np.flatnonzero(model.labels_ == model.labels_[row]))]
            if max(distances[row] / alpha, distances[nearest[-1]], reach[row, row]) < birth:
                expected[query] = model.labels_[row]
    assert 0 < np.mean(expected < 0) < 0.9
    assert_array_equal(model.predict(new), expected, strict=True)
