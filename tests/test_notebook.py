"""The notebook's Python runs. Its lines for pip and the shell are left out."""

import json

from tests.manual import ROOT, run


def test_the_notebook(tmp_path):
    notebook = json.loads((ROOT / "examples" / "hosted_notebook.ipynb").read_bytes())
    cells = ["".join(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] == "code"]
    script = tmp_path / "notebook.py"
    script.write_text("\n".join(cell for cell in cells if cell[0] not in "%!"), encoding="utf-8")
    assert run(script, tmp_path)["agreement"] > 0.99
