"""Precomputed distances give the answers of the rows that they were measured on."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import gpu_unsup as gu
from tests.properties.containers import in_each_container
from tests.properties.problems import (
    ROUNDING,
    assert_same_bits,
    assert_same_to_rounding,
    problem,
    weighted,
)
from tests.properties.subjects import SUBJECTS, expected, over

NEED_ROWS = "KMeans MiniBatchKMeans linkage ward cosine manhattan approximate=True"
TAKE_GRAPHS = (  # HDBSCAN does too, but not for its membership vectors.
    "DBSCAN KNeighborsTransformer NearestNeighbors TSNE UMAP dbscan k_distances kneighbors_graph "
    "radius_neighbors_graph"
)


def takes_distances(subject):
    has_metric = "metric" in inspect.signature(getattr(gu, subject.name)).parameters
    return has_metric and not subject.is_among(NEED_ROWS) and "pairwise" not in subject.name


MEASURED = [s for s in SUBJECTS if takes_distances(s) or str(s) == "KernelPCA-rbf"]


def precomputed(subject):
    options = {"kernel" if subject.name == "KernelPCA" else "metric": "precomputed"}
    options |= {"init": "random"} if subject.name == "TSNE" else {}
    return subject._replace(options=subject.options | options)


def measured(subject, p):
    def measure(rows):
        distances = cdist(rows, p.X)
        values = np.exp(-0.02 * distances**2) if subject.name == "KernelPCA" else distances
        return values.astype(rows.dtype)

    return p.with_points(measure)


@pytest.mark.parametrize("dtype", ROUNDING)
@over(MEASURED)
def test_a_matrix_gives_the_rows_answers_in_any_order_and_unit(subject, dtype):
    plain, rows = weighted(problem(dtype, 40)), np.random.default_rng(0).permutation(200)
    matrices = measured(subject, plain.with_rows(rows)._replace(weights=plain.weights[rows]))
    for unit in [1] if subject.name == "KernelPCA" else [2.0**-45, 2.0**45]:
        given = matrices.with_points(lambda matrix, unit=unit: matrix * unit)._replace(unit=unit)
        wanted = expected(subject, "precompute", plain, unit=unit, rows=rows)
        assert_same_to_rounding(precomputed(subject)(given), wanted, ROUNDING[dtype])


@over(MEASURED)
def test_a_matrix_is_read_from_any_container_and_left_alone(subject, tmp_path):
    given, fresh = (measured(subject, problem("float64", 40, n=100)) for _ in range(2))
    wanted = precomputed(subject)(given)
    for name, matrix in fresh.arrays().items():
        assert_array_equal(getattr(given, name), matrix, err_msg=name)
    for kind, held in in_each_container(given, tmp_path):
        assert_same_bits(precomputed(subject)(held), wanted, kind)


@over([s for s in MEASURED if s.is_among(TAKE_GRAPHS)])
def test_a_graph_that_stores_every_pair_equals_the_matrix(subject):
    def graph(matrix):
        return csr_array((matrix.ravel(), np.indices(matrix.shape).reshape(2, -1)))

    given, subject = measured(subject, problem("float64", 40)), precomputed(subject)
    graphs = given._replace(X=graph(given.X), new=graph(given.new))
    assert_same_to_rounding(subject(graphs), subject(given), ROUNDING["float64"])


@over(MEASURED)
def test_what_is_no_distance_is_named(subject):
    # As in scikit-learn, a tree of merges may be built from similarities with their signs changed.
    takes_negatives = subject.is_among("AgglomerativeClustering KernelPCA")
    for flaw, message in [(np.nan, "NaN")] + [(-1, "(?i)negative")] * (not takes_negatives):
        given = measured(subject, problem("float64", 40))
        given.X[3, 7] = given.X[7, 3] = flaw
        with pytest.raises(ValueError, match=message):
            precomputed(subject)(given)
