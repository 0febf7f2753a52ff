"""Every search gives what sorting all the distances gives, in every metric and layout."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn import config_context

from gpu_unsup import NearestNeighbors
from gpu_unsup._algorithms.neighbors import minkowski
from gpu_unsup._core.device import CPU
from gpu_unsup.kernels import lists
from gpu_unsup.kernels.cpu import index
from gpu_unsup.kernels.lists import Lists, sorted_lists
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.space import Space
from tests.neighbors.cases import NAMES, case

SEVERAL_BLOCKS = {"working_memory": 0.2}


def in_order(distances):
    return np.argsort(distances.round(12), axis=1, kind="stable")


def assert_nearest(found, distances):
    expected = in_order(distances)[:, : found[1].shape[1]]
    assert_array_equal(found[1], expected, strict=True)
    assert_allclose(found[0], np.take_along_axis(distances, expected, 1), atol=1e-9, strict=True)


def assert_within(found, distances, radius):
    radii = np.broadcast_to(radius, len(distances))
    for *line, row, order, limit in zip(*found, distances, in_order(distances), radii, strict=True):
        assert_array_equal(line[1], order[row[order] <= limit], strict=True)
        assert_allclose(line[0], row[line[1]], atol=1e-9)


def without_diagonal(distances):
    return np.where(np.eye(len(distances)), np.nan, distances)


@pytest.mark.parametrize("name", NAMES)
def test_searches_match_brute_force(backend, name):
    given = case(name)
    radius = given.radius(0.1)
    with config_context(**SEVERAL_BLOCKS):
        model = NearestNeighbors(n_neighbors=4, radius=radius, **given.options)
        model.set_params(device=backend.option).fit(given.X)
        for queries, distances in [
            (None, without_diagonal(given.own_distances)),
            (given.X, given.own_distances),
            (given.new, given.new_distances),
        ]:
            assert_nearest(model.kneighbors(queries), distances)
            assert_within(model.radius_neighbors(queries, sort_results=True), distances, radius)


@pytest.mark.parametrize("name", ["float32", "csr", "precomputed"])
def test_any_number_of_neighbours(name):
    given = case(name, n=1100 if name == "float32" else 300)
    model, n = NearestNeighbors(**given.options).fit(given.X), given.X.shape[0]
    for k in 1, n - 70, n - 1:
        assert_nearest(model.kneighbors(n_neighbors=k), without_diagonal(given.own_distances))
    assert_nearest(model.kneighbors(given.new, n), given.new_distances)


@pytest.mark.parametrize(("p", "share"), [(np.inf, 0.02), (np.inf, 0.5), (3, 0.02), (0.5, 0.02)])
def test_other_powers_through_the_index(backend, p, share, monkeypatch):
    monkeypatch.setattr(minkowski, "_FEWEST_ROWS", 0)
    monkeypatch.setattr(minkowski, "_PAIRS_PER_CANDIDATE", 3)
    rng = np.random.default_rng(0)
    X, new = np.split(rng.normal(size=(130, 3)).astype(np.float32), [120])
    X = (4 * X).round() / 4 if p == np.inf else X
    X[7:10] = X[3]
    own, far = (cdist(rows, X, "minkowski", p=p) for rows in (X, new))
    radius = np.quantile(own, share) + 1e-9 * (p < np.inf)
    with config_context(working_memory=0.02):
        model = NearestNeighbors(n_neighbors=2, radius=radius, p=p, device=backend.option).fit(X)
        for queries, distances in (
            (None, without_diagonal(own)),
            (new, far),
            (csr_array(new[:2]), far[:2]),
        ):
            assert_nearest(model.kneighbors(queries), distances)
            assert_within(model.radius_neighbors(queries, sort_results=True), distances, radius)


@pytest.mark.parametrize("p", [3, 0.7])
def test_other_powers_sort_only_a_few_rows_for_each_query(p, monkeypatch):
    """Copies and far queries have nearly every row in their Euclidean ball."""
    rng, sorted_entries = np.random.default_rng(0), []
    X = rng.normal(size=(1600, 2))
    X[::2] = X[0]
    new = np.r_[X[:50], 1e4 * rng.normal(size=(50, 2))]
    monkeypatch.setattr(
        lists,
        "sorted_lists",
        lambda *given: sorted_entries.append(len(given[0].indices)) or sorted_lists(*given),
    )
    model = NearestNeighbors(n_neighbors=3, p=p, device="cpu").fit(X)
    assert_nearest(model.kneighbors(new), cdist(new, X, "minkowski", p=p))
    assert_nearest(model.kneighbors(), without_diagonal(cdist(X, X, "minkowski", p=p)))
    assert sum(sorted_entries) < 30 * len(X)


@pytest.mark.parametrize("sentinel", [-999_999, 1e30])
def test_queries_that_blur_the_screen_are_not_settled_pair_by_pair(sentinel, monkeypatch):
    monkeypatch.setattr(index, "_WORTH_UNSCREENING", 0)
    X, new = np.split(np.random.default_rng(0).normal(size=(1064, 30)).astype(np.float32), [1000])
    new[::2, 3] = sentinel
    built = index.Index(Space(Rows(X, CPU, 9.0), "sqeuclidean"))
    found = built.nearest(Space(Rows(new, CPU, abs(sentinel)), "sqeuclidean"), 5)
    distances = cdist(new, X, "sqeuclidean")
    assert_array_equal(found[1], np.argsort(distances, kind="stable")[:, :5])
    assert_array_equal(found[0], np.sort(distances)[:, :5])
    assert built.pairs_measured < 1.4 * distances.size


def test_a_radius_for_each_query(backend):
    given = case("euclidean")
    radii = np.r_[0, np.inf, 2, 2.1, np.linspace(5, 1, 8)]
    model = NearestNeighbors(device=backend.option).fit(given.X)
    found = model.radius_neighbors(given.new, radii, sort_results=True)
    assert_within(found, given.new_distances, radii)


@pytest.mark.parametrize("radius", [0.5, 1, 1.5])
def test_rows_of_zeros_are_at_1_under_cosine(backend, radius):
    X = np.array([[3.0, 1], [1, 2], [-1, 0.1]])
    blank = np.zeros((2, 2))
    model = NearestNeighbors(n_neighbors=2, metric="cosine", device=backend.option).fit(X)
    assert_nearest(model.kneighbors(blank), np.ones((2, 3)))
    assert_within(model.radius_neighbors(blank, radius, sort_results=True), np.ones((2, 3)), radius)
    model.fit(np.zeros((3, 2)))
    found = model.radius_neighbors(radius=radius, sort_results=True)
    assert_within(found, without_diagonal(np.ones((3, 3))), radius)


@pytest.mark.parametrize("name", ["euclidean", "csr"])
def test_queries_of_another_layout_and_dtype(name):
    given = case(name)
    new = given.new.toarray() if name == "csr" else csr_array(given.new)
    found = NearestNeighbors().fit(given.X).kneighbors(new.astype(np.float32))
    assert_nearest(found, given.new_distances)


def test_rows_that_differ_from_the_fitted_ones_only_at_the_end_are_new():
    X = case("euclidean").X
    edited = np.r_[X[:-1], [[0.5, 20]]]
    assert_nearest(NearestNeighbors().fit(X).kneighbors(edited), cdist(edited, X))


def test_only_stored_entries_of_a_graph_are_neighbours(backend):
    graph = csr_array(([2.0, 0, 5, 0, 1], [2, 1, 0, 2, 1], [0, 2, 3, 5]), shape=(3, 3))
    model = NearestNeighbors(metric="precomputed", device=backend.option).fit(graph)
    distances, indices = model.kneighbors(n_neighbors=1)
    assert (distances.tolist(), indices.tolist()) == ([[0], [5], [1]], [[1], [0], [1]])
    within = model.radius_neighbors(graph, 2, sort_results=True)[1]
    assert [line.tolist() for line in within] == [[1, 2], [], [2, 1]]
    with pytest.raises(ValueError, match=r"2 neighbors per samples are required.* only 1"):
        model.kneighbors(graph, 2)
    with pytest.raises(ValueError, match=r"3 neighbors .* only 2 .* counting each row itself"):
        model.kneighbors(n_neighbors=2)


def test_a_graph_may_be_stored_in_any_order_and_is_left_in_it(backend):
    given = case("graph")
    graphs = given.X, given.new
    for graph in graphs:
        order = np.random.default_rng(0).permuted(np.arange(graph.nnz).reshape(-1, 70), axis=1)
        graph.data, graph.indices = graph.data[order.ravel()], graph.indices[order.ravel()]
    before = given.X.indices.copy()
    model = NearestNeighbors(metric="precomputed", device=backend.option).fit(given.X)
    assert_nearest(model.kneighbors(), without_diagonal(given.own_distances))
    assert_nearest(model.kneighbors(given.new), given.new_distances)
    assert_array_equal(given.X.indices, before)
    assert not any(graph.has_canonical_format for graph in graphs)


def test_lists_of_every_length_are_sorted(backend):
    rng, device = np.random.default_rng(0), backend.device
    lengths = np.r_[0, 1, 2, 0, 9, 10, 37, 3000, 0]
    indices = np.concatenate([rng.permutation(5000)[:length] for length in lengths])
    distances = rng.integers(0, 20, len(indices)) / 7
    given = Lists(*map(device.put, (distances, indices, np.r_[0, lengths.cumsum()])))
    found = sorted_lists(given, device)
    order = np.lexsort((indices, distances, np.repeat(np.arange(len(lengths)), lengths)))
    assert_array_equal(device.read(found.indices), indices[order])
    assert_array_equal(device.read(found.distances), distances[order])


@pytest.mark.parametrize("value", [1, 0.1])  # The mean of three of the second is not itself.
def test_correlation_refuses_constant_rows(value):
    X, constant = np.random.default_rng(0).random((20, 3)), np.full((1, 3), value)
    for fitted, new in (X, constant), (np.r_[X, constant], X):
        with pytest.raises(ValueError, match="'correlation' gives NaN"):
            NearestNeighbors(metric="correlation").fit(fitted).kneighbors(new)


def test_multiples_of_a_row_tie_under_correlation(backend):
    X = np.outer([3, 7, 2.0**-600, 11, 1, 5], [1, 4, 2, 9, 0])
    model = NearestNeighbors(n_neighbors=6, metric="correlation", device=backend.option).fit(X)
    distances, indices = model.kneighbors(13 * X[4:5] + 6)
    assert (distances.tolist(), indices.tolist()) == ([[0] * 6], [list(range(6))])


@pytest.mark.parametrize("metric", ["chebyshev", "cityblock"])
@pytest.mark.parametrize("offset", [0, 1e14])
def test_boxes_of_wide_rows_lose_no_tie(metric, offset):
    """On a line, the boxes' bounds are as tight as their rounding allows."""
    rng = np.random.default_rng(0)
    X = rng.integers(0, 200, (500, 1)) * rng.choice([-0.1, 0.1], 37)
    X[::3] += offset
    model, distances = NearestNeighbors(metric=metric, device="cpu").fit(X), cdist(X, X, metric)
    order = np.argsort(distances, kind="stable")
    for k in 5, 70:
        assert_array_equal(model.kneighbors(X, k)[1], order[:, :k])
    radius = distances[1, order[1, 20]]
    assert_array_equal(model.radius_neighbors_graph(X, radius).toarray(), distances <= radius)
