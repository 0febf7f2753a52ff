"""An epoch of UMAP's descent, against its formulas in float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpu_unsup.kernels.layout import Epoch, Forces, moved

FORCES = Forces(1.6, 0.9, 1.5)


def naive(positions, anchors, partners, epoch, forces):
    own, (a, b, repulsion) = positions.astype(float), forces

    def gaps_from(others):
        gaps = own - others
        return gaps, np.maximum((gaps**2).sum(axis=1, keepdims=True), 1e-300)

    for slots, offsets in zip(epoch.slots, epoch.offsets, strict=True):
        for slot in slots:
            gaps, s = gaps_from(anchors[partners[slot]])
            pull = -2 * a * b * s ** (b - 1) / (1 + a * s**b) * gaps
            own = own + epoch.rate * pull.clip(-4, 4)
        pushes = 0
        for offset in offsets:
            gaps, s = gaps_from(epoch.crowd.T[np.arange(len(own)) % epoch.period + offset])
            pushes += (2 * repulsion * b / (1 + a * s**b) / (0.001 + s) * gaps).clip(-4, 4)
        own = own + epoch.rate * pushes
    return own


def draw(n, c, period, rate, rounds):
    rng = np.random.default_rng(c)
    positions, anchors, crowd = (
        rng.normal(size=shape).astype("f4") / c**0.5 for shape in [(n, c), (50, c), (c, 90)]
    )
    partners, slots, offsets = (
        rng.integers(stop, size=shape, dtype="i4")
        for stop, shape in [(50, (7, n)), (7, (rounds, 2)), (91 - period, (rounds, 3))]
    )
    positions[0] = anchors[partners[slots[0, 0], 0]]  # No gap, so no direction.
    return positions, anchors, partners, Epoch(slots, offsets, crowd, period, rate)


def run(device, positions, anchors, partners, epoch, forces=FORCES):
    on_device = Epoch(*map(device.put, epoch[:3]), *epoch[3:])
    arrays = map(device.put, (positions, anchors, partners))
    return device.read(moved(*arrays, on_device, forces, device))


def check_epoch(device, n=141, c=2, period=64, forces=FORCES):
    # Steps are short, or each would magnify the roundings of the last.
    inputs = draw(n, c, period, rate=0.004, rounds=2)
    assert_allclose(run(device, *inputs, forces), naive(*inputs, forces), atol=3e-6)


@pytest.mark.parametrize(
    ("n", "c", "period"), [(301, 2, 64), (1, 1, 32), (70, 3, 1), (37, 9, 32), (9, 128, 1)]
)
def test_an_epoch_follows_the_formulas(backend, n, c, period):
    check_epoch(backend.device, n, c, period)


@pytest.mark.parametrize("forces", [Forces(0.1, 1.9, 0.0), Forces(30.0, 0.3, 4.0)])
def test_other_curves(backend, forces):
    check_epoch(backend.device, forces=forces)


@pytest.mark.parametrize("scale", [0, 1e-25, 1e12])
@pytest.mark.parametrize("forces", [Forces(1e6, 1e6, 1e6), Forces(1e-6, 1e-6, 0.0)])
def test_extreme_distances_and_curves_give_bounded_steps(backend, scale, forces):
    positions, anchors, partners, epoch = draw(20, 2, 32, rate=1.0, rounds=1)
    epoch = epoch._replace(crowd=epoch.crowd * scale)
    after = run(backend.device, positions * scale, anchors * scale, partners, epoch, forces)
    assert np.abs(after - positions * scale).max() <= 5 * 4


def test_with_a_period_of_one_a_vertex_moves_alike_in_any_company(backend):
    positions, anchors, partners, epoch = draw(150, 2, 1, rate=1.0, rounds=5)
    together = run(backend.device, positions, anchors, partners, epoch)
    alone = run(backend.device, positions[137:140], anchors, partners[:, 137:140], epoch)
    assert_array_equal(alone, together[137:140])
