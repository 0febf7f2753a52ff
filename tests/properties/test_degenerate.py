"""Data with too little in it gets the right answer, a finite one, or an error that says why."""

import numpy as np
import pytest

from tests.properties import answers
from tests.properties.problems import N_GROUPS, ROUNDING, assert_same_to_rounding, problem
from tests.properties.subjects import SUBJECTS, expected, over, owed, subjects_for

dtypes = pytest.mark.parametrize("dtype", ROUNDING)
pytestmark = pytest.mark.filterwarnings("ignore:Number of distinct clusters")
# With as many rows as groups, these lack neighbours or a cluster of two.
NEED_MORE_ROWS = (
    "HDBSCAN KNeighborsTransformer NearestNeighbors TSNE choose_k k_distances kneighbors_graph "
    "trustworthiness"
)
NAMES_THE_ROWS = r"n_samples|1 sample|\d rows"


def assert_finite(found):
    for name, answer in found.items():
        assert np.isfinite(answer.array()).all(), name


@pytest.mark.parametrize(("dtype", "d"), [("float32", 3), ("float64", 40), ("float64", 1)])
@over(subjects_for("widen"))
def test_a_constant_column_changes_only_answers_that_have_a_place_for_it(subject, dtype, d):
    """At a width of 1, this also holds the routes for one column to those for several."""
    plain = problem(dtype, d)
    found = subject(plain.with_points(lambda rows: np.insert(rows, 1, 1000 / 7, axis=1)))
    assert_finite(found)
    if d == 1 and subject.name == "PCA":
        with pytest.raises(ValueError, match="n_components"):
            subject(plain)
        return
    wanted = expected(subject, "widen", plain)
    wanted = {k: a for k, a in wanted.items() if a.value.shape == found[k].array().shape}
    assert_same_to_rounding(found, wanted, ROUNDING[dtype])


@dtypes
@over(SUBJECTS)
def test_columns_that_follow_from_one(subject, dtype):
    assert_finite(
        subject(
            problem(dtype, 3).with_points(lambda rows: rows[:, :1] * np.array([1, 2, -3], dtype))
        )
    )


@pytest.mark.parametrize(("dtype", "value"), [("float32", 0.1), ("float64", 0)])
@over(SUBJECTS)
def test_rows_that_are_all_equal(subject, dtype, value):
    given = problem(dtype, 3)._replace(X=np.full((200, 3), value, dtype))
    needs_direction = subject.is_among("KMeans KMedoids") and subject.is_among("cosine")
    if subject.name == "choose_k" or (needs_direction and not value):
        with pytest.raises(ValueError, match=r"duplicate rows|all zeros"):
            subject(given)
    elif subject.name == "davies_bouldin_score":
        assert subject(given)["score"].value == np.inf  # The worst, where 0 would be the best.
    else:
        found = subject(given)
        assert_finite(found)
        # Some rows must be split off to make the clusters asked for, and each is at 0 from itself.
        if not subject.is_among(
            "AgglomerativeClustering pairwise_distances radius_neighbors_graph"
        ):
            first = np.zeros(200, int)
            wanted = {k: a.after(rows=first) for k, a in owed(subject, "duplicate", found).items()}
            assert_same_to_rounding(found, wanted, ROUNDING[dtype])


@dtypes
@over(SUBJECTS)
def test_as_many_rows_as_clusters(subject, dtype):
    plain = problem(dtype, 3)
    given = plain.with_rows(np.unique(plain.labels, return_index=True)[1])
    if subject.is_among(NEED_MORE_ROWS) or subject.ask is answers.separation:
        with pytest.raises(ValueError, match=NAMES_THE_ROWS + "|cannot score k=4"):
            subject(given)
        return
    found = subject(given)
    assert_finite(found)
    if "labels" in found and not subject.is_among("fit"):  # A mini-batch can miss a row.
        wanted = [-1] * N_GROUPS if subject.name.lower() == "dbscan" else list(range(N_GROUPS))
        assert sorted(found["labels"].array()) == wanted


@over(SUBJECTS)
def test_one_row(subject):
    given = problem("float64", 3).with_rows([0])
    works = "DBSCAN KernelPCA StandardScaler dbscan describe_clusters partial_fit streamed=True"
    if (
        subject.is_among(works)
        or subject.ask is answers.agreement
        or subject.name.startswith(("pairwise", "radius"))
    ):
        assert_finite(subject(given))
    else:
        with pytest.raises(ValueError, match=NAMES_THE_ROWS):
            subject(given)
