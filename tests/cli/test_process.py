"""A command in a process of its own, which does without pandas and some of SciPy."""

import subprocess
import sys

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

_REPORT_IMPORTS = """
import sys
from gpu_unsup.cli import main
assert main() == 0
print({"pandas", "scipy.stats.distributions"} & set(sys.modules))
import scipy.stats
from scipy.stats import norm
from scipy.stats.mstats import gmean
print(scipy.stats.norm is norm, gmean([1, 4]))
"""


@pytest.mark.usefixtures("shops")
def test_what_no_command_uses_is_not_imported_but_scipy_stays_whole():
    words = ["cluster", "shops.csv", "--k", "3", "--save", "m", "-o", "out.parquet"]
    printed = subprocess.check_output([sys.executable, "-c", _REPORT_IMPORTS, *words], text=True)
    assert printed.splitlines()[-2:] == ["set()", "True 2.0"]


def test_a_table_from_pandas_gives_the_same_without_it(shops, cli, installed):
    table = shops.assign(
        sort=shops.kind.astype("category"),
        big=(shops.a > 4).astype("boolean"),
        count=shops.b.round().astype("Int64").where(shops.index != 3),
        at=pd.to_datetime(shops.index + 1, unit="ns", utc=True),
        wait=pd.to_timedelta(shops.index, unit="ns"),
        month=pd.period_range("2020-01", periods=len(shops), freq="M"),
    )
    table.set_index("kind").to_parquet("in.parquet")
    words = ["cluster", "in.parquet", "--k", "3", "--missing", "median", "--json", "-o"]
    alone, here = installed(*words, "alone.parquet").facts, cli(*words, "here.parquet").facts
    assert alone["clusters"] == here["clusters"]
    assert alone["columns"] == ["a", "b", "c", "count"]
    assert_frame_equal(pd.read_parquet("alone.parquet"), pd.read_parquet("here.parquet"))


@pytest.mark.parametrize("as_index", [False, True])
def test_periods_are_not_written_to_csv_as_the_integers_that_store_them(shops, installed, as_index):
    table = shops.assign(month=pd.period_range("2020-01", periods=len(shops), freq="M"))
    (table.set_index("month") if as_index else table).to_parquet("in.parquet")
    refusal = installed("cluster", "in.parquet", "--k", "3", "-o", "out.csv").refusal
    assert "'month' is pandas.period, which CSV cannot hold" in refusal
