"""Changes to the input that must leave every answer as it was, or carry it along."""

import inspect
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal
from threadpoolctl import ThreadpoolController

import gpu_unsup as gu
from gpu_unsup._core import pool
from gpu_unsup.kernels.cpu import cells
from tests.properties.problems import assert_same_bits, assert_same_to_rounding, problem
from tests.properties.subjects import SUBJECTS, TAKE_NO_ROWS, owed, subjects_for

BLAS = ThreadpoolController().select(user_api="blas")
ROUNDING = {"float32": 1e-4, "float64": 1e-9}  # Iterative eigensolvers stop at a tenth of these.
# Narrow and wide rows take different kernels.
shapes = pytest.mark.parametrize(("dtype", "d"), [("float32", 40), ("float64", 3)])
other_shapes = pytest.mark.parametrize(("dtype", "d"), [("float32", 3), ("float64", 40)])


@pytest.fixture(autouse=True)
def on_the_cpu(monkeypatch):
    monkeypatch.setenv("GPU_UNSUP_DEVICE", "cpu")


def over(subjects):
    return pytest.mark.parametrize("subject", subjects, ids=str)


def takes_weights(subject):
    public = getattr(gu, subject.name)
    return "sample_weight" in inspect.signature(getattr(public, "fit", public)).parameters


def weighted(p):
    return p._replace(weights=np.random.default_rng(0).integers(1, 4, len(p.X)).astype(float))


def expected(subject, change, before, **how):
    return {name: a.after(**how) for name, a in owed(subject, change, subject(before)).items()}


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


def strided(array, path):
    return np.flip(np.flip(array).repeat(2, axis=-1))[..., ::2]


def read_only(array, path):
    return np.broadcast_to(array, array.shape)


def memory_map(array, path):
    np.save(path, array)
    return np.load(path, mmap_mode="r")


CONTAINERS = {
    "list": lambda array, path: array.tolist(),
    "Fortran order": lambda array, path: np.asfortranarray(array),
    "strided": strided,
    "read-only": read_only,
    "memory map": memory_map,
    "pandas": lambda array, path: (pd.Series, pd.DataFrame)[array.ndim - 1](array),
    "polars": lambda array, path: (pl.Series, pl.DataFrame)[array.ndim - 1](array),
}


@shapes
@over(SUBJECTS)
def test_the_container_changes_no_bit(subject, dtype, d, tmp_path):
    plain = weighted(problem(dtype, d))
    wanted = subject(plain)
    for kind, put in CONTAINERS.items():
        if kind == "list" and dtype == "float32":  # Python's numbers are float64.
            continue
        held = {k: put(v, tmp_path / f"{kind} {k}.npy") for k, v in plain.arrays().items()}
        assert_same_bits(subject(plain._replace(**held)), wanted, kind)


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


@shapes
@over(SUBJECTS)
def test_the_thread_count_changes_no_bit(subject, dtype, d, monkeypatch):
    monkeypatch.setattr(pool, "_SMALLEST_TASK", 20_000)  # So that small work is shared too.
    given, found = weighted(problem(dtype, d, n=700)), []
    for n_threads, n_blas_threads in (1, 1), (5, 2):
        for module in pool, cells:
            monkeypatch.setattr(module, "thread_count", lambda n=n_threads: n)
        with BLAS.limit(limits=n_blas_threads):
            found.append(subject(given))
    assert_same_bits(*found, "threads")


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
