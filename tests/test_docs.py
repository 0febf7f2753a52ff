"""The examples and the manual's code run, and do what they say."""

import doctest
import re
import sys

import pytest

import gpu_unsup
from gpu_unsup import plot
from tests.manual import EXAMPLES, IMAGES, PAGES, ROOT, pictures_saved_by, run


def test_the_anomaly_example(tmp_path):
    result = run(ROOT / "examples" / "anomalies.py", tmp_path)
    model = result["model"]
    assert result["caught"].all()
    assert result["false_alarms"].mean() < 0.004
    assert model.score(result["synthetic"]) == pytest.approx(
        model.score(result["held_out"]), abs=0.1
    )


def test_the_overview_example(tmp_path):
    result = run(ROOT / "examples" / "overview.py", tmp_path)
    assert result["arms"].max() + 1 == result["N_ARMS"]
    assert (tmp_path / "overview.png").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_python_blocks_run(page, tmp_path, capsys):
    run(page, tmp_path)
    text, printed = page.read_text(encoding="utf-8"), " ".join(capsys.readouterr().out.split())
    for name in pictures_saved_by(page):
        assert (tmp_path / name).exists()
    for output in re.findall(r"It prints:\s+```text\n(.*?)```", text, re.DOTALL):
        assert " ".join(output.split()) in printed


def test_every_picture_comes_from_code_that_runs():
    saved = [name for path in PAGES + EXAMPLES for name in pictures_saved_by(path)]
    assert sorted(saved) == sorted(path.name for path in IMAGES.glob("*.png"))


def test_the_reference_lists_every_public_name():
    reference = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    listed = set(re.findall(r"^::: gpu_unsup\.(?:\w+\.)*(\w+)$", reference, re.MULTILINE))
    ours = {n for n in gpu_unsup.__all__ if getattr(gpu_unsup, n).__module__.startswith("gpu_")}
    assert ours | set(plot.__all__) <= listed


@pytest.mark.parametrize("name", gpu_unsup.__all__)
def test_docstring_examples(name):
    public = getattr(gpu_unsup, name)
    if public.__module__.startswith("gpu_unsup"):
        assert doctest.testmod(sys.modules[public.__module__]).failed == 0
