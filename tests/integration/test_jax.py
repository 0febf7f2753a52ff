"""JAX arrays give NumPy's answers, as JAX arrays."""

import jax
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import gpu_unsup as gu
from tests.integration.workflows import WORKFLOWS, X, assert_same_answers, results

CPUS = jax.devices("cpu")


def put(values):
    return jax.device_put(values, CPUS[-1])


def read(array):
    assert array.device == CPUS[-1]
    return np.asarray(array)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("dtype", "worked_in", "x64"),
    [
        ("float32", np.float32, False),
        ("float16", np.float32, False),
        ("bfloat16", np.float32, False),
        ("float32", np.float32, True),
        ("float64", np.float64, True),
        ("uint8", np.float64, True),
    ],
)
@pytest.mark.parametrize("name", WORKFLOWS)
def test_arrays(name, dtype, worked_in, x64):
    with jax.enable_x64(x64):
        found = results(name, put, lambda rows: put(rows).astype(dtype))
        expected = results(name, np.array, lambda rows: rows.astype(worked_in))
        assert_same_answers(found, expected, read, has_64_bits=x64)


def test_integers_without_x64_come_back_as_float32():
    reduced = gu.PCA(2).fit_transform(put(X.astype(np.int32)))
    expected = gu.PCA(2).fit_transform(X.astype(np.int32))
    assert_same_answers([reduced], [expected], read, has_64_bits=False)


def test_a_sharded_array():
    by_rows = NamedSharding(Mesh(CPUS, "rows"), PartitionSpec("rows"))
    found = results("PCA", put, lambda rows: jax.device_put(rows, by_rows))
    assert all(isinstance(array, jax.Array) for array in found if np.ndim(array))
    assert_same_answers(found, results("PCA", np.array), np.asarray, has_64_bits=False)


def test_tracing_is_refused():
    with pytest.raises(jax.errors.JAXTypeError, match="trace"):
        jax.jit(gu.PCA(2).fit_transform)(X)


def test_row_numbers_and_running_means_are_not_rounded_without_x64():
    X = (1e6 + np.random.default_rng(0).normal(size=(30, 2))).astype(np.float32)
    scaler = gu.StandardScaler()
    for part in np.split(X, 10):
        scaler.partial_fit(put(part))
    np.testing.assert_allclose(scaler.mean_, X.mean(axis=0, dtype=np.float64), rtol=1e-14)
    assert gu.linkage(put(X)).dtype == np.float64
