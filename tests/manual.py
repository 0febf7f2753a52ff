"""Running the manual's code. `python -m tests.manual` redraws its pictures from that code."""

import re
import runpy
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from matplotlib import pyplot
from PIL import Image

ROOT = Path(__file__).parents[1].resolve()
IMAGES = ROOT / "docs" / "images"
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md")))
    if "```python" in (text := page.read_text(encoding="utf-8")) and "import cupy" not in text
]
EXAMPLES = sorted((ROOT / "examples").glob("*.py"))


def code_of(path):
    """A script, or a page's Python blocks as one."""
    text = path.read_text(encoding="utf-8")
    return text if path.suffix == ".py" else "".join(re.findall(r"```python\n(.*?)```", text, re.S))


def pictures_saved_by(path):
    return re.findall(r'savefig\("(\w+\.png)"', code_of(path))


def run(path, folder):
    """Run a page or a script in `folder`, and return its variables."""
    pyplot.switch_backend("agg")
    try:
        with chdir(folder):
            if path.suffix == ".py":
                return runpy.run_path(path)
            exec(compile(code_of(path), f"<{path.name}>", "exec"), variables := {})
            return variables
    finally:
        pyplot.close("all")


def redraw():
    with TemporaryDirectory() as folder:
        for path in filter(pictures_saved_by, PAGES + EXAMPLES):
            run(path, folder)
            for name in pictures_saved_by(path):
                with Image.open(Path(folder, name)) as picture:
                    # A palette makes the file several times smaller.
                    small = picture.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)
                small.save(IMAGES / name, optimize=True)


if __name__ == "__main__":
    redraw()
