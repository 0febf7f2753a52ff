"""Changes to the input that must leave every answer as it was, or carry it along."""

import inspect
from functools import partial

import numpy as np
import scipy.sparse
from numpy.testing import assert_array_equal

import gpu_unsup as gu
from tests.properties.containers import in_each_container
from tests.properties.problems import (
    ROUNDING,
    assert_same_bits,
    assert_same_to_rounding,
    other_shapes,
    problem,
    shapes,
    weighted,
)
from tests.properties.subjects import (
    ESTIMATORS,
    SUBJECTS,
    TAKE_NO_ROWS,
    expected,
    over,
    owed,
    subjects_for,
)


def takes_weights(subject):
    public = getattr(gu, subject.name)
    return "sample_weight" in inspect.signature(getattr(public, "fit", public)).parameters


def test_every_public_name_is_a_subject():
    assert {subject.name for subject in SUBJECTS} == set(gu.__all__) - TAKE_NO_ROWS


@shapes
@over(subjects_for("shift"))
def test_a_shift_costs_no_more_than_the_rounding_of_a_point(subject, dtype, d):
    """An expanded square would lose every digit at these offsets."""
    offset = {"float32": 2.0**12, "float64": 2.0**30}[dtype]
    far = problem(dtype, d).with_points(lambda rows: rows + offset)
    near = far.with_points(lambda rows: rows - offset)
    wanted = expected(subject, "shift", near, offset=offset)
    assert_same_to_rounding(subject(far), wanted, 4 * offset * np.finfo(dtype).eps)


@other_shapes
@over(subjects_for("rescale"))
def test_the_unit_changes_nothing_beyond_rounding(subject, dtype, d):
    """Squares of these units are in range, and their fourth powers are not."""
    plain, large = problem(dtype, d), 2.0 ** {"float32": 45, "float64": 300}[dtype]
    before = owed(subject, "rescale", subject(plain))
    for unit in large, 1 / large:
        scaled = plain.with_points(partial(np.multiply, unit))._replace(unit=unit)
        wanted = {name: answer.after(unit=unit) for name, answer in before.items()}
        assert_same_to_rounding(subject(scaled), wanted, ROUNDING[dtype])


@other_shapes
@over(subjects_for("permute"))
def test_the_order_of_rows_changes_nothing_beyond_rounding(subject, dtype, d):
    plain = problem(dtype, d)
    rows = np.random.default_rng(0).permutation(len(plain.X))
    wanted = expected(subject, "permute", plain, rows=rows)
    assert_same_to_rounding(subject(plain.with_rows(rows)), wanted, ROUNDING[dtype])


@other_shapes
@over(list(filter(takes_weights, subjects_for("repeat"))))
def test_whole_weights_equal_repeated_rows_to_rounding(subject, dtype, d):
    plain = problem(dtype, d, n=300)
    # As in scikit-learn, a row without weight can be core in DBSCAN, and join two clusters.
    least = int(subject.name.lower() == "dbscan")
    counts = np.random.default_rng(0).integers(least, 4, len(plain.X))
    rows = np.arange(len(counts)).repeat(counts)
    wanted = expected(subject, "repeat", plain._replace(weights=counts), rows=rows)
    assert_same_to_rounding(subject(plain.with_rows(rows)), wanted, ROUNDING[dtype])


@shapes
@over(subjects_for("duplicate"))
def test_equal_rows_get_finite_answers_that_are_equal_to_rounding(subject, dtype, d):
    """One row comes more often than any search has neighbours."""
    rows = np.r_[np.arange(200), np.arange(50), np.zeros(35, int)]
    found = subject(problem(dtype, d).with_rows(rows))
    assert all(np.isfinite(answer.array()).all() for answer in found.values())
    wanted = {name: a.after(rows=rows) for name, a in owed(subject, "duplicate", found).items()}
    assert_same_to_rounding(found, wanted, ROUNDING[dtype])


@shapes
@over(SUBJECTS)
def test_the_container_changes_no_bit(subject, dtype, d, tmp_path):
    plain = weighted(problem(dtype, d))
    wanted = subject(plain)
    for kind, held in in_each_container(plain, tmp_path):
        assert_same_bits(subject(held), wanted, kind)


def untidy_csr(rows):
    """Each value is stored as two halves, and the columns descend."""
    n, d = rows.shape
    halves, columns = np.tile(rows[:, ::-1] / 2, 2), np.tile(np.arange(d)[::-1], 2 * n)
    kept = halves.ravel() != 0
    ends = np.r_[0, np.count_nonzero(halves, axis=1).cumsum()]
    return scipy.sparse.csr_array((halves.ravel()[kept], columns[kept], ends), rows.shape)


@shapes
@over(subjects_for("csr"))
def test_csr_equals_dense_to_rounding_and_is_left_unchanged(subject, dtype, d):
    dense = problem(dtype, d).with_points(lambda rows: rows * (np.abs(rows) > 1 / d))
    sparse = dense._replace(X=untidy_csr(dense.X), new=untidy_csr(dense.new))
    assert_same_to_rounding(subject(sparse), expected(subject, "csr", dense), ROUNDING[dtype])
    for used, fresh in (sparse.X, untidy_csr(dense.X)), (sparse.new, untidy_csr(dense.new)):
        for part in "data", "indices", "indptr":
            assert_array_equal(getattr(used, part), getattr(fresh, part))


@other_shapes
@over(SUBJECTS)
def test_input_keeps_its_bits_and_no_answer_is_a_view_of_it(subject, dtype, d):
    given = weighted(problem(dtype, d))
    found = subject(given)
    for name, fresh in weighted(problem(dtype, d)).arrays().items():
        used = getattr(given, name)
        assert_array_equal(used, fresh, err_msg=name, strict=True)
        assert used.flags.writeable
        assert not any(np.shares_memory(used, answer.array()) for answer in found.values())


def joined(results):
    if isinstance(results[0], tuple):
        return tuple(map(joined, zip(*results, strict=True)))
    return (scipy.sparse.vstack if scipy.sparse.issparse(results[0]) else np.concatenate)(results)


@over(ESTIMATORS)
def test_a_new_row_is_answered_alike_in_any_batch(subject):
    def in_batches(model, name, *args, **kwargs):
        method = getattr(model, name)
        if "fit" in name or name == "score" or not args or np.ndim(args[0]) != 2:
            return method(*args, **kwargs)
        return joined([method(batch, **kwargs) for batch in np.split(args[0], [1, 3])])

    given = problem("float32", 40)
    wanted = {name: answer._replace(kind="number") for name, answer in subject(given).items()}
    assert_same_to_rounding(subject(given, in_batches), wanted, ROUNDING["float32"])
