"""The examples and the manual's code run, and do what they say."""

import doctest
import re
import runpy
from pathlib import Path

import pytest

from gpu_unsup.cluster import _kmeans

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *(ROOT / "docs" / f"{page}.md" for page in ("kmeans", "mixture"))]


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


def test_docstring_example():
    assert doctest.testmod(_kmeans) == (0, 3)
