"""Sums, squares and counts are wider than the data, or the data is refused."""

import numpy as np
import pytest

from tests.properties import answers
from tests.properties.problems import ROUNDING, assert_same_to_rounding, problem
from tests.properties.subjects import SUBJECTS, expected, over


def in_units_of(unit, p):
    return p.with_points(lambda rows: rows * unit)._replace(unit=unit)


def held(wanted):
    """The answers that the type can hold: not the squares, in these units."""
    return {name: answer for name, answer in wanted.items() if answer.power < 2}


@pytest.mark.parametrize("unit", [2.0**-90, 2.0**90], ids=["tiny", "huge"])
@over([s for s in SUBJECTS if str(s) != "KernelPCA-linear"])  # It refuses infinite eigenvalues.
def test_float32_rows_whose_squares_it_cannot_hold(subject, unit):
    plain = problem("float32", 3)
    wanted = held(expected(subject, "rescale", plain, unit=unit))
    assert_same_to_rounding(subject(in_units_of(unit, plain)), wanted, ROUNDING["float32"])


@pytest.mark.parametrize("unit", [2.0**-600, 2.0**600], ids=["tiny", "huge"])
@over(SUBJECTS)
def test_float64_rows_whose_squares_it_cannot_hold_are_refused_if_they_are_squared(subject, unit):
    plain = problem("float64", 3)
    given = plain.with_points(lambda rows: rows * unit)
    if not subject.is_among("GaussianMixture KernelPCA"):  # Their parameters are squares.
        given = given._replace(unit=unit)
    if subject.ask is answers.agreement or str(subject) in ("describe_clusters", "KMeans-cosine"):
        wanted = expected(subject, "rescale", plain, unit=unit)
        assert_same_to_rounding(subject(given), wanted, ROUNDING["float64"])
    else:
        with pytest.raises(ValueError, match="Rescale the data"):
            subject(given)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "float16"])
@over(SUBJECTS)
def test_narrow_types_give_the_answers_of_their_values(subject, dtype):
    """Differences, squares and sums of these values all overflow the type."""
    unit, middle = {"uint8": (17, 128), "int8": (17, 0), "float16": (4096, 0)}[dtype]
    wide = problem("float64", 3).with_points(lambda rows: np.rint(rows * unit + middle))
    narrow = wide.with_points(lambda rows: rows.astype(dtype))._replace(unit=unit)
    wide = narrow.with_points(lambda rows: rows.astype(np.float64))
    narrow = narrow._replace(
        labels=wide.labels.astype(np.int8), others=wide.others.astype(np.uint8)
    )
    assert_same_to_rounding(subject(narrow), subject(wide), ROUNDING["float64"])


@over([s for s in SUBJECTS if s.ask is answers.agreement])
def test_agreement_converges_when_products_of_counts_pass_64_bits(subject):
    plain = problem("float32", 3)
    fewer, more = (plain.with_rows(np.tile(np.arange(200), copies)) for copies in (100, 2000))
    more = more._replace(labels=more.labels.astype(np.int8), others=more.others.astype(np.int8))
    assert_same_to_rounding(subject(more), subject(fewer), 2e-3)
