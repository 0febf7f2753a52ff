"""What the kernels assume of the hardware. On a card these also show that the emulator is right."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpu_unsup.kernels.cuda.catalog import THREADS, WARP
from tests.kernels.cuda.probes import PROBES

PRODUCTS = 256


def run(backend, probe, *arguments, blocks=1, shared_bytes=0):
    """Launch a probe, and return what each array holds afterwards."""
    device = backend.device
    with device.active():
        placed = [device.put(a) if isinstance(a, np.ndarray) else a for a in arguments]
        device.launch(PROBES[probe], blocks, *placed, shared_bytes=shared_bytes)
        return [device.read(array) for array in placed if not isinstance(array, int)]


def multiply(backend, A, B, C):
    """The device's C + A B, the exact one, and the sum of its terms' magnitudes."""
    A, B = (np.broadcast_to(M, (PRODUCTS, 16, m)).astype(np.float16) for M, m in [(A, 16), (B, 8)])
    C = np.broadcast_to(C, (PRODUCTS, 16, 8))
    A, B, C = (M.astype(np.float32) for M in (A, B, C))
    result = run(backend, "multiply", A, B, C, blocks=PRODUCTS * WARP // THREADS)[2]
    A, B = A.astype(np.float64), B.astype(np.float64)
    return result, C + A @ B, abs(C) + abs(A) @ abs(B)


def test_mma_fragments_lie_where_the_tile_puts_them(gpu_backend):
    rng = np.random.default_rng(0)
    A, B, C = (rng.integers(-9, 10, (PRODUCTS, 16, m)) for m in (16, 8, 8))
    result, exact, _ = multiply(gpu_backend, A, B, C)
    assert_array_equal(result, exact)


@pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning")
@pytest.mark.parametrize(
    ("A", "B", "C"),
    [(np.inf, 1, 0), (np.inf, -2, 3), (1, 1, -np.inf), (np.inf, 0, 0), (np.inf, 1, -np.inf)],
)
def test_mma_treats_infinity_as_plain_arithmetic_does(gpu_backend, A, B, C):
    result, exact, _ = multiply(gpu_backend, A, B, C)
    assert not np.isfinite(exact).any()
    assert_array_equal(result, exact)


def test_mma_keeps_subnormal_halves(gpu_backend):
    result, exact, _ = multiply(gpu_backend, 3 * 2.0**-24, 0.5, 0)
    assert exact.min() > 0
    assert_array_equal(result, exact)


@pytest.mark.parametrize("terms", ["mixed_signs", "one_sign", "wide_range", "under_the_last_place"])
def test_mma_loses_no_more_than_the_bound_allows(gpu_backend, terms):
    rng = np.random.default_rng(0)
    A, B, C = (rng.uniform(-1, 1, (PRODUCTS, 16, m)) for m in (16, 8, 8))
    if terms == "one_sign":
        A, B, C = abs(A), abs(B), abs(C)
    elif terms == "wide_range":
        A, B, C = (M * 2.0 ** rng.integers(-12, 1, M.shape) for M in (A, B, C))
    elif terms == "under_the_last_place":  # A truncating adder drops all sixteen.
        A, B, C = 2.0**-11 * (1 - 2.0**-11), 2.0 ** -rng.integers(8, 15, (PRODUCTS, 1, 8)), 1
    exponent = re.search(r"MMA_ERROR = 0x1p(-\d+)f", PROBES["multiply"].source)[1]
    result, exact, magnitude = multiply(gpu_backend, A, B, C)
    assert (abs(result - exact) / magnitude).max() <= 2.0 ** int(exponent)


def test_conversions_round_to_nearest_and_keep_subnormals(gpu_backend):
    values = np.random.default_rng(0).uniform(-1, 1, 2 * THREADS) * np.logspace(-9, 0, 2 * THREADS)
    values[:4] = 1 + 2.0**-11, 1 + 3 * 2.0**-11, 1e-42, -1e-45
    values = values.astype(np.float32)
    outputs = np.zeros(THREADS, np.uint32), np.zeros_like(values), np.zeros(THREADS)
    _, packed, unpacked, widened = run(gpu_backend, "convert", values, *outputs)
    assert_array_equal(packed.view(np.float16), values.astype(np.float16))
    assert_array_equal(unpacked, values.astype(np.float16))
    assert_array_equal(widened, values[:THREADS].astype(np.float64))


def test_warp_and_block_collectives(gpu_backend):
    values = np.random.default_rng(0).integers(0, 11, THREADS, dtype=np.int32)
    results = run(gpu_backend, "exchange", values, np.zeros((6, THREADS), np.int64))[1]
    warps, lanes = values.reshape(-1, WARP).astype(np.int64), np.arange(WARP)
    expected = [
        warps[:, [5]],
        warps[:, lanes ^ 9] * 0x100000001,
        (warps % 2 << lanes).sum(axis=1, keepdims=True),
        ((warps[:, :, None] == warps[:, None, :]) << lanes).sum(axis=2),
        sum(warps[:, lanes ^ bits] for bits in range(0, 16, 2)),
        values.reshape(-1, 4).sum(axis=0)[lanes % 4],
    ]
    for result, wanted in zip(results, expected, strict=True):
        assert_array_equal(result.reshape(warps.shape), np.broadcast_to(wanted, warps.shape))


def test_asynchronous_copies_into_more_than_48_kb_of_shared_memory(gpu_backend):
    values = np.arange(60 * 256, dtype=np.uint32).reshape(-1, 4)
    arguments = values, len(values), np.zeros_like(values)
    _, result = run(gpu_backend, "reverse_through_shared", *arguments, shared_bytes=values.nbytes)
    assert_array_equal(result, values[::-1])
