"""The blocks of docs/integrations.md. The default tests pass over their `py` fences."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "integrations.md"


def run_recipe(heading, **variables):
    """Run the blocks of one section, and return their variables."""
    section = PAGE.read_text(encoding="utf-8").split(f"\n## {heading}\n")[1].split("\n## ")[0]
    exec("".join(re.findall(r"```py\n(.*?)```", section, re.DOTALL)), variables)
    return variables
