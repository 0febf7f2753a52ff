"""Cosine k-means, and Parquet columns of lists."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.preprocessing import normalize

import gpu_unsup

_rng = np.random.default_rng(0)
SUBJECTS = np.arange(90) % 3
# Lengths vary so much that Euclidean clusters would go by them.
X = (np.eye(3, 5)[SUBJECTS] + _rng.normal(0, 0.1, (90, 5))) * _rng.lognormal(0, 2, (90, 1))
FLOATS = pa.list_(pa.float32())


def write(vectors, kind=FLOATS, name="in.parquet", **others):
    titles = [f"title {i}" for i in range(len(vectors))]
    table = pa.table({"title": titles, "vec": pa.array(list(vectors), kind), **others})
    pq.write_table(table, name, row_group_size=40)
    return pq.read_table(name)


@pytest.mark.parametrize(
    ("options", "method"),
    [("--k 3", "kmeans"), ("--k auto --max-k 5", "kmeans"), ("--k 3 --batch-size 30", "minibatch")],
)
def test_the_fit_the_scores_and_the_saved_model_go_by_direction(run, options, method):
    np.save("in.npy", X)
    facts = run(f"cluster in.npy {options} --metric cosine --save m -o out.npy --json").facts
    labels = np.load("out.npy")
    assert (facts["method"], adjusted_rand_score(labels, SUBJECTS)) == (method, 1)
    silhouette = pytest.approx(silhouette_score(X, labels, metric="cosine"))
    assert facts["silhouette"] == silhouette
    if "auto" in options:
        assert facts["choice"]["scores"][1] == silhouette

    np.save("new.npy", normalize(X))
    assert run("predict m new.npy -o again.npy --json").facts["silhouette"] == silhouette
    assert np.load("again.npy").tolist() == labels.tolist()


def test_a_vector_of_zeros_is_labelled(run):
    np.save("in.npy", rows := np.r_[X, np.zeros((1, 5))])
    facts = run("cluster in.npy --k 3 --metric cosine -o out.npy --json").facts
    expected = silhouette_score(rows, np.load("out.npy"), metric="cosine")
    assert facts["silhouette"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("kind", "dtype"),
    [
        (FLOATS, "float32"),
        (pa.large_list(pa.float64()), "float64"),
        (pa.list_(pa.int16(), 5), "float32"),
    ],
    ids=str,
)
def test_the_only_usable_column_is_used_and_kept_whole(run, kind, dtype):
    table = write(np.rint(30 * X).astype(np.int16).tolist(), kind)
    result = run("cluster in.parquet --k 3 --metric cosine -o out.parquet")
    assert f"Clustering 5 columns as {dtype}" in result.out
    written = pq.read_table("out.parquet")
    assert written.drop_columns("cluster").equals(table)
    assert adjusted_rand_score(written["cluster"], SUBJECTS) > 0.9


def test_beside_numbers_lists_are_used_only_if_named_and_the_model_remembers_them(run):
    write(X, year=SUBJECTS * 1.5)
    assert "vec (lists, which --columns can choose)" in run("cluster in.parquet --k 3").out
    facts = run("reduce in.parquet --columns vec year --save m -o fit.npy --json").facts
    assert facts["columns"] == [*(f"vec[{i}]" for i in range(5)), "year"]
    assert_allclose(gpu_unsup.load("m").mean_, [*X.mean(axis=0), 1.5], rtol=1e-5)

    pq.write_table(pq.read_table("in.parquet").select([2, 1])[:7], "new.parquet")
    assert run("predict m new.parquet -o new.npy").status == 0
    assert_allclose(np.load("new.npy"), np.load("fit.npy")[:7], atol=1e-9)
    write(X[:, :4], year=SUBJECTS)
    assert "5 numbers in each row of column 'vec', but" in run("predict m in.parquet").refusal


@pytest.mark.parametrize(("fitted", "new"), [(3, 2), (4, 1), (1, 4)])
def test_lists_of_other_lengths_are_refused_though_they_add_up(run, fitted, new):
    write(X[:, :fitted], more=X[:, fitted:].tolist())
    assert run("cluster in.parquet --columns vec more --k 3 --save m").status == 0
    write(X[:, :new], more=X[:, new:].tolist())
    assert f"column 'vec', but the file gives {new}." in run("predict m in.parquet").refusal


def test_a_model_from_python_takes_a_column_of_lists(run):
    write(X)
    gpu_unsup.save(model := gpu_unsup.KMeans(3, metric="cosine", random_state=0).fit(X), "m")
    assert run("predict m in.parquet --columns vec -o out.npy").status == 0
    assert np.load("out.npy").tolist() == model.labels_.tolist()


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ([1, 2], "'vec' holds 2 numbers in data row 51, but 5 in row 1"),
        ([], "'vec' holds 0 numbers in data row 51"),
        (None, "'vec' has no value in data row 51"),
        ([1, 2, None, 4, 5], "'vec' has no value in data row 51"),
        ([1, 2, np.inf, 4, 5], "'vec[2]' is infinite in data row 51"),
    ],
)
def test_a_faulty_list_is_named_by_its_row(run, cell, message):
    write([*X[:50], cell, *X[50:]])
    assert message in run("cluster in.parquet --k 3").refusal


def test_null_lists_can_be_skipped(run):
    write([None, *X])
    result = run("cluster in.parquet --k 3 --metric cosine --missing skip -o out.parquet")
    assert "Skipped 1 row with missing values in vec." in result.out
    first, *labels = pq.read_table("out.parquet")["cluster"].to_pylist()
    assert (first, adjusted_rand_score(labels, SUBJECTS)) == (None, 1)


def test_what_lists_cannot_do_is_refused_before_the_fit(run):
    write(X)
    result = run("cluster in.parquet --k 3 -o out.csv")
    assert ("CSV cannot hold" in result.refusal, result.out) == (True, "")
    write(X, other=X.tolist())
    assert "Name the columns with --columns" in run("cluster in.parquet --k 3").refusal
    write([[], None, []])
    assert "holds no numbers" in run("cluster in.parquet --k 2").refusal
