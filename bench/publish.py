"""Write docs/ratios.md from saved runs: `python -m bench.publish RUN.json ...`.

Of a case that is in several, the last run counts, with all of its contestants.
"""

import json
import sys
from itertools import groupby
from pathlib import Path

from bench.report import compare, summary
from gpu_unsup.timing import Outcome

_PAGE = Path(__file__).parents[1] / "docs" / "ratios.md"
_UNUSED_ON_A_CPU = ("cupy", "nvidia")


def page(runs: list[dict]) -> str:
    by_case = {
        case: [Outcome(**each) for each in group]
        for run in runs
        for case, group in groupby(run["outcomes"], lambda each: each["case"])
    }
    outcomes = [outcome for group in by_case.values() for outcome in group]
    rows, machine = compare(outcomes), runs[-1]["machine_info"]
    versions = ", ".join(
        f"{name} {version}"
        for name, version in sorted(machine["versions"].items())
        if not name.startswith(_UNUSED_ON_A_CPU)
    )
    lines = [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)]
    paragraphs = [
        "# Ratios",
        f"From `nox -s bench`, on {machine['system']} and {machine['cpu']['brand_raw']}: "
        f"{machine['cpu_path']}. *Ratio* is the time of the fastest peer with a right answer over "
        "ours, and the lowest comes first. [Benchmarks](benchmarks.md) has the method, the named "
        "cases, the causes of the misses, and the GPU's figures.",
        summary(outcomes),
        "\n".join(f"| {' | '.join(line)} |" for line in lines),
        f"Versions: {versions}.",
    ]
    return "\n\n".join(paragraphs) + "\n"


if __name__ == "__main__":
    _PAGE.write_text(page([json.loads(Path(name).read_bytes()) for name in sys.argv[1:]]), "utf-8")
