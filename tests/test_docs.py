"""The examples and the manual's code run, and do what they say."""

import doctest
import re
import runpy
import sys
from pathlib import Path

import pytest

import gpu_unsup

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
    if "```python" in (text := page.read_text(encoding="utf-8")) and "import cupy" not in text
]


def test_the_anomaly_example():
    result = runpy.run_path(ROOT / "examples" / "anomalies.py")
    model = result["model"]
    assert result["caught"].all()
    assert result["false_alarms"].mean() < 0.004
    assert model.score(result["synthetic"]) == pytest.approx(
        model.score(result["held_out"]), abs=0.1
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_python_blocks_run(page):
    blocks = re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    assert blocks
    exec("".join(blocks), {})


@pytest.mark.parametrize("name", gpu_unsup.__all__)
def test_docstring_examples(name):
    public = getattr(gpu_unsup, name)
    if public.__module__.startswith("gpu_unsup"):
        assert doctest.testmod(sys.modules[public.__module__]).failed == 0
